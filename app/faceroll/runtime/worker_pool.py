"""Runs CPU-bound work off the event loop, on one thread per core, behind a bounded queue."""

import asyncio
import ctypes
import math
import platform
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

import cv2
import pillow_heif
from PIL import AvifImagePlugin
from threadpoolctl import threadpool_limits

from faceroll.cpu_limits import count_usable_cpus
from faceroll.errors import make_overloaded_error
from faceroll.settings import Settings
from faceroll_core.inference import IDLE_CORE_COUNT

PRIORITY_WINDOW_S = 1.0
# Bounds how long a background thread's Python code can hold the GIL against a request.
SWITCH_INTERVAL_S = 0.0005
M_ARENA_MAX = -8  # a mallopt parameter


class WorkerPool:
    """For use from one event loop."""

    def __init__(self, settings: Settings) -> None:
        self.executor = ThreadPoolExecutor(settings.workers, "recognition")
        self.in_flight_count = 0
        self._low_priority_executor = ThreadPoolExecutor(settings.workers, "low-priority")
        self._low_priority_slots = asyncio.Semaphore(max(1, settings.workers - 1))
        self._last_request_time = -math.inf
        self._core_count = min(settings.workers, count_usable_cpus())
        self._capacity = settings.workers + settings.max_queue

    def stop(self) -> None:
        self.executor.shutdown()
        self._low_priority_executor.shutdown()

    @property
    def has_capacity(self) -> bool:
        return self.in_flight_count < self._capacity

    def check_capacity(self) -> None:
        if not self.has_capacity:
            raise make_overloaded_error()

    async def run[Result](self, work: Callable[[], Result]) -> Result:
        self._last_request_time = time.monotonic()

        def run_work() -> Result:
            is_alone = self.in_flight_count == 1
            with IDLE_CORE_COUNT.set(self._core_count if is_alone else 1):
                return work()

        with self._track_in_flight():
            return await asyncio.wrap_future(self.executor.submit(run_work))

    async def run_low_priority[Result](self, work: Callable[[], Result]) -> Result:
        """Run `work`, on at most `workers - 1` threads within PRIORITY_WINDOW_S of `run`."""
        must_yield = time.monotonic() < self._last_request_time + PRIORITY_WINDOW_S
        with self._track_in_flight():
            async with self._low_priority_slots if must_yield else nullcontext():
                return await asyncio.wrap_future(self._low_priority_executor.submit(work))

    @contextmanager
    def _track_in_flight(self) -> Iterator[None]:
        self.check_capacity()
        self.in_flight_count += 1
        try:
            yield
        finally:
            self.in_flight_count -= 1


def configure_threading() -> None:
    """Tune the process for one worker thread per core. Call it before starting any thread."""
    # The workers already occupy every core, so library thread pools would only contend.
    threadpool_limits(1)
    cv2.setNumThreads(1)
    # These decoders' own defaults ignore a cgroup quota.
    cpu_count = count_usable_cpus()
    pillow_heif.options.DECODE_THREADS = min(pillow_heif.options.DECODE_THREADS, cpu_count)
    AvifImagePlugin.DEFAULT_MAX_THREADS = cpu_count
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    # Per-thread glibc arenas would each retain the memory of their largest image.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)
