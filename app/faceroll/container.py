"""Builds the services, and starts and stops their threads."""

from faceroll.background.scheduler import Scheduler
from faceroll.cameras.live import LiveCameraService
from faceroll.cameras.service import CameraService
from faceroll.cameras.supervisor import CameraSupervisor
from faceroll.errors import ServiceError
from faceroll.events.mqtt.publisher import MqttPublisher
from faceroll.events.outbox_consumer import OutboxConsumerThread
from faceroll.events.outbox_watcher import OutboxWatcher
from faceroll.events.recorder import EventRecorder
from faceroll.events.unknown_clusterer import UnknownClusterer
from faceroll.events.webhook_dispatcher import WebhookDispatcher
from faceroll.runtime.activity import ActivityRecorder
from faceroll.runtime.gallery_cache import GalleryCache
from faceroll.runtime.liveness import LivenessManager
from faceroll.runtime.metrics import Metrics
from faceroll.runtime.profiles import ProfileManager
from faceroll.runtime.warm_up import WorkerWarmUp
from faceroll.runtime.worker_pool import WorkerPool, configure_threading
from faceroll.services.api_keys import ApiKeyService
from faceroll.services.attendance import AttendanceService
from faceroll.services.audit import AuditService
from faceroll.services.collections import CollectionService
from faceroll.services.enrollment import EnrollmentService
from faceroll.services.event_stream import EventStreamService
from faceroll.services.events import EventService
from faceroll.services.exports import ExportService
from faceroll.services.face_selection import ImageLoader
from faceroll.services.feedback import FeedbackService
from faceroll.services.frame_streams import FrameStreamService
from faceroll.services.liveness_calibration import LivenessCalibrationService
from faceroll.services.models import ModelService
from faceroll.services.mqtt import MqttService
from faceroll.services.people import PersonService
from faceroll.services.probes import ProbeProcessor
from faceroll.services.recognition import RecognitionService
from faceroll.services.review import ReviewService
from faceroll.services.samples import SampleService
from faceroll.services.tracking import TrackingService
from faceroll.services.unknowns import UnknownService
from faceroll.services.verification import VerificationService
from faceroll.services.video import VideoService
from faceroll.services.webhooks import WebhookService
from faceroll.settings import Settings
from faceroll.storage.session import Storage
from faceroll_core.inference import select_execution_provider


