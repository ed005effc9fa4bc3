"""Small video clips of ORL faces that cross a plain background."""

import io
from fractions import Fraction

import av
import cv2
import numpy as np

from tests.photos import read_orl_image

FRAME_SIZE = 320, 240
FPS = 10
BACKGROUND_LEVEL = 60
TIME_BASE = Fraction(1, 1000)
ENCODER_OPTIONS = {
    "libx264": {"preset": "veryfast", "crf": "18"},
    "libx265": {"preset": "ultrafast", "crf": "18", "x265-params": "log-level=none:pools=none"},
    "libvpx": {"deadline": "realtime", "cpu-used": "8"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8"},
}


def render_frame(faces=(), size=FRAME_SIZE):
    """Return BGR pixels. Each face is (person, shot, x, y); an ORL photo is 92 × 112 pixels."""
    pixels = np.full((size[1], size[0], 3), BACKGROUND_LEVEL, np.uint8)
    for person, shot, x, y in faces:
        photo = cv2.imdecode(
            np.frombuffer(read_orl_image(person, shot), np.uint8), cv2.IMREAD_COLOR
        )
        pixels[y : y + photo.shape[0], x : x + photo.shape[1]] = photo
    return pixels


def render_visit(person, frame_count=12, shots=(6,), size=FRAME_SIZE):
    """Return frames in which one person moves 40 pixels to the right, through `shots` in turn."""
    return [
        render_frame(
            [(person, shots[i * len(shots) // frame_count], 40 + 40 * i // frame_count, 50)], size
        )
        for i in range(frame_count)
    ]


def render_empty_scene(frame_count, size=FRAME_SIZE):
    return [render_frame(size=size)] * frame_count


def encode_video(
    frames,
    container_format="mp4",
    codec="libx264",
    *,
    fps=FPS,
    times=None,
    pixel_format="yuv420p",
    rotation=0,
    is_mirrored=False,
    pixel_aspect_ratio=None,
    codec_options=None,
    container_options=None,
):
    """Return a file's bytes. `frames` are stored as given, and the other arguments only tag them.

    `times` are in seconds, for a variable frame rate. `rotation` is counterclockwise, in degrees.
    """
    output = io.BytesIO()
    with av.open(output, "w", container_format, container_options=container_options) as container:
        options = ENCODER_OPTIONS.get(codec, {}) | (codec_options or {})
        stream = container.add_stream(codec, fps, options)
        encoder = stream.cctx
        encoder.height, encoder.width = frames[0].shape[:2]
        encoder.pix_fmt, encoder.thread_count, encoder.bit_rate = pixel_format, 1, 2_000_000
        encoder.time_base = TIME_BASE if times else Fraction(1, fps)
        if pixel_aspect_ratio:
            encoder.sample_aspect_ratio = pixel_aspect_ratio
        if rotation or is_mirrored:
            stream.set_display_rotation(rotation, hflip=is_mirrored)
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "bgr24")
            frame.pts = round(times[index] / TIME_BASE) if times else index
            frame.time_base = encoder.time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return output.getvalue()


def join_videos(*frame_lists):
    """Return one H.264 Matroska file whose resolution is that of each list in turn."""
    output, frame_count = io.BytesIO(), 0
    options = {"x264-params": "repeat-headers=1:bframes=0"}
    with av.open(output, "w", "matroska") as container:
        for frames in frame_lists:
            with av.open(io.BytesIO(encode_video(frames, codec_options=options))) as part:
                if not container.streams:
                    stream = container.add_stream_from_template(part.streams.video[0])
                for packet in (packet for packet in part.demux(video=0) if packet.size):
                    packet.stream = stream
                    packet.pts = packet.dts = round(frame_count / FPS / float(packet.time_base))
                    container.mux(packet)
                    frame_count += 1
    return output.getvalue()


def repeat_video(data, repetition_count):
    """Return a long Matroska file without encoding it. `data` must have no B-frames."""
    output = io.BytesIO()
    with av.open(io.BytesIO(data)) as source, av.open(output, "w", "matroska") as container:
        source_stream = source.streams.video[0]
        stream = container.add_stream_from_template(source_stream)
        packets = [(bytes(p), p.is_keyframe) for p in source.demux(source_stream) if p.size]
        for index, (content, is_keyframe) in enumerate(packets * repetition_count):
            packet = av.Packet(content)
            packet.stream, packet.is_keyframe = stream, is_keyframe
            packet.time_base = 1 / source_stream.average_rate
            packet.pts = packet.dts = index
            container.mux(packet)
    return output.getvalue()
