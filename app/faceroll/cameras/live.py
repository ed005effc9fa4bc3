"""What a camera shows now: connection tests, snapshots, views, and enrolling a track."""

import asyncio
import hashlib
import threading
from concurrent.futures import Future
from dataclasses import dataclass, replace

from anyio import to_thread

from faceroll.cameras.analyzer import TRACK_RETENTION_S, CameraView
from faceroll.cameras.connection import RATE_SAMPLE_S, ProbeResult, probe_camera
from faceroll.cameras.errors import CameraError
from faceroll.cameras.reader import CameraReader
from faceroll.cameras.supervisor import CameraSupervisor, needs_reconnection
from faceroll.cameras.urls import normalize_url
from faceroll.domain import Camera, Collection, CollectionReference, FaceSample
from faceroll.errors import ServiceError, make_overloaded_error
from faceroll.runtime.worker_pool import WorkerPool
from faceroll.services.enrollment import EnrollmentResult, EnrollmentService
from faceroll.services.identity import PersonReference
from faceroll.services.tracking import reload_people
from faceroll.storage.session import Storage
from faceroll_core.imaging.alignment import encode_chip
from faceroll_core.liveness.decision import is_spoof
from faceroll_core.pipeline import EncodedChip
from faceroll_core.video.frames import DecodedFrame

PREVIEW_SIZE = 960
MAX_CONCURRENT_PROBES = 8


@dataclass(frozen=True)
class ConnectionTestResult:
    probe: ProbeResult | None = None
    jpeg: bytes | None = None
    error: str | None = None