class ServiceContainer:
    def __init__(self, settings: Settings) -> None:
        configure_threading()
        select_execution_provider(settings.execution_provider)
        self.settings = settings
        self.storage = storage = Storage(settings)
        self.api_keys = ApiKeyService(storage, settings)
        self.admin_key = self.api_keys.ensure_admin_key()

        self.metrics = metrics = Metrics()
        self.workers = workers = WorkerPool(settings)
        self.profiles = profiles = ProfileManager(settings, storage)
        self.liveness = LivenessManager(settings, storage)
        self._warm_up = WorkerWarmUp(workers.executor, settings.workers, profiles.warm_up)
        self.galleries = galleries = GalleryCache(profiles)
        activity = ActivityRecorder(storage)
        self.outbox_watcher = OutboxWatcher(storage)
        self.recorder = EventRecorder(storage, self.outbox_watcher.wake)
        self.scheduler = Scheduler(
            storage, profiles, galleries, self.liveness.calibrations, activity
        )
        self._webhook_dispatcher = OutboxConsumerThread(
            "webhook-dispatcher",
            WebhookDispatcher(storage),
            self.outbox_watcher,
            lambda: self.scheduler.is_leader,
        )
        self._mqtt_thread = OutboxConsumerThread(
            "mqtt-publisher",
            MqttPublisher(storage, settings),
            self.outbox_watcher,
            lambda: self.scheduler.is_leader,
        )
        self._unknown_clusterer: OutboxConsumerThread = OutboxConsumerThread(
            "unknown-clusterer",
            UnknownClusterer(storage, profiles, lambda: self._unknown_clusterer.wake()),
            self.outbox_watcher,
            lambda: self.scheduler.is_leader,
        )

        images = ImageLoader(settings)
        self.collections = CollectionService(storage, profiles)
        self.enrollment = EnrollmentService(storage, galleries, profiles, workers, images, settings)
        self.attendance = AttendanceService(storage)
        self.audit = AuditService(storage)
        self.events = EventService(storage)
        self.event_stream = EventStreamService(storage, self.outbox_watcher)
        self.exports = ExportService(storage)
        self.feedback = FeedbackService(storage, profiles, workers, self.enrollment)
        self.liveness_calibration = LivenessCalibrationService(
            storage, profiles, self.liveness, workers, images
        )
        self.models = ModelService(storage, galleries, profiles)
        self.mqtt = MqttService(storage, settings)
        self.people = PersonService(storage, galleries, settings)
        probes = ProbeProcessor(storage, galleries, profiles, images, self.recorder, self.liveness)
        self.recognition = RecognitionService(
            storage, profiles, workers, metrics, images, activity, probes
        )
        self.review = ReviewService(storage, galleries, profiles, workers)
        self.samples = SampleService(storage, galleries)
        self.tracking = TrackingService(storage, profiles, probes, activity)
        self.frame_streams = FrameStreamService(self.tracking, probes, workers, images)
        self.unknowns = UnknownService(storage, self.feedback)
        self.verification = VerificationService(storage, profiles, workers, activity, probes)
        self.video = VideoService(self.tracking, workers, images.budget, settings)
        self.webhooks = WebhookService(storage, self._webhook_dispatcher.wake)

        self._camera_supervisor = supervisor = CameraSupervisor(
            storage, self.tracking, metrics, settings.workers, self.outbox_watcher.wake
        )
        self._camera_thread = OutboxConsumerThread(
            "camera-supervisor", supervisor, self.outbox_watcher, lambda: self.scheduler.is_leader
        )
        self.cameras = CameraService(storage, self._camera_thread.wake)
        self.live_cameras = LiveCameraService(storage, supervisor, workers, self.enrollment)

        self._register_gauges()
        self.collections.ensure_default_collection()

    def start(self) -> None:
        self.profiles.set_late_load_callback(self._warm_up.start)
        self._warm_up.start()
        self.scheduler.start()
        self.recorder.start()
        self.frame_streams.start()
        self.outbox_watcher.start()
        self._webhook_dispatcher.start()
        self._unknown_clusterer.start()
        self._mqtt_thread.start()
        self._camera_thread.start()

    def stop(self) -> None:
        self._camera_thread.stop()
        self._camera_supervisor.close()
        self.workers.stop()
        self.frame_streams.stop()
        self.recorder.stop()
        self._unknown_clusterer.stop()
        self._webhook_dispatcher.stop()
        self._mqtt_thread.stop()
        self.outbox_watcher.stop()
        self.scheduler.stop()
        self.profiles.close()
        self.liveness.close()
        self.storage.database.close()

    def check_readiness(self) -> None:
        with self.storage.read() as session:
            collections = session.collections.list_all()
        self.profiles.check_readiness(collections)
        if not self.scheduler.galleries_loaded.is_set():
            raise ServiceError("starting", "The galleries are loading.")
        self._warm_up.check_readiness()

    def _register_gauges(self) -> None:
        self.metrics.add_gauge(
            "faceroll_photos_in_hand",
            "Requests running on or queued for a worker",
            lambda: self.workers.in_flight_count,
        )
        self.metrics.add_gauge(
            "faceroll_is_trainer", "1 on the leader process", lambda: self.scheduler.is_leader
        )
        self.metrics.add_gauge(
            "faceroll_pending", "Changes not yet learned or erased", self.models.count_all_pending
        )
        self.metrics.add_gauge(
            "faceroll_dropped_event_faces",
            "Faces not recorded because the queue was full",
            lambda: self.recorder.dropped_face_count,
        )
