import io
import socket
import struct
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from faceroll_core.video.decoding import VideoDecoder
from faceroll_core.video.demuxing import (
    UnreadableVideoError,
    VideoTooLargeError,
    open_demuxer,
    summarize_video,
)
from faceroll_core.video.segments import split_video
from tests.videos import encode_video, join_videos

LEVEL_STEP = 4
# A frame's gray level gives its index.
FRAMES = [np.full((48, 64, 3), LEVEL_STEP * index, np.uint8) for index in range(60)]
B_FRAME_OPTIONS = {"x264-params": "b-adapt=0:bframes=3:keyint=20:scenecut=0"}
FORMATS = [
    ("mp4", "libx264", "yuv420p"),
    ("mov", "libx265", "yuv420p10le"),
    ("mov", "prores", "yuv422p10le"),
    ("matroska", "libx264", "yuv420p"),
    ("webm", "libvpx", "yuv420p"),
    ("webm", "libvpx-vp9", "yuv420p"),
    ("avi", "libx264", "yuv420p"),
    ("avi", "mpeg4", "yuv420p"),
    ("avi", "mjpeg", "yuvj420p"),
    ("avi", "rawvideo", "bgr24"),
]


def decode_frames(data, fps=None):
    with open_demuxer(io.BytesIO(data)) as demuxer:
        return list(VideoDecoder(demuxer, fps).iter_frames())


def get_frame_index(frame):
    return frame.get_luma(8).mean() / LEVEL_STEP


@pytest.mark.parametrize(("container_format", "codec", "pixel_format"), FORMATS)
def test_formats_are_sampled_and_split_at_the_right_times(container_format, codec, pixel_format):
    options = B_FRAME_OPTIONS if codec == "libx264" else {"g": "20"}
    data = encode_video(
        FRAMES, container_format, codec, fps=5, pixel_format=pixel_format, codec_options=options
    )
    summary, frames = summarize_video(io.BytesIO(data)), decode_frames(data, 1)
    assert (summary.duration_s, summary.is_truncated) == (pytest.approx(12), False)
    assert [int(frame.time + 0.01) for frame in frames] == list(range(12))
    with open_demuxer(io.BytesIO(data)) as demuxer:
        segments = list(split_video(demuxer, 4, 2**20))
    assert len(segments) > 1
    samples = [(frame.time, frame) for frame in frames]
    for segment in segments:
        offset_s = segment.start_timestamp - summary.start_timestamp
        samples += [(offset_s + frame.time, frame) for frame in decode_frames(segment.data)]
    assert {round(5 * time) for time, _ in samples} == set(range(60))
    assert all(abs(get_frame_index(frame) - 5 * time) < 0.9 for time, frame in samples)


def test_segments_keep_rotation_and_pixel_aspect_ratio():
    data = encode_video(FRAMES[:2], rotation=90, pixel_aspect_ratio=Fraction(2))
    with open_demuxer(io.BytesIO(data)) as demuxer:
        [segment] = split_video(demuxer, 4, 2**20)
    assert {(f.width, f.height) for f in decode_frames(segment.data)} == {(48, 128)}


def test_pixel_aspect_ratio_of_the_container_overrides_the_bitstream():
    data = encode_video(FRAMES[:2], pixel_aspect_ratio=Fraction(2))
    data = data.replace(b"pasp" + struct.pack(">II", 2, 1), b"pasp" + struct.pack(">II", 3, 2))
    with open_demuxer(io.BytesIO(data)) as demuxer:
        [segment] = split_video(demuxer, 4, 2**20)
    assert {frame.width for frame in decode_frames(data) + decode_frames(segment.data)} == {96}


def test_non_reference_frames_are_skipped_without_lowering_the_rate():
    data = encode_video(FRAMES, fps=30, codec_options=B_FRAME_OPTIONS)
    with open_demuxer(io.BytesIO(data)) as demuxer:
        assert len(list(VideoDecoder(demuxer, 5).iter_frames())) in (10, 11)
        assert demuxer.stream.cctx.frame_num < 45
    assert len(decode_frames(data, 30)) == 60


def test_variable_frame_rate_keeps_its_times():
    times = [0, 0.02, 0.04, 0.5, 0.52, 1.7, 200, 200.3]
    frames = decode_frames(encode_video(FRAMES[:8], times=times), 5)
    assert [int(frame.time * 5 + 0.01) for frame in frames] == [0, 2, 8, 1000, 1001]


