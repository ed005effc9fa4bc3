"""Tracks and identifies the faces of an uploaded video, in short slices of low-priority work."""

import asyncio
import io
import math
import threading
import time
from collections.abc import Awaitable, Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, fields
from datetime import UTC, datetime, timedelta

from faceroll.errors import PHOTO_AS_VIDEO_DETAIL, ServiceError, make_overloaded_error
from faceroll.runtime.memory_budget import MemoryBudget
from faceroll.runtime.worker_pool import WorkerPool
from faceroll.services.probes import RecognitionRequest
from faceroll.services.tracking import (
    TrackingService,
    TrackResult,
    TrackSummary,
    hide_unmatched_scores,
    reload_people,
)
from faceroll.settings import MEGABYTE, Settings
from faceroll_core.imaging.decoding import ImageTooLargeError, UnreadableImageError, plan_decode
from faceroll_core.tracking.tracker import TrackerOptions
from faceroll_core.video.containers import detect_container_format
from faceroll_core.video.decoding import VideoDecoder
from faceroll_core.video.demuxing import (
    UnreadableVideoError,
    VideoTooLargeError,
    open_demuxer,
    summarize_video,
)

MAX_DURATION_S = 600
MAX_FRAME_COUNT = 72_000
MAX_DETECTION_COUNT = 100_000  # bounds the response
MAX_EVENT_BACKDATING = timedelta(days=366)  # by a video's own duration
MAX_CLOCK_SKEW = timedelta(minutes=1)
SLICE_DURATION_S = 0.05
CAPACITY_POLL_INTERVAL_S = 0.1


@dataclass(frozen=True)
class VideoOptions:
    fps: float
    start_time: datetime | None = None  # of the first frame; None if the video ends now


@dataclass(frozen=True)
class VideoResult:
    width: int
    height: int
    duration: float
    is_truncated: bool
    damaged_frame_count: int
    tracks: list[TrackSummary]
    notice: str | None


class VideoService:
    """For use from one event loop."""

    def __init__(
        self,
        tracking: TrackingService,
        workers: WorkerPool,
        decode_budget: MemoryBudget,
        settings: Settings,
    ) -> None:
        self._tracking = tracking
        self._workers = workers
        self._decode_budget = decode_budget
        # Videos stay in the body budget for minutes, so they may not fill it.
        self._available_file_bytes = settings.max_request_megabytes * MEGABYTE

    async def identify_video(
        self,
        request: RecognitionRequest,
        data: bytes,
        options: VideoOptions,
        is_cancelled: Callable[[], Awaitable[bool]],
    ) -> VideoResult:
        if options.start_time:
            request.principal.require_role("enroll")  # it can backdate attendance
        if len(data) > self._available_file_bytes:
            raise make_overloaded_error()
        job = _VideoJob(self._tracking, self._decode_budget, request, data, options)
        self._available_file_bytes -= len(data)
        try:
            while (result := await self._workers.run_low_priority(job.run_slice)) is None:
                await self._wait_for_capacity(is_cancelled)
            return result
        finally:
            self._available_file_bytes += len(data)
            job.close()

    async def _wait_for_capacity(self, is_cancelled: Callable[[], Awaitable[bool]]) -> None:
        """A burst of photos pauses a video that has started, instead of failing it."""
        while not await is_cancelled():
            if self._workers.has_capacity:
                return
            await asyncio.sleep(CAPACITY_POLL_INTERVAL_S)
        raise ServiceError("bad_request", "The client disconnected.")


