"""Adds a source's live and attack examples, and lists and erases calibrations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from anyio import to_thread

from faceroll.domain import Collection, CollectionReference, Page
from faceroll.errors import ServiceError
from faceroll.runtime.liveness import LivenessManager
from faceroll.runtime.liveness_calibrations import CalibratedSource
from faceroll.runtime.profiles import ProfileManager
from faceroll.runtime.worker_pool import WorkerPool
from faceroll.services.face_selection import ImageLoader
from faceroll.services.pagination import paginate_list
from faceroll.storage.session import Storage
from faceroll_core.liveness.checker import LivenessChecker
from faceroll_core.liveness.example_extraction import extract_example
from faceroll_core.liveness.examples import LivenessExample
from faceroll_core.model_registry import Profile

MAX_SOURCES_PER_COLLECTION = 100

ExampleKind = Literal["live", "attack"]
SkipReason = Literal["no_face", "poor_quality", "unreadable_image", "too_large", "duplicate"]


@dataclass(frozen=True)
class SkippedPhoto:
    kind: ExampleKind
    index: int  # among the request's photos of this kind
    reason: SkipReason


class LivenessCalibrationService:
    def __init__(
        self,
        storage: Storage,
        profiles: ProfileManager,
        liveness: LivenessManager,
        workers: WorkerPool,
        images: ImageLoader,
    ) -> None:
        self._storage = storage
        self._profiles = profiles
        self._liveness = liveness
        self._workers = workers
        self._images = images

    async def add_examples(
        self,
        reference: CollectionReference,
        source: str,
        photos: Mapping[ExampleKind, Sequence[bytes]],
    ) -> tuple[CalibratedSource, list[SkippedPhoto]]:
        """Add the largest face of each photo, and refit the source from all of its examples."""
        collection, checker = await to_thread.run_sync(self._prepare_request, reference)
        profile = self._profiles.get_serving_profile(collection)
        outcomes: dict[tuple[ExampleKind, int], LivenessExample | SkipReason] = {}
        for kind, contents in photos.items():
            for index, content in enumerate(contents):
                outcomes[kind, index] = await self._workers.run_low_priority(
                    partial(self._extract_example, profile, checker, kind, content)
                )
        skipped = await to_thread.run_sync(self._store_examples, reference, source, outcomes)
        find_source = self._liveness.calibrations.find_source
        if calibrated := await to_thread.run_sync(find_source, collection.pk, source):
            return calibrated, skipped
        raise ServiceError(
            "no_face",
            "No photo has a face that is large, sharp and whole enough to judge; see skipped.",
            skipped=[vars(photo) for photo in skipped],
        )

    def list_sources(
        self, reference: CollectionReference, limit: int, cursor: str | None
    ) -> Page[CalibratedSource]:
        with self._storage.read() as session:
            collection = session.collections.get(reference)
            page = paginate_list(session.liveness.list_sources(collection.pk), limit, cursor, str)
        find_source = partial(self._liveness.calibrations.find_source, collection.pk)
        return Page(list(filter(None, map(find_source, page.items))), page.total, page.next)

    def delete_source(self, reference: CollectionReference, source: str) -> None:
        with self._storage.edit_collection(reference) as (session, collection):
            if not session.liveness.get_version(collection.pk, source).example_count:
                detail = "No source with this name has liveness examples in this collection."
                raise ServiceError("calibration_not_found", detail)
            session.liveness.delete_source(collection.pk, source)
            session.erasures.add(collection.pk)
            session.audit.add("liveness.deleted", reference.actor, collection.pk)

    def _prepare_request(
        self, reference: CollectionReference
    ) -> tuple[Collection, LivenessChecker]:
        with self._storage.read() as session:
            collection = session.collections.get(reference)
        if notice := self._liveness.notice:
            raise ServiceError("models_missing", notice)
        checker = self._liveness.get_checker(collection.pk, None, "require_live")
        assert checker
        return collection, checker

    def _extract_example(
        self, profile: Profile, checker: LivenessChecker, kind: ExampleKind, content: bytes
    ) -> LivenessExample | SkipReason:
        pipeline = self._profiles.get_pipeline(profile)
        try:
            with self._images.open_and_detect(pipeline, content, None) as (image, faces):
                if not faces:
                    return "no_face"
                example = extract_example(
                    pipeline, checker, image, faces[0], is_live=kind == "live"
                )
                return example or "poor_quality"
        except ServiceError as error:
            if error.code == "unreadable_image" or error.code == "too_large":
                return error.code
            raise

    def _store_examples(
        self,
        reference: CollectionReference,
        source: str,
        outcomes: Mapping[tuple[ExampleKind, int], LivenessExample | SkipReason],
    ) -> list[SkippedPhoto]:
        with self._storage.edit_collection(reference) as (session, collection):
            stored = session.liveness.list_examples(collection.pk, source)
            source_count = len(session.liveness.list_sources(collection.pk))
            if not stored and source_count >= MAX_SOURCES_PER_COLLECTION:
                detail = f"A collection may have {MAX_SOURCES_PER_COLLECTION} calibrated sources."
                raise ServiceError("too_large", detail)
            known_features = {item.example.features.tobytes() for item in stored}
            examples, skipped = [], []
            for (kind, index), outcome in outcomes.items():
                if isinstance(outcome, str):
                    skipped.append(SkippedPhoto(kind, index, outcome))
                elif outcome.features.tobytes() in known_features:
                    skipped.append(SkippedPhoto(kind, index, "duplicate"))
                else:
                    known_features.add(outcome.features.tobytes())
                    examples.append(outcome)
            if examples:
                session.liveness.add_examples(collection.pk, source, examples)
                session.audit.add("liveness.calibrated", reference.actor, collection.pk)
                version = session.liveness.get_version(collection.pk, source)
                if version.example_count < len(stored) + len(examples):  # the oldest were deleted
                    session.erasures.add(collection.pk)
            return skipped
