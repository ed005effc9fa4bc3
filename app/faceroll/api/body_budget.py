"""Shares the memory for request bodies between clients, and times out slow uploads."""

import asyncio
import time
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from starlette.types import Message, Receive

from faceroll.errors import ServiceError, make_overloaded_error

MIN_BYTES_PER_SECOND = 4096


class Upload:
    """One request's body. It times out once it is `timeout_s` behind MIN_BYTES_PER_SECOND."""

    def __init__(self, client_id: Hashable, receive: Receive, timeout_s: float) -> None:
        self.client_id = client_id
        self.byte_count = 0
        self.is_complete = False
        self.start_time = time.monotonic()
        self._receive = receive
        self._timeout_s = self._remaining_s = timeout_s
        self._timeout: asyncio.Timeout | None = None
        self._is_aborted = False

    async def receive_message(self) -> Message:
        if self.is_complete:
            return await self._receive()
        self._check_not_aborted()
        wait_start_time = time.monotonic()
        try:
            async with asyncio.timeout(self._remaining_s) as self._timeout:
                message = await self._receive()
        except TimeoutError:
            self._check_not_aborted()
            raise ServiceError(
                "bad_request",
                f"The request body paused for {self._timeout_s} s, or arrived at less than "
                f"{MIN_BYTES_PER_SECOND} bytes per second.",
            ) from None
        finally:
            self._timeout = None
        self._check_not_aborted()
        earned_s = len(message.get("body", b"")) / MIN_BYTES_PER_SECOND
        waited_s = time.monotonic() - wait_start_time
        self._remaining_s = min(self._timeout_s, self._remaining_s + earned_s - waited_s)
        return message

    def abort(self) -> None:
        """Make the pending or next `receive_message` raise `overloaded`."""
        self._is_aborted = True
        if self._timeout and not self._timeout.expired():
            self._timeout.reschedule(0)

    def _check_not_aborted(self) -> None:
        if self._is_aborted:
            raise make_overloaded_error()


class BodyBudget:
    """When the budget is exceeded, the client that holds the most loses an incomplete upload."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._byte_count = 0
        self._uploads: set[Upload] = set()

    @contextmanager
    def track_upload(self, upload: Upload) -> Iterator[None]:
        self._uploads.add(upload)
        try:
            yield
        finally:
            self._release(upload)

    def add_bytes(self, upload: Upload, byte_count: int) -> None:
        upload.byte_count += byte_count
        self._byte_count += byte_count
        while self._byte_count > self._max_bytes:
            victim = self._select_victim()
            victim.abort()
            self._release(victim)
            if victim is upload:
                raise make_overloaded_error()

    def _select_victim(self) -> Upload:
        bytes_by_client = Counter[Hashable]()
        for upload in self._uploads:
            bytes_by_client[upload.client_id] += upload.byte_count
        now = time.monotonic()
        # Byte-seconds rank a slow upload above a fast one, since keyless clients share one id.
        return max(
            (upload for upload in self._uploads if upload.byte_count and not upload.is_complete),
            key=lambda u: (bytes_by_client[u.client_id], u.byte_count * (now - u.start_time)),
        )

    def _release(self, upload: Upload) -> None:
        if upload in self._uploads:
            self._uploads.remove(upload)
            self._byte_count -= upload.byte_count