class _VideoJob:
    def __init__(
        self,
        tracking: TrackingService,
        decode_budget: MemoryBudget,
        request: RecognitionRequest,
        data: bytes,
        options: VideoOptions,
    ) -> None:
        self._tracking = tracking
        self._decode_budget = decode_budget
        self._request = request
        self._data = data
        self._options = options
        self._tracks: list[TrackSummary] = []
        self._detection_count = 0
        self._reserved_bytes = 0
        self._steps = self._iter_steps()
        self._lock = threading.Lock()  # a cancelled task closes the job while a slice runs

    def run_slice(self) -> VideoResult | None:
        """Work for about SLICE_DURATION_S. Return None if work remains."""
        deadline = time.monotonic() + SLICE_DURATION_S
        with self._lock, _translate_errors(self._data):
            for result in self._steps:
                if result or time.monotonic() >= deadline:
                    return result
        return None

    def close(self) -> None:
        with self._lock:
            self._steps.close()

    def _iter_steps(self) -> Generator[VideoResult | None]:
        self._tracking.probes.load_gallery(self._request)  # fails before any decoding
        file = io.BytesIO(self._data)
        summary = summarize_video(file, MAX_FRAME_COUNT)
        if summary.recorded_duration_s > MAX_DURATION_S:
            raise VideoTooLargeError(
                f"the video lasts {math.ceil(summary.recorded_duration_s)} s; the limit is "
                f"{MAX_DURATION_S} s. `faceroll identify` splits a longer file"
            )
        session = self._tracking.open_session(self._request, TrackerOptions())
        session.start_time = self._compute_start_time(summary.duration_s)
        with ExitStack() as reservations, open_demuxer(file) as demuxer:
            decoder = VideoDecoder(demuxer, self._options.fps)
            self._reserve_memory(reservations, decoder.peak_bytes)
            for frames in decoder.iter_batches():
                self._reserve_memory(reservations, decoder.peak_bytes)
                for frame in frames:
                    update = session.process_frame(frame)
                    self._count_detections(len(update.visible_tracks))
                    self._add_tracks(update.ended_tracks)
                yield None
        self._add_tracks(session.finish_tracks())
        yield VideoResult(
            *decoder.first_frame_size,
            max(summary.duration_s, decoder.time),
            summary.is_truncated,
            decoder.damaged_frame_count,
            self._resolve_tracks(),
            session.notice,
        )

    def _compute_start_time(self, duration_s: float) -> datetime:
        duration = timedelta(seconds=min(duration_s, MAX_EVENT_BACKDATING.total_seconds()))
        latest_start_time = datetime.now(UTC) - duration
        start_time = self._options.start_time or latest_start_time
        if start_time > latest_start_time + MAX_CLOCK_SKEW:
            detail = f"start_time plus the video's {duration_s:.0f} s is in the future."
            raise ServiceError("invalid_request", detail)
        return start_time

    def _reserve_memory(self, reservations: ExitStack, byte_count: int) -> None:
        if byte_count <= self._reserved_bytes:
            return
        budget = self._decode_budget
        if byte_count > budget.long_term_capacity_bytes:
            raise VideoTooLargeError(
                f"decoding it needs {math.ceil(byte_count / MEGABYTE)} MB; videos may "
                f"use half of FACEROLL_MAX_DECODE_MEGABYTES ({budget.capacity_bytes // MEGABYTE})"
            )
        reservations.enter_context(
            budget.reserve_long_term_bytes(byte_count - self._reserved_bytes)
        )
        self._reserved_bytes = byte_count

    def _count_detections(self, count: int) -> None:
        self._detection_count += count
        if self._detection_count > MAX_DETECTION_COUNT:
            raise VideoTooLargeError(
                f"the video has more than {MAX_DETECTION_COUNT:,} detections; lower fps or split it"
            )

    def _add_tracks(self, results: Iterable[TrackResult]) -> None:
        """Drop the chips, of which a long video would accumulate thousands."""
        names = [field.name for field in fields(TrackSummary)]
        self._tracks += [TrackSummary(*(getattr(r, name) for name in names)) for r in results]

    def _resolve_tracks(self) -> list[TrackSummary]:
        """Read the names last, so that a person deleted during the request is not returned."""
        tracks = reload_people(self._tracking.storage, sorted(self._tracks, key=lambda t: t.start))
        return hide_unmatched_scores(self._request.principal, tracks)


@contextmanager
def _translate_errors(data: bytes) -> Iterator[None]:
    try:
        yield
    except UnreadableVideoError as error:
        detail = PHOTO_AS_VIDEO_DETAIL if _is_photo(data) else f"Cannot decode the video: {error}."
        raise ServiceError("unreadable_video", detail) from None
    except VideoTooLargeError as error:
        raise ServiceError("too_large", f"Send a smaller video: {error}.") from None


def _is_photo(data: bytes) -> bool:
    with suppress(UnreadableImageError, ImageTooLargeError):
        return not detect_container_format(data) and bool(plan_decode(data, 2**32))
    return False
