"""One-to-one comparison of a probe with a person, a sample's owner or a second photo."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from faceroll.domain import Collection, Person
from faceroll.errors import ServiceError
from faceroll.names import build_match_key, normalize_name
from faceroll.runtime.activity import ActivityRecorder
from faceroll.runtime.gallery_cache import GallerySnapshot
from faceroll.runtime.profiles import ProfileManager
from faceroll.runtime.worker_pool import WorkerPool
from faceroll.services.probes import (
    DetectionResult,
    ProbeImage,
    ProbeProcessor,
    RecognitionRequest,
    apply_liveness,
    build_source_probes,
)
from faceroll.storage.repositories.people import make_person_not_found_error
from faceroll.storage.session import Storage
from faceroll_core.liveness.checker import LivenessChecker
from faceroll_core.liveness.decision import (
    Liveness,
)
from faceroll_core.matching.decision import IdentificationDecision
from faceroll_core.matching.matcher import VerificationDecision, compare_faces
from faceroll_core.pipeline import FaceObservation

NO_PERSON_PK = 0


@dataclass(frozen=True)
class VerificationResult:
    detection: DetectionResult
    decisions: list[VerificationDecision]  # one for each face of `detection`
    livenesses: list[Liveness | None]
    notice: str | None
    reference: DetectionResult | None = None
    person_name: str | None = None


class VerificationService:
    def __init__(
        self,
        storage: Storage,
        profiles: ProfileManager,
        workers: WorkerPool,
        activity: ActivityRecorder,
        probes: ProbeProcessor,
    ) -> None:
        self._storage = storage
        self._profiles = profiles
        self._workers = workers
        self._activity = activity
        self._probes = probes

    async def verify_against_image(
        self, request: RecognitionRequest, probe: ProbeImage, reference: ProbeImage
    ) -> VerificationResult:
        """Compare each face of `probe` with `reference`, which must select one face."""

        def verify() -> VerificationResult:
            collection, snapshot, target_fpir = self._probes.load_gallery(request)
            checker = self._probes.get_liveness_checker(request, collection)
            pipeline = self._profiles.get_pipeline(snapshot.profile)
            detection, observations = self._probes.observe_faces(request, snapshot, probe, checker)
            # The reference is a document or a stored photo, so it need not be live.
            reference_detection, reference_observations = self._probes.observe_faces(
                request, snapshot, reference, None
            )
            probes, references = map(pipeline.build_probes, (observations, reference_observations))
            decisions = compare_faces(probes, references, snapshot.profile.priors, target_fpir)
            result = self._build_verification(detection, observations, decisions, checker)
            return replace(result, reference=reference_detection)

        return await self._workers.run(verify)

    async def verify_against_person(
        self,
        request: RecognitionRequest,
        probe: ProbeImage,
        name: str | None,
        external_id: str | None,
    ) -> VerificationResult:
        def verify() -> VerificationResult:
            collection, snapshot, target_fpir = self._probes.load_gallery(request)
            may_list = request.principal.has_role("enroll")
            try:
                person = self._find_claimed_person(collection.pk, name, external_id)
            except ServiceError as error:
                raise (error if may_list else ServiceError(error.code, error.detail)) from None
            # Only a key that may list people learns that a person is not enrolled.
            if person is None and may_list:
                raise make_person_not_found_error("external_id" if name is None else "name")
            return self._verify_person(request, collection, snapshot, probe, person, target_fpir)

        return await self._workers.run(verify)

    async def verify_against_sample(
        self, request: RecognitionRequest, probe: ProbeImage, sample_id: str
    ) -> VerificationResult:
        """Compare each face with all samples of the person who has this sample."""

        def verify() -> VerificationResult:
            collection, snapshot, target_fpir = self._probes.load_gallery(request)
            with self._storage.read() as session:
                owner = session.samples.get_by_id(collection.pk, sample_id).person
                person = session.people.find_by_id(collection.pk, owner.id)
            result = self._verify_person(request, collection, snapshot, probe, person, target_fpir)
            return replace(result, person_name=owner.name)

        return await self._workers.run(verify)

    def _find_claimed_person(
        self, collection_pk: int, name: str | None, external_id: str | None
    ) -> Person | None:
        with self._storage.read() as session:
            if external_id is None:
                return session.people.find_by_name(collection_pk, normalize_name(name or ""))
            person = session.people.find_by_external_id(collection_pk, external_id)
        has_other_name = person and name and build_match_key(name) != build_match_key(person.name)
        return None if has_other_name else person

    def _build_verification(
        self,
        detection: DetectionResult,
        observations: Sequence[FaceObservation],
        decisions: Sequence[VerificationDecision],
        checker: LivenessChecker | None,
    ) -> VerificationResult:
        checked_decisions = [
            item._replace(decision=apply_liveness(item.decision, checker, observation))
            for item, observation in zip(decisions, observations, strict=True)
        ]
        livenesses = [observation.liveness for observation in observations]
        return VerificationResult(
            detection, checked_decisions, livenesses, self._probes.get_liveness_notice(checker)
        )

    def _verify_person(
        self,
        request: RecognitionRequest,
        collection: Collection,
        snapshot: GallerySnapshot,
        probe: ProbeImage,
        person: Person | None,
        target_fpir: float,
    ) -> VerificationResult:
        pipeline = self._profiles.get_pipeline(snapshot.profile)
        checker = self._probes.get_liveness_checker(request, collection)
        detection, observations = self._probes.observe_faces(request, snapshot, probe, checker)
        probes = build_source_probes(request, pipeline, observations)
        person_pk = person.pk if person and not person.has_expired else NO_PERSON_PK
        decisions = snapshot.matcher.verify(probes, person_pk, target_fpir)
        result = self._build_verification(detection, observations, decisions, checker)
        face_decisions, decisions = decisions, result.decisions
        rankings = [IdentificationDecision(d.decision, [person_pk], [d.score]) for d in decisions]
        self._probes.record_frame(request, collection, snapshot, observations, rankings)
        if person and any(decision.decision == "match" for decision in decisions):
            self._activity.record_matches(collection, [person])
        if not request.principal.has_role("enroll"):
            # A nonzero score would reveal that the name is enrolled. Liveness makes a stranger's
            # spoof `uncertain`, so the test is on the decision before it.
            decisions = [
                item._replace(score=0.0) if face_decision.decision == "unknown" else item
                for item, face_decision in zip(decisions, face_decisions, strict=True)
            ]
        return replace(result, decisions=decisions)
