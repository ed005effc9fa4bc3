"""What happens between the network and the tracker when either is slow."""

from concurrent.futures import Executor
from types import SimpleNamespace

import av
import pytest
from prometheus_client import CollectorRegistry

from faceroll.api.schemas.cameras import NewCamera
from faceroll.cameras import errors, http_source
from faceroll.cameras.analyzer import FrameAnalyzer
from faceroll.cameras.http_source import split_multipart
from faceroll.cameras.metrics import CameraMetrics
from faceroll.cameras.packet_buffer import PacketBuffer
from faceroll.cameras.packets import StreamFormat, StreamPacket
from faceroll.cameras.reader import MAX_RETRY_DELAY_S, compute_retry_delay_s

JPEGS = [b"\xff\xd8\xff first \xff\xd9", b"\xff\xd8\xff second \xff\xd9"]


def add_packets(buffer, indexes, keyframe_interval, codec="h264"):
    """Add packets that arrive eight times a second, and return how many were dropped."""
    return sum(
        buffer.add_packet(
            StreamPacket(StreamFormat(codec), av.Packet(1), i % keyframe_interval == 0, i, i / 8)
        )
        for i in indexes
    )


def test_a_decoder_that_keeps_up_gets_every_packet_from_the_first_keyframe():
    buffer = PacketBuffer()
    assert add_packets(buffer, range(3, 13), 5) == 2
    assert [buffer.take_packet().timestamp for _ in range(8)] == list(range(5, 13))


@pytest.mark.parametrize(
    ("codec", "keyframe_interval", "expected_index"),
    [("h264", 5, 95), ("h264", 50, 100), ("mjpeg", 1, 102)],
)
def test_a_slow_decoder_resumes_at_a_recent_keyframe(codec, keyframe_interval, expected_index):
    buffer = PacketBuffer()
    assert add_packets(buffer, range(103), keyframe_interval, codec) == expected_index
    assert buffer.take_packet().timestamp == expected_index


def test_cameras_take_turns_and_only_their_newest_frames_are_analyzed():
    tasks, analyzed_frames = [], []

    class ManualExecutor(Executor):
        def submit(self, task):
            tasks.append(task)

    def process_frame(frame):
        analyzed_frames.append(frame)
        if frame == "busy-2":
            busy.submit_frame("busy-3", 0)
        return SimpleNamespace(visible_tracks=[])

    session = SimpleNamespace(process_frame=process_frame)
    tracking = SimpleNamespace(open_session=lambda *_: session)
    settings = NewCamera(name="door", url="rtsp://door.test/").to_domain()
    camera = SimpleNamespace(id="id", collection_pk=1, settings=settings)
    metrics = CameraMetrics.register(CollectorRegistry()).select_camera("id")
    busy, quiet = (FrameAnalyzer(camera, tracking, ManualExecutor(), metrics) for _ in range(2))
    for analyzer, frame in ((busy, "busy-1"), (busy, "busy-2"), (quiet, "quiet-1")):
        analyzer.submit_frame(frame, 0)
    while tasks:
        tasks.pop(0)()
    assert analyzed_frames == ["busy-2", "quiet-1", "busy-3"]


@pytest.mark.parametrize("boundary", ["frame", '"--frame"'])
@pytest.mark.parametrize("has_length", [True, False])
def test_mjpeg_parts_are_split_at_any_chunk_boundary(boundary, has_length):
    headers = [b"Content-Length: %d\r\n" % len(jpeg) if has_length else b"" for jpeg in JPEGS]
    body = b"".join(b"--frame\r\n%b\r\n%b\r\n" % part for part in zip(headers, JPEGS, strict=True))
    body += b"" if has_length else b"--frame"
    for size in (1, 7, len(body)):
        chunks = (body[start : start + size] for start in range(0, len(body), size))
        parts = split_multipart(chunks, f"multipart/x-mixed-replace;boundary={boundary}")
        assert [part.rstrip() for part in parts] == JPEGS


def test_an_endless_mjpeg_part_is_refused(monkeypatch):
    monkeypatch.setattr(http_source, "MAX_JPEG_BYTES", 100)
    with pytest.raises(errors.CameraError, match="more than"):
        list(split_multipart([JPEGS[0]] * 100, "multipart/x-mixed-replace;boundary=frame"))


def test_retries_back_off_and_a_wrong_password_is_retried_least():
    first, fifth, last = (compute_retry_delay_s(n, errors.STALLED) for n in (1, 5, 10_000))
    assert first < fifth and last <= MAX_RETRY_DELAY_S
    assert compute_retry_delay_s(1, errors.WRONG_PASSWORD) > MAX_RETRY_DELAY_S
