"""The steps that every request with a probe shares. A probe is recorded only under a source."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from faceroll.domain import Collection, CollectionReference
from faceroll.errors import ServiceError
from faceroll.events.recorder import EventRecorder
from faceroll.events.visits import Frame, Sighting
from faceroll.runtime.gallery_cache import GalleryCache, GallerySnapshot
from faceroll.runtime.liveness import LivenessManager
from faceroll.runtime.profiles import ProfileManager
from faceroll.services.api_keys import Principal
from faceroll.services.face_selection import FaceChoice, ImageLoader, select_face
from faceroll.storage.session import Storage
from faceroll_core.imaging.face import Face
from faceroll_core.imaging.pyramid import ImagePyramid
from faceroll_core.liveness.checker import LivenessChecker
from faceroll_core.liveness.decision import (
    LivenessMode,
    allows_match,
    is_spoof,
    select_strictest_mode,
)
from faceroll_core.matching.decision import Decision, IdentificationDecision
from faceroll_core.matching.probes import Probes
from faceroll_core.pipeline import FaceObservation, FacePipeline

FaceFilter = Callable[[ImagePyramid, Sequence[Face]], Sequence[Face]]


@dataclass(frozen=True)
class RecognitionRequest:
    principal: Principal
    collection: CollectionReference
    target_fpir: float | None = None  # None for the collection's
    source: str | None = None  # None for the key's
    liveness: LivenessMode | None = None


@dataclass(frozen=True)
class ProbeImage:
    data: bytes
    face: FaceChoice = None
    filter_faces: FaceFilter = lambda _, faces: faces
    field: str | None = None  # the request field, for error messages

    def select_one_face(self) -> ProbeImage:
        """Return a probe limited to the face that `face` selects, by default the largest."""
        choice = "largest" if self.face is None else self.face
        return replace(self, filter_faces=lambda image, faces: [select_face(image, faces, choice)])


@dataclass(frozen=True)
class DetectionResult:
    image: ImagePyramid  # closed once the result is returned: only its size is usable
    faces: Sequence[Face]
    profile_name: str
    start_time: float  # by time.perf_counter
    end_time: float


class ProbeProcessor:
    def __init__(
        self,
        storage: Storage,
        galleries: GalleryCache,
        profiles: ProfileManager,
        images: ImageLoader,
        recorder: EventRecorder,
        liveness: LivenessManager,
    ) -> None:
        self._storage = storage
        self._galleries = galleries
        self._profiles = profiles
        self._images = images
        self._recorder = recorder
        self._liveness = liveness

    def load_gallery(
        self, request: RecognitionRequest
    ) -> tuple[Collection, GallerySnapshot, float]:
        """Return the collection, its current snapshot and the target FPIR."""
        with self._storage.read() as session:
            collection = session.collections.get(request.collection)
            snapshot = self._galleries.get_snapshot(session, collection)
        target_fpir = request.target_fpir or collection.target_fpir
        if target_fpir > collection.target_fpir and not request.principal.has_role("admin"):
            raise ServiceError(
                "forbidden",
                f"false_match_rate above {collection.target_fpir} requires the admin role.",
            )
        return collection, snapshot, target_fpir

    def get_liveness_checker(
        self, request: RecognitionRequest, collection: Collection
    ) -> LivenessChecker | None:
        """Return None if the request, its key and the collection all have liveness off."""
        principal = request.principal
        mode = select_strictest_mode(
            request.liveness, principal.liveness, collection.settings.liveness
        )
        return self._liveness.get_checker(
            collection.pk, principal.resolve_source(request.source), mode
        )

    def get_liveness_notice(self, checker: LivenessChecker | None) -> str | None:
        return self._liveness.notice if checker else None

    @contextmanager
    def detect_faces(
        self, snapshot: GallerySnapshot, probe: ProbeImage
    ) -> Iterator[DetectionResult]:
        """The image's pixels, and their memory reservation, last until the end of the block."""
        start_time, pipeline = time.perf_counter(), self._profiles.get_pipeline(snapshot.profile)
        try:
            with self._images.open_and_detect(pipeline, probe.data, probe.face) as (image, faces):
                selected_faces = probe.filter_faces(image, faces)
                yield DetectionResult(
                    image, selected_faces, snapshot.profile.name, start_time, time.perf_counter()
                )
        except ServiceError as error:
            if probe.field is None:
                raise
            raise error.add_context(f"{probe.field}: {error.detail}", field=probe.field) from None

    def observe_faces(
        self,
        request: RecognitionRequest,
        snapshot: GallerySnapshot,
        probe: ProbeImage,
        checker: LivenessChecker | None,
    ) -> tuple[DetectionResult, list[FaceObservation]]:
        # A probe that has a source may be stored with its event, so it needs every dimension.
        has_source = request.principal.resolve_source(request.source) is not None
        primary_only = snapshot.matcher.reads_primary_only and not has_source
        pipeline = self._profiles.get_pipeline(snapshot.profile)
        with self.detect_faces(snapshot, probe) as detection:
            if not detection.faces:
                return detection, []
            return detection, pipeline.extract_features(
                detection.image, detection.faces, checker, primary_only=primary_only
            )

    def record_frame(
        self,
        request: RecognitionRequest,
        collection: Collection,
        snapshot: GallerySnapshot,
        observations: Sequence[FaceObservation],
        decisions: Sequence[IdentificationDecision],
    ) -> None:
        sightings = list(map(Sighting.from_decision, observations, decisions, strict=True))
        self.record_sightings(request, collection, snapshot, sightings)

    def record_sightings(
        self,
        request: RecognitionRequest,
        collection: Collection,
        snapshot: GallerySnapshot,
        sightings: Sequence[Sighting],
        sighting_time: datetime | None = None,
    ) -> None:
        source = request.principal.resolve_source(request.source)
        if source is None or not sightings:
            return
        min_similarity = snapshot.matcher.get_threshold(collection.target_fpir)
        self._recorder.submit_frame(
            Frame(
                collection.pk,
                source,
                sighting_time or datetime.now(UTC),
                snapshot.profile,
                min_similarity,
                sightings,
            )
        )


def apply_liveness(
    decision: Decision, checker: LivenessChecker | None, observation: FaceObservation
) -> Decision:
    """A spoof is neither a match nor a stranger."""
    liveness = observation.liveness
    is_withheld = checker and decision == "match" and not allows_match(checker.mode, liveness)
    return "uncertain" if is_withheld or is_spoof(liveness) else decision


def build_source_probes(
    request: RecognitionRequest, pipeline: FacePipeline, observations: Sequence[FaceObservation]
) -> Probes:
    source = request.principal.resolve_source(request.source)
    return replace(pipeline.build_probes(observations), source=source)