def test_change_of_resolution_raises_the_memory_estimate():
    large_frames = [cv2.resize(frame, (128, 96)) for frame in FRAMES[:3]]
    with open_demuxer(io.BytesIO(join_videos(FRAMES, large_frames))) as demuxer:
        decoder = VideoDecoder(demuxer, None)
        initial_bytes = decoder.peak_bytes
        assert [frame.width for frame in decoder.iter_frames()] == [64] * 60 + [128] * 3
        assert decoder.peak_bytes == 4 * initial_bytes


@pytest.mark.parametrize(
    ("container_format", "options"),
    [
        ("mp4", {"movflags": "frag_keyframe+empty_moov"}),
        ("matroska", None),
        ("avi", None),
    ],
)
def test_truncated_file_gives_its_first_frames(container_format, options):
    noise = list(np.random.default_rng(0).integers(0, 255, (30, 48, 64, 3), np.uint8))
    data = encode_video(noise, container_format, container_options=options)
    data = data[: len(data) // 2]
    assert summarize_video(io.BytesIO(data)).is_truncated
    assert 5 < len(decode_frames(data)) < 20


def test_unreadable_files_name_the_cause():
    data = encode_video(FRAMES[:3])
    for content, message in [
        (b"", "empty"),
        (data[:-100], "truncated.*moov"),
        (b"\x1a\x45\xdf\xa3" + bytes(100), "header"),
        (encode_video(FRAMES[:3], "avi", "flv"), r"codec \(flv\) is not supported"),
    ]:
        with pytest.raises(UnreadableVideoError, match=message):
            decode_frames(content)


def test_limits_are_checked_before_decoding():
    with pytest.raises(VideoTooLargeError, match="more than 2 frames"):
        summarize_video(io.BytesIO(encode_video(FRAMES[:3])), max_frame_count=2)
    wide_frame = np.zeros((16, 8208, 3), np.uint8)
    with pytest.raises(VideoTooLargeError, match="8208×16"):
        summarize_video(io.BytesIO(encode_video([wide_frame])))


def test_huge_sample_count_is_rejected_before_the_index_is_allocated():
    data = bytearray(encode_video(FRAMES[:2], "mov", "rawvideo", pixel_format="rgb24"))
    struct.pack_into(">I", data, data.index(b"stsz") + 12, 1001)
    with pytest.raises(VideoTooLargeError, match="more than 1,000 entries"):
        summarize_video(io.BytesIO(data), max_frame_count=100)


def build_data_reference_movie(data, target_path):
    """Return a MOV file whose samples are in `target_path`, by an alias record."""
    path = f"volume:{target_path.parent.name}:{target_path.name}".encode()
    path += bytes(len(path) % 2)
    alias = bytes(14) + b"\x06volume".ljust(28, b"\0") + bytes(12) + bytes(64) + bytes(16)
    alias += struct.pack(">HH", 1, 1) + bytes(16) + struct.pack(">HH", 2, len(path)) + path
    entry = struct.pack(">I4s", len(alias) + 12, b"alis") + alias + b"\xff\xff\0\0"
    start = data.index(b"dref") + 12
    movie = bytearray(data[:start] + entry + data[start + 12 :])
    for box_type in (b"moov", b"trak", b"mdia", b"minf", b"dinf", b"dref"):
        offset = movie.index(box_type) - 4
        struct.pack_into(">I", movie, offset, int.from_bytes(movie[offset:][:4]) + len(entry) - 12)
    return bytes(movie)


def test_references_to_files_and_urls_are_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (target := tmp_path / "target.mov").write_bytes(encode_video(FRAMES[:3], "mov"))
    movie = build_data_reference_movie(target.read_bytes(), target)
    (tmp_path / "reference.mov").write_bytes(movie)
    with av.open(tmp_path / "reference.mov", options={"enable_drefs": "1"}) as container:
        assert len(list(container.decode(video=0))) == 3  # the reference itself is valid
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/target.mov"
        scripts = [
            template.format(location).encode()
            for location in (url, target, target.name)
            for template in (
                "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n",
                "ffconcat version 1.0\nfile '{}'\n",
            )
        ]
        for data in (movie, *scripts):
            with pytest.raises(UnreadableVideoError):
                decode_frames(data)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
