"""Keeps one camera connected. One thread receives its packets, and another decodes them."""

import logging
import random
import threading
import time
from contextlib import closing

from faceroll.cameras import errors
from faceroll.cameras.analyzer import FrameAnalyzer
from faceroll.cameras.connection import read_packets
from faceroll.cameras.errors import CameraError
from faceroll.cameras.metrics import CameraMetrics
from faceroll.cameras.packet_buffer import PacketBuffer
from faceroll.cameras.packets import PacketDecoder
from faceroll.cameras.priority import lower_thread_priority
from faceroll.domain import CameraState
from faceroll_core.video.frames import DecodedFrame
from faceroll_core.video.sampling import FrameClock, FrameSampler

FIRST_RETRY_DELAY_S, MAX_RETRY_DELAY_S = 0.5, 15.0
WRONG_PASSWORD_RETRY_DELAY_S = 60.0  # cameras lock an account after a few failed attempts
STABLE_DURATION_S = 10.0  # a connection that lasted this long resets the backoff

log = logging.getLogger(__name__)


class CameraReader:
    def __init__(self, analyzer: FrameAnalyzer, metrics: CameraMetrics) -> None:
        self.analyzer = analyzer
        self.latest_frame: DecodedFrame | None = None
        self._metrics = metrics
        self._status: tuple[CameraState, str | None] = "connecting", None
        self._last_frame_time = 0.0
        self._buffer = PacketBuffer()
        self._stopping = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._run, name="camera-receiver", daemon=True).start()

    def stop(self) -> None:
        """Return at once: a stalled receiver cannot be interrupted, and ends at its timeout."""
        self._stopping.set()
        self._buffer.close()
        self.analyzer.end_stream()

    def get_status(self) -> tuple[CameraState, str | None]:
        status, error = self._status, self.analyzer.error
        return ("failed", error) if error and status[0] == "running" else status

    def _run(self) -> None:
        failure_count = 0
        while not self._stopping.is_set():
            start_time = time.monotonic()
            message = self._read_connection()
            self.latest_frame = None
            self.analyzer.end_stream()
            self._metrics.failures.inc()
            was_stable = self._last_frame_time - start_time >= STABLE_DURATION_S
            failure_count = 1 if was_stable else failure_count + 1
            # Some cameras end a session periodically. That is an outage only if reconnecting fails.
            is_routine = was_stable and message == errors.CLOSED
            self._status = ("connecting", None) if is_routine else ("failed", message)
            self._stopping.wait(compute_retry_delay_s(failure_count, message))

    def _read_connection(self) -> str:
        """Return why it ended."""
        self._buffer = buffer = PacketBuffer()
        decoder = threading.Thread(
            target=self._run_decoder, args=[buffer], name="camera-decoder", daemon=True
        )
        try:
            decoder.start()
            self._receive_packets(buffer)
        except CameraError as error:
            return str(error)
        except Exception:
            log.exception("reading a camera failed", extra={"camera_id": self.analyzer.camera.id})
            return errors.INTERNAL_ERROR
        finally:
            buffer.close()
            if decoder.is_alive():
                decoder.join()
        return errors.CLOSED

    def _receive_packets(self, buffer: PacketBuffer) -> None:
        settings, start_time = self.analyzer.camera.settings, time.monotonic()
        packets = read_packets(
            settings.url, settings.verify_tls, lambda: 1 / self.analyzer.camera.settings.fps
        )
        with closing(packets):
            for packet in packets:
                if self._stopping.is_set():
                    return
                self._metrics.received_frames.inc()
                dropped_count = buffer.add_packet(packet)
                if self._last_frame_time > start_time:  # not those before the first keyframe
                    self._metrics.dropped_frames.inc(dropped_count)
                idle_s = packet.arrival_time - max(start_time, self._last_frame_time)
                if idle_s > errors.FRAME_TIMEOUT_S:
                    raise CameraError(errors.NO_FRAME)

    def _run_decoder(self, buffer: PacketBuffer) -> None:
        lower_thread_priority()
        try:
            self._decode_packets(buffer)
        except Exception:  # the receiver reconnects after FRAME_TIMEOUT_S
            log.exception("decoding failed", extra={"camera_id": self.analyzer.camera.id})

    def _decode_packets(self, buffer: PacketBuffer) -> None:
        decoder, clock = None, FrameClock()
        fps = self.analyzer.camera.settings.fps
        sampler, is_due, cpu_s = FrameSampler(fps), False, 0.0
        while packet := buffer.take_packet():
            if fps != self.analyzer.camera.settings.fps:
                fps = self.analyzer.camera.settings.fps
                sampler = FrameSampler(fps)
            frame_time = clock.convert_timestamp(packet.timestamp)
            is_due |= sampler.select_frame(frame_time) or packet.format.is_polled
            if packet.format.is_intra_only and not is_due:
                continue
            decoder = decoder or PacketDecoder(packet.format)
            if (frame := decoder.decode_packet(packet)) and is_due:
                self.latest_frame = DecodedFrame(
                    frame, frame_time, packet.format.pixel_aspect_ratio
                )
                self.analyzer.submit_frame(self.latest_frame, packet.arrival_time)
                self._last_frame_time, self._status = time.monotonic(), ("running", None)
                is_due, previous_cpu_s, cpu_s = False, cpu_s, time.thread_time()
                self._metrics.cpu_seconds.inc(cpu_s - previous_cpu_s)


def compute_retry_delay_s(failure_count: int, message: str) -> float:
    """Return an exponential backoff with jitter."""
    if message == errors.WRONG_PASSWORD:
        return WRONG_PASSWORD_RETRY_DELAY_S
    delay_s = min(FIRST_RETRY_DELAY_S * 2 ** min(failure_count - 1, 20), MAX_RETRY_DELAY_S)
    return delay_s * random.uniform(0.5, 1)
