"""Keeps one reader running for each enabled camera, while this process is the leader."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from faceroll.cameras.analyzer import FrameAnalyzer
from faceroll.cameras.metrics import CameraMetrics
from faceroll.cameras.priority import lower_thread_priority
from faceroll.cameras.reader import CameraReader
from faceroll.domain import Camera, CameraSettings, CameraState
from faceroll.runtime.metrics import Metrics
from faceroll.services.tracking import TrackingService
from faceroll.storage.session import Storage

log = logging.getLogger(__name__)


class CameraSupervisor:
    """An `OutboxConsumer`. It also stores the readers' states, for every replica to report."""

    def __init__(
        self,
        storage: Storage,
        tracking: TrackingService,
        metrics: Metrics,
        worker_count: int,
        on_notification: Callable[[], None],
    ) -> None:
        self._storage = storage
        self._tracking = tracking
        self._metrics = CameraMetrics.register(metrics.registry)
        self._on_notification = on_notification
        self._executor = ThreadPoolExecutor(worker_count, "camera-tracker", lower_thread_priority)
        self._readers: dict[int, CameraReader] = {}

    def find_reader(self, camera: Camera) -> CameraReader | None:
        return self._readers.get(camera.pk)

    def run_step(self) -> bool:
        with self._storage.read() as session:
            cameras = {camera.pk: camera for camera in session.cameras.list_enabled()}
        for pk, reader in list(self._readers.items()):
            settings = reader.analyzer.camera.settings
            if pk not in cameras or needs_reconnection(settings, cameras[pk].settings):
                self._stop_reader(pk)
        for camera in cameras.values():
            reader = self._readers.get(camera.pk) or self._start_reader(camera)
            reader.analyzer.camera = camera
            reader.analyzer.forget_old_tracks()
            state, error = reader.get_status()
            self._metrics.up.labels(camera.id).set(state == "running")
            if (state, error) != (camera.state, camera.error):
                self._store_state(camera, state, error)
        return False

    def suspend(self) -> None:
        """Leave the stored states alone: another leader may have written them."""
        for pk in list(self._readers):
            self._stop_reader(pk)

    def close(self) -> None:
        """Wait for the last tracks to be recorded. Call it after `suspend`."""
        self._executor.shutdown()

    def _start_reader(self, camera: Camera) -> CameraReader:
        metrics = self._metrics.select_camera(camera.id)
        reader = CameraReader(
            FrameAnalyzer(camera, self._tracking, self._executor, metrics), metrics
        )
        reader.start()
        self._readers[camera.pk] = reader
        return reader

    def _stop_reader(self, pk: int) -> None:
        reader = self._readers.pop(pk)
        reader.stop()
        self._metrics.remove_camera(reader.analyzer.camera.id)

    def _store_state(self, camera: Camera, state: CameraState, error: str | None) -> None:
        """The last notified state is stored too, so that a restart or a takeover repeats none."""
        with self._storage.write() as session:
            session.collections.find_by_pk(camera.collection_pk, for_update=True)
            current = session.cameras.find_by_pk(camera.pk)
            if current is None or needs_reconnection(camera.settings, current.settings):
                return
            session.cameras.set_state(camera.pk, state, error)
            if state not in ("connecting", current.notified_state):
                session.cameras.set_notified_state(camera.pk, state)
                session.outbox.add_camera_change(current, error)
        self._on_notification()
        level = logging.WARNING if error else logging.INFO
        log.log(level, f"camera {state}", extra={"camera_id": camera.id, "cause": error})


def needs_reconnection(old: CameraSettings, new: CameraSettings) -> bool:
    return (old.url, old.verify_tls, old.enabled) != (new.url, new.verify_tls, new.enabled)
