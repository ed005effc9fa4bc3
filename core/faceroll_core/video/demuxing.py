"""Reads the packets of an untrusted video file, without opening any other file or URL."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, NoReturn

import av
from av.stream import Discard, Disposition

from faceroll_core.video.containers import (
    SIGNATURE_BYTES,
    detect_container_format,
    estimate_mp4_index_size,
    has_mp4_index,
    is_file_truncated,
)
from faceroll_core.video.sampling import FrameClock

MAX_FRAME_PIXELS = 4096 * 2304
MAX_FRAME_SIDE = 8192
MAX_STREAM_COUNT = 32
MAX_INDEX_ENTRIES_PER_FRAME = 10  # of `max_frame_count`; audio and metadata have entries too
# FFmpeg's decoder names. It has hundreds more, which an upload has no reason to reach.
DECODER_NAMES = (
    *("h264", "hevc", "vp8", "vp9", "libdav1d", "mpeg4", "mjpeg", "prores", "h263"),
    *("mpeg1video", "mpeg2video", "msmpeg4v2", "msmpeg4", "dvvideo", "dnxhd", "theora"),
    *("ffv1", "huffyuv", "ffvhuff", "utvideo", "rawvideo"),
)
DECODER_OPTIONS = {
    "codec_whitelist": ",".join(DECODER_NAMES),
    "max_pixels": str(MAX_FRAME_PIXELS * 9 // 8),  # decoders count their padding too
    "threads": "1",
}
DEMUXER_OPTIONS = {"protocol_whitelist": "none", "max_streams": str(MAX_STREAM_COUNT)}

type VideoPacket = av.Packet[av.VideoStream]


class UnreadableVideoError(ValueError):
    """The file is empty, corrupt, or has an unsupported container or codec."""


class VideoTooLargeError(ValueError):
    """The video exceeds a limit on its resolution, duration, frame count or memory."""


@dataclass(frozen=True)
class VideoSummary:
    start_timestamp: float  # of the first frame
    duration_s: float  # as a player shows it
    recorded_duration_s: float  # without gaps in the timestamps
    frame_count: int
    is_truncated: bool


class Demuxer:
    """The packets of a file's main video stream. Create it with `open_demuxer`."""

    def __init__(self, container: av.container.InputContainer, is_truncated: bool) -> None:
        self.container = container
        self.stream = _select_stream(container)
        self.is_truncated = is_truncated  # final once `iter_packets` is exhausted
        self.has_presentation_timestamps = container.format.name != "avi"
        for stream in container.streams:
            if stream.index != self.stream.index:
                stream.discard = Discard.all

    def iter_packets(self) -> Iterator[VideoPacket]:
        """Yield packets in decoding order, up to the first that cannot be read."""
        try:
            for packet in self.container.demux(self.stream):
                self.is_truncated |= packet.is_corrupt
                if packet.size:
                    yield packet
        except av.FFmpegError:
            self.is_truncated = True

    def convert_to_seconds(self, timestamp: int | None) -> float | None:
        return None if timestamp is None else timestamp * float(self.stream.time_base)


@contextmanager
def open_demuxer(file: IO[bytes]) -> Iterator[Demuxer]:
    """`file` must be seekable. It stays open after the block."""
    file.seek(0)
    if not (signature := file.read(SIGNATURE_BYTES)):
        raise UnreadableVideoError("the file is empty")
    if (container_format := detect_container_format(signature)) is None:
        raise UnreadableVideoError("the file is not MP4, MOV, MKV, WebM or AVI")
    if container_format == "mov" and not has_mp4_index(file):
        raise UnreadableVideoError(
            "the file is truncated: it has no complete index (the moov box), which a recorder "
            "writes when it stops"
        )
    is_truncated = is_file_truncated(file, container_format)
    file.seek(0)
    try:
        # Naming the demuxer disables probing, which could select one that follows references.
        container = av.open(
            file,
            "r",
            container_format,
            options=DECODER_OPTIONS,
            container_options=DEMUXER_OPTIONS,
            io_open=_reject_external_reference,
        )
    except (av.FFmpegError, OSError, UnicodeError) as error:
        cause = "truncated" if is_truncated else "corrupt"
        raise UnreadableVideoError(f"the file's header is {cause}") from error
    with container:
        yield Demuxer(container, is_truncated)


def summarize_video(file: IO[bytes], max_frame_count: float = math.inf) -> VideoSummary:
    """Measure the packets without decoding them, since the header may be absent or wrong."""
    file.seek(0)
    is_mp4 = detect_container_format(file.read(SIGNATURE_BYTES)) == "mov"
    max_entry_count = MAX_INDEX_ENTRIES_PER_FRAME * max_frame_count
    if is_mp4 and estimate_mp4_index_size(file) > max_entry_count:
        raise VideoTooLargeError(
            f"its index is compressed, or has more than {max_entry_count:,} entries"
        )
    with open_demuxer(file) as demuxer:
        clock, frame_count, recorded_duration_s = FrameClock(), 0, 0.0
        start, end = math.inf, -math.inf
        for packet in demuxer.iter_packets():
            if (frame_count := frame_count + 1) > max_frame_count:
                raise VideoTooLargeError(f"the video has more than {max_frame_count:,} frames")
            recorded_duration_s = clock.convert_timestamp(demuxer.convert_to_seconds(packet.dts))
            timestamp = packet.pts if demuxer.has_presentation_timestamps else packet.dts
            if timestamp is not None and not packet.is_discard:
                start, end = min(start, timestamp), max(end, timestamp + (packet.duration or 0))
        duration_s = (end - start) * float(demuxer.stream.time_base) if end > start else 0
        return VideoSummary(
            start * float(demuxer.stream.time_base) if math.isfinite(start) else 0,
            duration_s or recorded_duration_s,
            recorded_duration_s,
            frame_count,
            demuxer.is_truncated,
        )


def check_frame_size(width: int, height: int) -> None:
    if width * height > MAX_FRAME_PIXELS or max(width, height) > MAX_FRAME_SIDE:
        raise VideoTooLargeError(
            f"the video has {width}×{height} pixels; the limit is {MAX_FRAME_PIXELS:,} "
            f"(4096×2304), and {MAX_FRAME_SIDE} on each side"
        )


def _select_stream(container: av.container.InputContainer) -> av.VideoStream:
    streams = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    if not streams:
        raise UnreadableVideoError("the file has no video stream")
    stream = max(streams, key=lambda s: bool(s.disposition & Disposition.default))
    codec_name = stream.cctx.name if stream.cctx else "unknown"
    if codec_name not in DECODER_NAMES:
        raise UnreadableVideoError(f"its codec ({codec_name}) is not supported; use H.264 or H.265")
    check_frame_size(stream.cctx.width, stream.cctx.height)
    return stream


def _reject_external_reference(url: str, flags: int, options: dict[str, str]) -> NoReturn:
    raise UnreadableVideoError("the file refers to another file or URL")
