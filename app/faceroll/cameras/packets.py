"""Compressed frames, and their decoder."""

import time
from dataclasses import dataclass, field
from typing import Any, cast

import av

from faceroll.cameras.errors import CameraError

SUPPORTED_CODECS = ("h264", "hevc", "mjpeg", "mpeg4", "vp8", "vp9", "av1")
MAX_FRAME_PIXELS = 8192 * 4352


@dataclass(frozen=True, eq=False)
class StreamFormat:
    """One instance for each connection."""

    codec: str
    extradata: bytes | None = None
    pixel_aspect_ratio: float = 1.0
    is_polled: bool = False  # a snapshot URL

    @property
    def is_intra_only(self) -> bool:
        return self.codec == "mjpeg"


@dataclass(frozen=True)
class StreamPacket:
    format: StreamFormat
    data: av.Packet[Any]
    is_keyframe: bool
    timestamp: float | None  # seconds on the camera's clock
    arrival_time: float = field(default_factory=time.monotonic)


class PacketDecoder:
    """Independent of the connection, so that another thread can use it."""

    def __init__(self, stream_format: StreamFormat) -> None:
        self.format = stream_format
        self._context = av.CodecContext.create(stream_format.codec, "r")
        self._context.extradata = stream_format.extradata
        self._context.thread_count = 1  # each frame thread would add a frame of latency
        self._context.options = {"max_pixels": str(MAX_FRAME_PIXELS)}

    def decode_packet(self, packet: StreamPacket) -> av.VideoFrame | None:
        """Return None for a corrupt packet, or one that completes no frame."""
        try:
            frames = self._context.decode(packet.data)
        except av.FFmpegError:
            return None
        return cast(av.VideoFrame, frames[-1]) if frames else None


def check_codec(codec: str) -> None:
    if codec not in SUPPORTED_CODECS:
        raise CameraError(
            f"The stream's codec, {codec}, is not supported. Set the camera to H.264 or H.265."
        )
