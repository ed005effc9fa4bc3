"""A collection's model: its status, and retrain jobs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from faceroll.domain import Collection, CollectionReference, Job
from faceroll.errors import ServiceError, StorageError
from faceroll.runtime.gallery_cache import GalleryCache
from faceroll.runtime.profiles import ProfileManager
from faceroll.services.api_keys import Principal
from faceroll.storage.session import Session, Storage
from faceroll_core.inference import get_execution_provider
from faceroll_core.matching.summary import describe_calibration, get_gom_weight


@dataclass(frozen=True)
class ModelStatus:
    collection: Collection
    person_count: int
    sample_count: int
    pending_count: int
    target_profile_name: str | None
    notice: str | None
    embedder_name: str | None
    target_embedder_name: str | None
    execution_provider: str
    # None while the collection cannot be served.
    threshold: float | None = None
    expected_fpir: float | None = None
    expected_fnir: float | None = None
    rerank_weight: float | None = None
    gom_weight: float | None = None
    validation_sample_count: int = 0
    summary: str = ""
    damaged_sample_ids: Sequence[str] = ()


class ModelService:
    def __init__(self, storage: Storage, galleries: GalleryCache, profiles: ProfileManager) -> None:
        self._storage = storage
        self._galleries = galleries
        self._profiles = profiles

    def get_status(self, reference: CollectionReference) -> ModelStatus:
        with self._storage.read() as session:
            collection = session.collections.get(reference)
            target_profile = self._profiles.find_target_profile(collection)
            status = ModelStatus(
                collection,
                session.people.count(collection.pk),
                session.samples.count(collection.pk),
                _count_pending(session, collection),
                target_profile.name if target_profile else None,
                self._profiles.notice,
                self._find_embedder_name(session, collection),
                target_profile.embedder_name if target_profile else None,
                get_execution_provider().name,
            )
            snapshot = self._galleries.find_snapshot(session, collection)
            if snapshot is None:
                return status
            damaged_samples = session.samples.list_by_pks(snapshot.damaged_pks)
        if damaged_samples:
            notice = (
                f"{len(damaged_samples)} stored samples are damaged and cannot be matched. "
                "Delete those in damaged_samples, and enroll their photos again."
            )
            status = replace(status, notice=status.notice or notice)
        embedder_notice = self._profiles.get_embedder_notice(snapshot.profile)
        matcher, target_fpir = snapshot.matcher, collection.target_fpir
        calibration, priors = matcher.calibration, snapshot.profile.priors
        return replace(
            status,
            notice=" ".join(filter(None, [status.notice, embedder_notice])) or None,
            damaged_sample_ids=[sample.id for sample in damaged_samples],
            threshold=matcher.get_threshold(target_fpir),
            expected_fpir=matcher.get_expected_fpir(target_fpir),
            expected_fnir=matcher.get_expected_fnir(target_fpir),
            rerank_weight=calibration.weights.rerank,
            validation_sample_count=len(calibration.mated_scores),
            gom_weight=get_gom_weight(calibration, priors),
            summary=describe_calibration(calibration, priors, collection.method),
        )

    def request_retrain(self, reference: CollectionReference, method: str | None) -> Job:
        """Queue a job, or return an equivalent queued one, which bounds the queue."""
        with self._storage.edit_collection(reference) as (session, collection):
            session.audit.add("retrain.requested", reference.actor, collection.pk)
            last_job = session.jobs.find_last_unfinished(collection.pk)
            if last_job and last_job.state == "queued" and method in (None, last_job.method):
                return last_job
            return session.jobs.add(collection.pk, method or (last_job or collection).method)

    def find_last_job(self, reference: CollectionReference) -> Job | None:
        with self._storage.read() as session:
            return session.jobs.find_last(session.collections.get(reference).pk)

    def get_job(self, principal: Principal, job_id: str) -> Job:
        with self._storage.read() as session:
            job = session.jobs.find_by_id(job_id)
            collection = job and session.collections.find_by_pk(job.collection_pk)
        if not job or not collection:
            raise ServiceError("job_not_found", "No job has this id.")
        principal.authorize_collection(collection.name, "admin")
        return job

    def count_all_pending(self) -> float:
        """Return NaN while the database is unavailable, so that the other metrics are served."""
        try:
            with self._storage.read() as session:
                return sum(_count_pending(session, c) for c in session.collections.list_all())
        except StorageError:
            return float("nan")

    def _find_embedder_name(self, session: Session, collection: Collection) -> str | None:
        if profile := self._profiles.find_serving_profile(collection):
            return profile.embedder_name
        spec = session.embedders.find_spec(collection.fingerprint)
        return spec.name if spec else None


def _count_pending(session: Session, collection: Collection) -> int:
    unlearned_count = collection.version.sequence - collection.learned_sequence
    return unlearned_count + session.erasures.count(collection.pk)