class LiveCameraService:
    def __init__(
        self,
        storage: Storage,
        supervisor: CameraSupervisor,
        workers: WorkerPool,
        enrollment: EnrollmentService,
    ) -> None:
        self._storage = storage
        self._supervisor = supervisor
        self._workers = workers
        self._enrollment = enrollment
        self._probe_slots = threading.BoundedSemaphore(MAX_CONCURRENT_PROBES)

    async def test_connection(
        self,
        reference: CollectionReference,
        camera_id: str | None,
        url: str | None,
        verify_tls: bool | None,
    ) -> ConnectionTestResult:
        """With both `camera_id` and `url`, the masked parts of `url` are that camera's."""

        def audit_test() -> tuple[str, bool]:
            with self._storage.edit_collection(reference) as (session, collection):
                stored_url, stored_verify_tls = None, True
                if camera_id is not None:
                    settings = session.cameras.get_by_id(collection.pk, camera_id).settings
                    stored_url, stored_verify_tls = settings.url, settings.verify_tls
                target_url = normalize_url(url or stored_url or "", stored_url)
                session.audit.add(
                    "camera.tested", reference.actor, collection.pk, target_id=camera_id
                )
            return target_url, stored_verify_tls if verify_tls is None else verify_tls

        try:
            probe = await self._probe_camera(*await to_thread.run_sync(audit_test), RATE_SAMPLE_S)
        except CameraError as error:
            return ConnectionTestResult(error=str(error))
        return ConnectionTestResult(probe, await self._encode_jpeg(probe.frame, PREVIEW_SIZE))

    async def get_snapshot(
        self, reference: CollectionReference, camera_id: str, max_size: int | None
    ) -> bytes:
        """A replica that does not read the camera connects to it for one frame."""
        _, camera = await to_thread.run_sync(self._load_camera, reference, camera_id)
        if camera.state == "running" and not self._supervisor.find_reader(camera):
            try:
                probe = await self._probe_camera(camera.settings.url, camera.settings.verify_tls, 0)
            except CameraError as error:
                raise ServiceError("camera_not_running", str(error)) from None
            return await self._encode_jpeg(probe.frame, max_size)
        if (frame := self._get_reader(camera).latest_frame) is None:
            raise _make_not_running_error(camera)
        return await self._encode_jpeg(frame, max_size)

    async def get_view(
        self, reference: CollectionReference, camera_id: str, max_size: int
    ) -> tuple[CameraView, bytes]:
        """Return the last analyzed frame with its tracks, and its JPEG."""
        _, camera = await to_thread.run_sync(self._load_camera, reference, camera_id)
        reader = self._get_reader(camera)
        if (frame := reader.latest_frame) is None:
            raise _make_not_running_error(camera)
        view = reader.analyzer.view or CameraView(frame, {})
        tracks = await to_thread.run_sync(reload_people, self._storage, list(view.tracks.values()))
        view = replace(view, tracks=dict(zip(view.tracks, tracks, strict=True)))
        return view, await self._encode_jpeg(view.frame, max_size)

    async def enroll_track(
        self, reference: CollectionReference, camera_id: str, track_id: str, person: PersonReference
    ) -> tuple[EnrollmentResult, str]:
        """Return the profile's name too. An empty `person` stands for the track's own."""
        collection, camera = await to_thread.run_sync(self._load_camera, reference, camera_id)
        if (track := self._get_reader(camera).analyzer.find_track(track_id)) is None:
            detail = (
                f"The camera has had no track with this id in the last {TRACK_RETENTION_S:g} s."
            )
            raise ServiceError("track_not_found", detail)
        if is_spoof(track.liveness):
            raise ServiceError(
                "invalid_request", "This track is a spoof, so it cannot be enrolled."
            )
        if person.name is None and person.id is None and person.external_id is None:
            if track.person is None:
                detail = "This track has no person. Send person, person_id or external_id."
                raise ServiceError("invalid_request", detail)
            person = replace(person, id=track.person.id)
        observation = track.observation
        face = FaceSample(
            hashlib.sha256(track_id.encode()).hexdigest(),
            observation.face.box,
            observation.quality,
            EncodedChip(
                encode_chip(observation.chip), observation.chip.landmarks, collection.profile
            ),
            event_source=camera.settings.name,
        )
        return await self._enrollment.import_samples(reference, person, [face]), collection.profile

    def _load_camera(
        self, reference: CollectionReference, camera_id: str
    ) -> tuple[Collection, Camera]:
        with self._storage.read() as session:
            collection = session.collections.get(reference)
            return collection, session.cameras.get_by_id(collection.pk, camera_id)

    def _get_reader(self, camera: Camera) -> CameraReader:
        reader = self._supervisor.find_reader(camera)
        if reader and not needs_reconnection(reader.analyzer.camera.settings, camera.settings):
            return reader
        if camera.state != "running":
            raise _make_not_running_error(camera)
        raise ServiceError(
            "camera_on_other_replica",
            "Another replica reads this camera, and only it has the tracks. "
            "Retry, or call the replica whose faceroll_is_trainer metric is 1.",
        )

    async def _encode_jpeg(self, frame: DecodedFrame, max_size: int | None) -> bytes:
        size = max_size or max(frame.width, frame.height)
        return await self._workers.run_low_priority(lambda: frame.get_image().encode_jpeg(size))

    async def _probe_camera(self, url: str, verify_tls: bool, rate_sample_s: float) -> ProbeResult:
        """Use a daemon thread, so that a camera that does not answer holds no shared thread."""
        if not self._probe_slots.acquire(blocking=False):
            raise make_overloaded_error()
        future: Future[ProbeResult] = Future()
        future.set_running_or_notify_cancel()

        def run_probe() -> None:
            try:
                future.set_result(probe_camera(url, verify_tls, rate_sample_s))
            except Exception as error:
                future.set_exception(error)
            finally:
                self._probe_slots.release()

        threading.Thread(target=run_probe, name="camera-probe", daemon=True).start()
        return await asyncio.wrap_future(future)


def _make_not_running_error(camera: Camera) -> ServiceError:
    state = "connecting" if camera.state == "running" else camera.state
    detail = f"The camera has no frame: its state is {state}. {camera.error or ''}"
    return ServiceError("camera_not_running", detail.strip())
