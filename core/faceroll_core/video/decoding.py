"""Decodes a video file at a target frame rate, on the calling thread."""

import math
from collections import deque
from collections.abc import Iterator
from itertools import chain

import av

from faceroll_core.video.demuxing import (
    DECODER_OPTIONS,
    Demuxer,
    UnreadableVideoError,
    VideoPacket,
    check_frame_size,
)
from faceroll_core.video.frames import DecodedFrame, get_pixel_aspect_ratio
from faceroll_core.video.sampling import FrameClock, FrameSampler

MAX_FILE_GAP_S = 86_400  # a motion-triggered recording has real gaps, which a player shows
MAX_BUFFERED_FRAMES = 17  # H.264 and H.265 allow 16 references
CONVERTED_BYTES_PER_PIXEL = 8  # the BGR pyramid, and a rotated copy of one level
DEFAULT_BITS_PER_PIXEL = 12
HVCC_TEMPORAL_LAYERS_OFFSET = 21


class VideoDecoder:
    """`fps` None selects every frame. Not thread-safe."""

    def __init__(self, demuxer: Demuxer, fps: float | None) -> None:
        self.damaged_frame_count = 0
        self.first_frame_size = 0, 0  # as displayed
        self.time = 0.0  # of the last decoded frame
        self._demuxer = demuxer
        self._codec = codec = demuxer.stream.cctx
        codec.options, codec.thread_count = dict(DECODER_OPTIONS), 1
        self._sampler = FrameSampler(fps) if fps else None
        self._clock = FrameClock(max_gap_s=MAX_FILE_GAP_S)
        self._uses_dts = not demuxer.has_presentation_timestamps
        self._can_skip = not self._uses_dts and _has_disposable_frames(codec)
        self._first_timestamp: float | None = None
        self._covered_intervals = deque[int](maxlen=MAX_BUFFERED_FRAMES)
        # An upper bound so far: it grows if the resolution does.
        self.peak_bytes = _estimate_peak_bytes(codec.width, codec.height, codec.format)

    def iter_frames(self) -> Iterator[DecodedFrame]:
        return chain.from_iterable(self.iter_batches())

    def iter_batches(self) -> Iterator[list[DecodedFrame]]:
        """Yield the selected frames after each packet, so that a caller can stop between two."""
        for packet in chain(self._demuxer.iter_packets(), [None]):
            yield [
                selected_frame
                for frame in self._decode_packet(packet)
                if (selected_frame := self._select_frame(frame))
            ]
        if self.first_frame_size == (0, 0):
            cause = "truncated" if self._demuxer.is_truncated else "corrupt or encrypted"
            raise UnreadableVideoError(f"no frame could be decoded: the file is {cause}")

    def _decode_packet(self, packet: VideoPacket | None) -> list[av.VideoFrame]:
        if packet and self._can_skip:
            self._codec.skip_frame = "DEFAULT" if self._claim_interval(packet) else "NONREF"
        try:
            return self._codec.decode(packet)
        except av.FFmpegError:
            self.damaged_frame_count += 1
            return []

    def _claim_interval(self, packet: VideoPacket) -> bool:
        """Return whether `packet` is the first, in decoding order, of its sampling interval.

        That packet is always decoded, so the target rate is met whichever others are skipped.
        """
        timestamp = self._demuxer.convert_to_seconds(packet.pts)
        if self._sampler is None or timestamp is None or self._first_timestamp is None:
            return True
        index = self._sampler.get_interval_index(timestamp - self._first_timestamp)
        if is_first := index not in self._covered_intervals:
            self._covered_intervals.append(index)
        return is_first

    def _select_frame(self, frame: av.VideoFrame) -> DecodedFrame | None:
        timestamp = self._demuxer.convert_to_seconds(frame.dts if self._uses_dts else frame.pts)
        if self._first_timestamp is None:
            self._first_timestamp = timestamp
        self.time = self._clock.convert_timestamp(timestamp)
        self.damaged_frame_count += frame.is_corrupt
        if self._sampler and not self._sampler.select_frame(self.time):
            return None
        check_frame_size(frame.width, frame.height)
        peak_bytes = _estimate_peak_bytes(frame.width, frame.height, frame.format)
        self.peak_bytes = max(self.peak_bytes, peak_bytes)
        decoded_frame = DecodedFrame(frame, self.time, get_pixel_aspect_ratio(self._demuxer.stream))
        check_frame_size(decoded_frame.width, decoded_frame.height)
        if self.first_frame_size == (0, 0):
            self.first_frame_size = decoded_frame.width, decoded_frame.height
        return decoded_frame


def _has_disposable_frames(codec: av.VideoCodecContext) -> bool:
    if codec.name == "hevc":  # a higher temporal layer may refer to a "non-reference" frame
        layer_byte = (codec.extradata or b"")[HVCC_TEMPORAL_LAYERS_OFFSET:][:1]
        return (int.from_bytes(layer_byte) >> 3) & 0b111 == 1
    return codec.name in ("h264", "mpeg4", "mpeg2video")


def _estimate_peak_bytes(width: int, height: int, pixel_format: av.VideoFormat | None) -> int:
    bits_per_pixel = pixel_format.padded_bits_per_pixel if pixel_format else DEFAULT_BITS_PER_PIXEL
    bytes_per_pixel = MAX_BUFFERED_FRAMES * bits_per_pixel / 8 + CONVERTED_BYTES_PER_PIXEL
    return math.ceil(width * height * bytes_per_pixel)
