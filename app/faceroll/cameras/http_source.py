"""Reads MJPEG and snapshot URLs. FFmpeg gets only the JPEGs, so it can open nothing."""

import re
import ssl
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import av
import httpx2

from faceroll.cameras import errors
from faceroll.cameras.errors import CameraError
from faceroll.cameras.packets import StreamFormat, StreamPacket
from faceroll.cameras.urls import CameraUrl
from faceroll.events.webhook_sender import iter_causes

MAX_JPEG_BYTES = 16 * 2**20
JPEG_START = b"\xff\xd8\xff"
CONTENT_LENGTH_PATTERN = re.compile(rb"content-length:[ \t]*([0-9]{1,10})", re.IGNORECASE)
BOUNDARY_PATTERN = re.compile(r'boundary="?-*([^";]+)', re.IGNORECASE)
NOT_JPEG = "The URL returns neither a JPEG nor an MJPEG stream. Check its path."
DIGEST_FAILED = "The camera's Digest challenge is unsupported, or the user name is not UTF-8."
TOO_LARGE = f"The camera sent an image of more than {MAX_JPEG_BYTES // 2**20} MiB."


def read_http_packets(
    url: CameraUrl, address: str, verify_tls: bool, get_poll_interval_s: Callable[[], float]
) -> Generator[StreamPacket]:
    """Yield packets until the stream fails, and then raise `CameraError`."""
    stream_format, has_packet = StreamFormat("mjpeg"), False
    snapshot_format = replace(stream_format, is_polled=True)
    try:
        with _HttpConnection(url, address, verify_tls) as connection:
            while True:
                request_time = time.monotonic()
                response = connection.send_request()
                content_type = response.headers.get("content-type", "")
                if content_type.lower().startswith("multipart/"):
                    for jpeg in split_multipart(response.iter_raw(), content_type):
                        has_packet = True
                        yield _build_packet(stream_format, jpeg)
                    raise CameraError(errors.CLOSED if has_packet else NOT_JPEG)
                yield _build_packet(snapshot_format, _read_snapshot(response.iter_raw()))
                has_packet = True
                time.sleep(max(0, request_time + get_poll_interval_s() - time.monotonic()))
    except httpx2.HTTPError as error:
        message = _describe_error(error, has_packet)
    raise CameraError(message)


class _HttpConnection(httpx2.Client):
    """Connects to `address` without a proxy, follows no redirect, and keeps the authentication."""

    def __init__(self, url: CameraUrl, address: str, verify_tls: bool) -> None:
        super().__init__(
            headers={
                "Host": url.authority,
                "User-Agent": "faceroll",
                "Accept-Encoding": "identity",
            },
            verify=verify_tls and url.scheme == "https" and ssl.create_default_context(),
            timeout=httpx2.Timeout(errors.READ_TIMEOUT_S, connect=errors.OPEN_TIMEOUT_S),
            trust_env=False,
        )
        self._url = url
        self._target = replace(url, host=address, userinfo="").to_text()

    def send_request(self) -> httpx2.Response:
        response = self._send_once()
        if (
            response.status_code == httpx2.codes.UNAUTHORIZED
            and self._url.userinfo
            and not self.auth
        ):
            response.close()
            offers_digest = "digest" in response.headers.get("www-authenticate", "").lower()
            auth_class = httpx2.DigestAuth if offers_digest else httpx2.BasicAuth
            self.auth = auth_class(*self._url.get_credentials())
            response = self._send_once()
        if not response.is_success:
            raise CameraError(errors.describe_status(response.status_code))
        return response

    def _send_once(self) -> httpx2.Response:
        extensions = {"sni_hostname": self._url.host}
        request = self.build_request("GET", self._target, extensions=extensions)
        # DigestAuth raises these for a malformed challenge, auth-int, or a non-UTF-8 user name.
        with suppress(ValueError, NotImplementedError):
            return self.send(request, stream=True)
        raise CameraError(DIGEST_FAILED)


def split_multipart(chunks: Iterable[bytes], content_type: str) -> Iterator[bytes]:
    """Yield each part's JPEG, without waiting for the next boundary if it has a Content-Length.

    Cameras differ in the dashes and line ends around a boundary, so those are not checked.
    """
    if not (match := BOUNDARY_PATTERN.search(content_type)):
        raise CameraError(NOT_JPEG)
    boundary, buffer = b"--" + match[1].strip().encode(), bytearray()
    last_jpeg_time = time.monotonic()
    for chunk in chunks:
        buffer += chunk
        while (start := buffer.find(JPEG_START)) >= 0:
            length = CONTENT_LENGTH_PATTERN.search(buffer, 0, start)
            end = start + int(length[1]) if length else buffer.find(boundary, start)
            if not 0 < end <= len(buffer):
                break
            if end > start:
                yield bytes(buffer[start:end])
                last_jpeg_time = time.monotonic()
            del buffer[:end]
        _check_limits(buffer, last_jpeg_time)


def _read_snapshot(chunks: Iterable[bytes]) -> bytes:
    buffer, start_time = bytearray(), time.monotonic()
    for chunk in chunks:
        buffer += chunk
        if not JPEG_START.startswith(buffer[: len(JPEG_START)]):
            break
        _check_limits(buffer, start_time)
    if not buffer.startswith(JPEG_START):
        raise CameraError(NOT_JPEG)
    return bytes(buffer)


def _check_limits(buffer: bytearray, start_time: float) -> None:
    if len(buffer) > MAX_JPEG_BYTES:
        raise CameraError(TOO_LARGE)
    if time.monotonic() - start_time > errors.FRAME_TIMEOUT_S:
        raise CameraError(errors.NO_FRAME)


def _build_packet(stream_format: StreamFormat, jpeg: bytes) -> StreamPacket:
    packet = av.Packet(len(jpeg))  # this allocates the padding that a decoder reads past the end
    packet.update(jpeg)
    return StreamPacket(stream_format, packet, True, time.monotonic())


def _describe_error(error: httpx2.HTTPError, has_packet: bool) -> str:
    if isinstance(error, httpx2.ConnectTimeout):
        return errors.NO_RESPONSE
    if isinstance(error, httpx2.TimeoutException):
        return errors.STALLED
    for cause in iter_causes(error):
        if isinstance(cause, ssl.SSLError) and isinstance(error, httpx2.ConnectError):
            return errors.TLS_FAILED
        if isinstance(cause, OSError) and cause.errno in errors.CONNECT_MESSAGES_BY_ERRNO:
            return errors.CONNECT_MESSAGES_BY_ERRNO[cause.errno]
    return errors.CLOSED if has_packet else errors.INVALID_RESPONSE
