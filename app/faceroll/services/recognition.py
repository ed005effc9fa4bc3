"""Detection and identification of the faces in one photo."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from faceroll.domain import Person
from faceroll.runtime.activity import ActivityRecorder
from faceroll.runtime.metrics import Metrics
from faceroll.runtime.profiles import ProfileManager
from faceroll.runtime.worker_pool import WorkerPool
from faceroll.services.face_selection import ImageLoader
from faceroll.services.probes import (
    DetectionResult,
    ProbeImage,
    ProbeProcessor,
    RecognitionRequest,
    apply_liveness,
    build_source_probes,
)
from faceroll.storage.session import Storage
from faceroll_core.arrays import FloatArray
from faceroll_core.imaging.face import Face
from faceroll_core.imaging.pose import Pose, estimate_pose
from faceroll_core.imaging.quality import Quality
from faceroll_core.liveness.decision import (
    Liveness,
)
from faceroll_core.matching.decision import Decision, IdentificationDecision
from faceroll_core.pipeline import FaceObservation, align_and_measure


@dataclass(frozen=True)
class AnalyzedFace:
    face: Face
    pose: Pose
    quality: Quality
    embedding: FloatArray | None
    liveness: Liveness | None


@dataclass(frozen=True)
class AnalysisResult:
    detection: DetectionResult
    faces: list[AnalyzedFace]
    fingerprint: str | None  # of the extractor, if embeddings were requested
    notice: str | None


@dataclass(frozen=True)
class Candidate:
    person: Person
    score: float


@dataclass(frozen=True)
class IdentifiedFace:
    face: Face
    quality: Quality
    decision: Decision
    candidates: list[Candidate]
    liveness: Liveness | None


@dataclass(frozen=True)
class IdentificationResult:
    detection: DetectionResult
    model_version: int
    threshold: float
    faces: list[IdentifiedFace]
    notice: str | None


class RecognitionService:
    def __init__(
        self,
        storage: Storage,
        profiles: ProfileManager,
        workers: WorkerPool,
        metrics: Metrics,
        images: ImageLoader,
        activity: ActivityRecorder,
        probes: ProbeProcessor,
    ) -> None:
        self._storage = storage
        self._profiles = profiles
        self._workers = workers
        self._metrics = metrics
        self._images = images
        self._activity = activity
        self._probes = probes

    async def render_preview(self, data: bytes, max_size: int) -> bytes:
        def render() -> bytes:
            with self._images.open_image(data) as image:
                return image.encode_jpeg(max_size)

        return await self._workers.run(render)

    async def detect_faces(self, request: RecognitionRequest, probe: ProbeImage) -> DetectionResult:
        def detect() -> DetectionResult:
            with self._probes.detect_faces(
                self._probes.load_gallery(request)[1], probe
            ) as detection:
                return detection

        return await self._workers.run(detect)

    async def analyze_faces(
        self, request: RecognitionRequest, probe: ProbeImage, *, include_embeddings: bool
    ) -> AnalysisResult:
        """Detect and measure each face. The collection only selects the profile."""
        if include_embeddings:
            request.principal.require_role("enroll")

        def analyze() -> AnalysisResult:
            collection, snapshot, _ = self._probes.load_gallery(request)
            checker = self._probes.get_liveness_checker(request, collection)
            with self._probes.detect_faces(snapshot, probe) as detection:
                aligned = [align_and_measure(detection.image, face) for face in detection.faces]
                livenesses = [
                    checker.check_face(detection.image, face, chip, quality) if checker else None
                    for face, (chip, quality) in zip(detection.faces, aligned, strict=True)
                ]
            embeddings: list[FloatArray | None] = [None] * len(aligned)
            if include_embeddings and aligned:
                chips = [chip for chip, _ in aligned]
                embeddings = list(snapshot.profile.extractor.extract_embeddings(chips))
            faces = [
                AnalyzedFace(face, estimate_pose(face.landmarks), quality, embedding, liveness)
                for face, (_, quality), embedding, liveness in zip(
                    detection.faces, aligned, embeddings, livenesses, strict=True
                )
            ]
            fingerprint = snapshot.fingerprint if include_embeddings else None
            return AnalysisResult(
                detection, faces, fingerprint, self._probes.get_liveness_notice(checker)
            )

        return await self._workers.run(analyze)

    async def identify_faces(
        self, request: RecognitionRequest, probe: ProbeImage, top_k: int
    ) -> IdentificationResult:
        def identify() -> IdentificationResult:
            collection, snapshot, target_fpir = self._probes.load_gallery(request)
            matcher, checker = (
                snapshot.matcher,
                self._probes.get_liveness_checker(request, collection),
            )
            pipeline = self._profiles.get_pipeline(snapshot.profile)
            detection, observations = self._probes.observe_faces(request, snapshot, probe, checker)
            probes = build_source_probes(request, pipeline, observations) if observations else None
            decisions = [] if probes is None else matcher.identify(probes, target_fpir)
            decisions = [
                replace(ranking, decision=apply_liveness(ranking.decision, checker, observation))
                for ranking, observation in zip(decisions, observations, strict=True)
            ]
            self._probes.record_frame(request, collection, snapshot, observations, decisions)
            if not request.principal.has_role("enroll"):
                decisions = [decision.hide_candidates() for decision in decisions]
            faces = self._resolve_people(observations, decisions, top_k)
            for face in faces:
                self._metrics.decisions.labels(face.decision).inc()
            matches = (face.candidates[0].person for face in faces if face.decision == "match")
            self._activity.record_matches(collection, matches)
            threshold = matcher.get_threshold(target_fpir)
            return IdentificationResult(
                detection,
                snapshot.version.model,
                threshold,
                faces,
                self._probes.get_liveness_notice(checker),
            )

        return await self._workers.run(identify)

    def _resolve_people(
        self,
        observations: Sequence[FaceObservation],
        decisions: Sequence[IdentificationDecision],
        top_k: int,
    ) -> list[IdentifiedFace]:
        """Read the names last, so that a person deleted during the request is not returned."""
        people: dict[int, Person] = {}
        if person_pks := {pk for decision in decisions for pk in decision.labels[:top_k]}:
            with self._storage.read() as session:
                people = session.people.find_by_pks(person_pks)
            people = {pk: person for pk, person in people.items() if not person.has_expired}
        identified_faces = []
        for observation, decision in zip(observations, decisions, strict=True):
            ranking = zip(decision.labels[:top_k], decision.scores, strict=False)
            candidates = [Candidate(people[pk], score) for pk, score in ranking if pk in people]
            is_best_deleted = any(pk not in people for pk in decision.labels[:1])
            outcome = "unknown" if is_best_deleted else decision.decision
            identified_faces.append(
                IdentifiedFace(
                    observation.face, observation.quality, outcome, candidates, observation.liveness
                )
            )
        return identified_faces
