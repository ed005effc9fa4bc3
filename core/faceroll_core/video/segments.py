"""Splits a video into overlapping segments at keyframes, without re-encoding it."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import av

from faceroll_core.video.demuxing import (
    Demuxer,
    UnreadableVideoError,
    VideoPacket,
    VideoTooLargeError,
)

# Longer than the tracker's MAX_LOST_S, so that both segments see a face that spans their boundary.
OVERLAP_S = 4.0
MAX_BUFFERED_BYTES = 2**30


@dataclass(frozen=True)
class Segment:
    data: bytes
    start_timestamp: float  # of its first frame, in the source's seconds


def split_video(demuxer: Demuxer, duration_s: float, byte_count: int) -> Iterator[Segment]:
    """Start a segment at the first keyframe past `duration_s` or `byte_count`.

    The previous one continues for OVERLAP_S, or for `byte_count` more bytes if that is sooner.
    """
    packets: list[VideoPacket] = []
    cut_index: int | None = None  # where the next segment starts
    buffered_bytes = cut_bytes = 0
    for packet in demuxer.iter_packets():
        if not (packets or packet.is_keyframe):
            continue
        time = _get_timestamp(demuxer, packet)
        if cut_index and (
            time - _get_timestamp(demuxer, packets[cut_index]) > OVERLAP_S
            or buffered_bytes - cut_bytes > byte_count
        ):
            yield _mux_segment(demuxer, packets)
            packets, buffered_bytes, cut_index = (
                packets[cut_index:],
                buffered_bytes - cut_bytes,
                None,
            )
        if packets and packet.is_keyframe and not cut_index:
            elapsed_s = time - _get_timestamp(demuxer, packets[0])
            if elapsed_s >= duration_s or buffered_bytes >= byte_count:
                cut_index, cut_bytes = len(packets), buffered_bytes
        packets.append(packet)
        if (buffered_bytes := buffered_bytes + packet.size) > MAX_BUFFERED_BYTES:
            raise VideoTooLargeError("its keyframes are too far apart to split it")
    if not packets:
        raise UnreadableVideoError("the video has no keyframe")
    yield _mux_segment(demuxer, packets)


def _get_timestamp(demuxer: Demuxer, packet: VideoPacket) -> float:
    timestamp = packet.pts if demuxer.has_presentation_timestamps else packet.dts
    return demuxer.convert_to_seconds(timestamp) or 0.0


def _mux_segment(demuxer: Demuxer, packets: Sequence[VideoPacket]) -> Segment:
    output, source = io.BytesIO(), demuxer.stream
    container_format = "matroska" if demuxer.has_presentation_timestamps else "avi"
    origin = packets[0].dts or packets[0].pts or 0
    try:
        with av.open(output, "w", container_format) as container:
            stream = container.add_stream_from_template(source, opaque=True)
            stream.time_base = source.time_base
            if source.sample_aspect_ratio:  # the container's, which the template omits
                stream.cctx.sample_aspect_ratio = source.sample_aspect_ratio
            for packet in packets:
                copy = av.Packet(bytes(packet))  # muxing modifies it, and segments share packets
                copy.stream, copy.time_base = stream, source.time_base
                copy.is_keyframe, copy.duration = packet.is_keyframe, packet.duration
                copy.dts = None if packet.dts is None else packet.dts - origin
                copy.pts = None if packet.pts is None else packet.pts - origin
                container.mux(copy)
    except (av.FFmpegError, ValueError) as error:
        raise UnreadableVideoError(f"it cannot be split into segments ({error})") from error
    return Segment(output.getvalue(), _get_timestamp(demuxer, packets[0]))
