"""One connection to a camera of any scheme."""

import socket
import time
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from dataclasses import dataclass

from faceroll.cameras import errors
from faceroll.cameras.errors import CameraError
from faceroll.cameras.http_source import read_http_packets
from faceroll.cameras.packets import PacketDecoder, StreamPacket
from faceroll.cameras.rtsp_source import read_rtsp_packets
from faceroll.cameras.urls import CameraUrl
from faceroll.network_addresses import select_allowed_addresses
from faceroll_core.video.frames import DecodedFrame

RATE_SAMPLE_S = 1.0


@dataclass(frozen=True)
class ProbeResult:
    frame: DecodedFrame
    codec: str
    fps: float | None  # None for a snapshot URL


def read_packets(
    url_text: str, verify_tls: bool, get_poll_interval_s: Callable[[], float]
) -> Generator[StreamPacket]:
    """Yield packets until the stream fails, and then raise `CameraError`."""
    url = CameraUrl.parse(url_text)
    addresses = _resolve_host(url.host)
    for address in addresses:
        packets = (
            read_rtsp_packets(url, address, verify_tls)
            if url.is_rtsp
            else read_http_packets(url, address, verify_tls, get_poll_interval_s)
        )
        with closing(packets):
            try:
                first_packet = next(packets)
            except CameraError as error:
                if error.is_connect_failure and address != addresses[-1]:
                    continue
                raise
            yield first_packet
            yield from packets


def probe_camera(url_text: str, verify_tls: bool, rate_sample_s: float) -> ProbeResult:
    """Decode one frame, and measure the frame rate over at least `rate_sample_s`."""
    decoder, frame, timestamps = None, None, []
    deadline, sample_end_time = time.monotonic() + errors.FRAME_TIMEOUT_S, None
    with closing(read_packets(url_text, verify_tls, lambda: 1.0)) as packets:
        for packet in packets:
            sample_end_time = sample_end_time or packet.arrival_time + rate_sample_s
            if packet.timestamp is not None:
                timestamps.append(packet.timestamp)
            if packet.is_keyframe and not decoder:
                decoder = PacketDecoder(packet.format)
            if decoder and not frame:
                frame = decoder.decode_packet(packet)
            if frame and (packet.format.is_polled or packet.arrival_time >= sample_end_time):
                break
            if packet.arrival_time > deadline:
                break
    if not frame:
        raise CameraError(errors.NO_FRAME)
    fps = None
    if not packet.format.is_polled and len(set(timestamps)) > 1:
        fps = round((len(timestamps) - 1) / (max(timestamps) - min(timestamps)), 1)
    decoded_frame = DecodedFrame(frame, 0, packet.format.pixel_aspect_ratio)
    return ProbeResult(decoded_frame, packet.format.codec, fps)


def _resolve_host(host: str) -> list[str]:
    with suppress(OSError):
        records = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
        if addresses := select_allowed_addresses(str(record[4][0]) for record in records):
            return addresses
        raise CameraError(errors.LINK_LOCAL_HOST)
    raise CameraError(errors.UNRESOLVED_HOST)
