"""Enrollment: features are extracted outside any transaction, then stored atomically."""

import asyncio
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from anyio import to_thread

from faceroll.domain import (
    Actor,
    Collection,
    CollectionReference,
    FaceSample,
    Person,
    Sample,
)
from faceroll.errors import ServiceError
from faceroll.names import normalize_name
from faceroll.runtime.gallery_cache import GalleryCache, GallerySnapshot
from faceroll.runtime.profiles import ProfileManager
from faceroll.runtime.worker_pool import WorkerPool
from faceroll.services.face_selection import FaceChoice, ImageLoader, select_face
from faceroll.services.identity import PersonReference, upsert_person
from faceroll.services.metadata import validate_metadata
from faceroll.services.recognition import Candidate
from faceroll.settings import Settings
from faceroll.storage.session import Session, Storage
from faceroll_core.imaging.decoding import UnreadableImageError
from faceroll_core.matching.probes import Probes

# Two boxes in one image file that overlap more than this are the same face.
SAME_FACE_OVERLAP = 0.5


@dataclass(frozen=True)
class EnrolledSample:
    sample: Sample
    is_duplicate: bool
    duplicate_identity: Candidate | None = None  # another person whom the face matches
    is_outlier: bool = False  # it resembles none of this person's other samples


@dataclass(frozen=True)
class EnrollmentResult:
    person: Person
    is_new_person: bool
    samples: list[EnrolledSample]
    faceless_indexes: Sequence[int] = ()


class SampleImport(NamedTuple):
    person: PersonReference
    faces: Sequence[FaceSample]


# Runs in an enrollment's transaction, after the samples are written. An exception rolls it back.
TransactionHook = Callable[[Session, Collection, EnrollmentResult], None]


@dataclass(frozen=True)
class _PreparedEnrollment:
    snapshot: GallerySnapshot
    faces: Sequence[FaceSample]
    templates: Probes
    coordinates: Sequence[list[float] | None]
    faceless_indexes: Sequence[int] = ()


class EnrollmentService:
    def __init__(
        self,
        storage: Storage,
        galleries: GalleryCache,
        profiles: ProfileManager,
        workers: WorkerPool,
        images: ImageLoader,
        settings: Settings,
    ) -> None:
        self._storage = storage
        self._galleries = galleries
        self._profiles = profiles
        self._workers = workers
        self._images = images
        self._settings = settings

    async def enroll_images(
        self,
        collection: CollectionReference,
        person: PersonReference,
        images: Sequence[bytes],
        choice: FaceChoice = None,
        *,
        skip_faceless: bool = False,
        source_names: Sequence[str | None] = (),
    ) -> EnrollmentResult:
        """Store one face from each image, or nothing. `skip_faceless` needs one usable image."""
        person = self._validate_person(person)

        def prepare() -> _PreparedEnrollment:
            snapshot = self._load_snapshot(collection)
            faces, faceless_indexes = [], []
            for index, data in enumerate(images):
                source_name = source_names[index] if source_names else None
                try:
                    face = self._extract_face(snapshot, data, choice)
                    faces.append(replace(face, source_name=source_name))
                except ServiceError as error:
                    faceless_indexes.append(index)
                    may_skip = skip_faceless and error.code == "no_face"
                    if not may_skip or len(faceless_indexes) == len(images):
                        raise _add_image_index(error, index, len(images)) from None
            return replace(self._embed_faces(snapshot, faces), faceless_indexes=faceless_indexes)

        prepared = await self._workers.run_low_priority(prepare)
        # The commit waits for the disk and uses no core, so it does not occupy a worker.
        return await to_thread.run_sync(self._store, prepared, person, collection.actor, True)

    async def import_samples(
        self,
        collection: CollectionReference,
        person: PersonReference,
        faces: Sequence[FaceSample],
        before_commit: TransactionHook | None = None,
    ) -> EnrollmentResult:
        """Store chips that a server exported, or that events hold."""
        person = self._validate_person(person)
        prepared = await self._prepare_import(collection, faces)
        return await to_thread.run_sync(
            self._store, prepared, person, collection.actor, False, before_commit
        )

    async def import_batch(
        self, collection: CollectionReference, imports: Sequence[SampleImport]
    ) -> list[EnrollmentResult]:
        """Embed `imports` concurrently, and commit each in order until one fails.

        Return the results of those committed. Only the first import's error is raised.
        """
        slots = asyncio.Semaphore(self._settings.workers)

        async def prepare_import(faces: Sequence[FaceSample]) -> _PreparedEnrollment:
            async with slots:  # keeps a batch from filling the worker pool's queue
                return await self._prepare_import(collection, faces)

        tasks = [asyncio.create_task(prepare_import(item.faces)) for item in imports]
        results: list[EnrollmentResult] = []
        try:
            for item, task in zip(imports, tasks, strict=True):
                person = self._validate_person(item.person)
                results.append(
                    await to_thread.run_sync(
                        self._store, await task, person, collection.actor, False
                    )
                )
        except ServiceError:
            if not results:
                raise
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        return results

    async def _prepare_import(
        self, collection: CollectionReference, faces: Sequence[FaceSample]
    ) -> _PreparedEnrollment:
        try:
            return await self._workers.run_low_priority(
                lambda: self._embed_faces(self._load_snapshot(collection), faces)
            )
        except UnreadableImageError as error:
            raise ServiceError("unreadable_image", f"Cannot import: {error}.") from None

    def _validate_person(self, person: PersonReference) -> PersonReference:
        validate_metadata(person.metadata, self._settings.max_metadata_kilobytes)
        if person.name is None:
            return person
        name = normalize_name(person.name, may_be_invisible=person.origin is not None)
        return replace(person, name=name)

    def _load_snapshot(self, reference: CollectionReference) -> GallerySnapshot:
        with self._storage.read() as session:
            return self._galleries.get_snapshot(session, session.collections.get(reference))

    def _extract_face(
        self, snapshot: GallerySnapshot, data: bytes, choice: FaceChoice
    ) -> FaceSample:
        pipeline = self._profiles.get_pipeline(snapshot.profile)
        with self._images.open_and_detect(pipeline, data, choice) as (image, faces):
            face = select_face(image, faces, choice)
            chip, quality = pipeline.encode_face(image, face)
        return FaceSample(hashlib.sha256(data).hexdigest(), face.box, quality, chip)

    def _embed_faces(
        self, snapshot: GallerySnapshot, faces: Sequence[FaceSample]
    ) -> _PreparedEnrollment:
        pipeline = self._profiles.get_pipeline(snapshot.profile)
        embeddings, chips = pipeline.extract_templates([face.chip for face in faces])
        templates = Probes(embeddings, np.array([face.quality.penalty for face in faces]), chips)
        coordinates = snapshot.compute_manifold_coordinates(embeddings)
        return _PreparedEnrollment(snapshot, faces, templates, coordinates)

    def _store(
        self,
        prepared: _PreparedEnrollment,
        person: PersonReference,
        actor: Actor,
        computes_warnings: bool,
        before_commit: TransactionHook | None = None,
    ) -> EnrollmentResult:
        reference = CollectionReference.from_pk(prepared.snapshot.collection_pk)
        while True:
            with self._storage.edit_collection(reference) as (session, collection):
                if collection.fingerprint == prepared.snapshot.fingerprint:
                    # Under the lock, so that the warnings account for concurrent enrollments.
                    if computes_warnings:
                        snapshot = self._galleries.get_snapshot(session, collection)
                        prepared = replace(prepared, snapshot=snapshot)
                    result = _write_enrollment(session, collection, prepared, person, actor)
                    if before_commit:
                        before_commit(session, collection, result)
                    break
            # The collection switched extractor after the templates were computed.
            reembedded = self._embed_faces(self._load_snapshot(reference), prepared.faces)
            prepared = replace(reembedded, faceless_indexes=prepared.faceless_indexes)
        if computes_warnings:
            return self._add_warnings(result, prepared, collection.target_fpir)
        return result

    def _add_warnings(
        self, result: EnrollmentResult, prepared: _PreparedEnrollment, target_fpir: float
    ) -> EnrollmentResult:
        """Compare the new templates with the gallery as it was before them."""
        matcher, templates = prepared.snapshot.matcher, prepared.templates
        matches = matcher.find_duplicate_identities(templates, result.person.pk, target_fpir)
        outliers = matcher.find_outliers(templates, result.person.pk)
        people: dict[int, Person] = {}
        if person_pks := {match[0] for match in matches if match}:
            with self._storage.read() as session:
                people = session.people.find_by_pks(person_pks)
        samples = []
        for enrolled, match, is_outlier in zip(result.samples, matches, outliers, strict=True):
            other = Candidate(people[match[0]], match[1]) if match and match[0] in people else None
            samples.append(replace(enrolled, duplicate_identity=other, is_outlier=is_outlier))
        return replace(result, samples=samples)


def _write_enrollment(
    session: Session,
    collection: Collection,
    prepared: _PreparedEnrollment,
    reference: PersonReference,
    actor: Actor,
) -> EnrollmentResult:
    snapshot = prepared.snapshot
    person, is_new_person = upsert_person(session, collection, reference, actor)
    enrolled_samples = []
    for index, face in enumerate(prepared.faces):
        sample = _find_same_face(session, snapshot.collection_pk, face)
        if sample and sample.person.pk != person.pk and face.event_source and not face.origin:
            session.erase_samples(collection.pk, [sample], actor)  # its event gets another name
            sample = None
        if sample and sample.person.pk != person.pk:
            raise _add_image_index(_make_already_enrolled_error(sample), index, len(prepared.faces))
        is_duplicate = sample is not None
        if sample is None:
            sample = session.samples.add(person, face)
            template = prepared.templates.embeddings[index]
            session.embeddings.add(sample.pk, snapshot.fingerprint, template)
            if face.event_source:
                session.feedback.add_source(collection.pk, sample.pk, face.event_source)
        sample = replace(sample, manifold=prepared.coordinates[index])
        enrolled_samples.append(EnrolledSample(sample, is_duplicate))
    new_pks = [enrolled.sample.pk for enrolled in enrolled_samples if not enrolled.is_duplicate]
    session.changes.append(snapshot.collection_pk, new_pks)
    session.audit.add("sample.added", actor, collection.pk, [person.id] * len(new_pks))
    if collection.settings.person_retention_days:
        session.people.mark_active([person.pk])
    return EnrollmentResult(person, is_new_person, enrolled_samples, prepared.faceless_indexes)


def _find_same_face(session: Session, collection_pk: int, face: FaceSample) -> Sample | None:
    samples = session.samples.list_by_source(collection_pk, face.source_hash)
    if face.event_source:  # an event has one face, whose box changes with its best frame
        return next(iter(samples), None)
    return next((s for s in samples if s.box.get_overlap(face.box) > SAME_FACE_OVERLAP), None)


def _make_already_enrolled_error(sample: Sample) -> ServiceError:
    return ServiceError(
        "already_enrolled",
        "This face of this photo is enrolled under another name. Move or delete that sample.",
        sample_id=sample.id,
        person=sample.person.to_problem_member(),
    )


def _add_image_index(error: ServiceError, index: int, image_count: int) -> ServiceError:
    detail = error.detail
    if image_count > 1:
        detail = f"Photo {index + 1} of {image_count}: {detail} Nothing was stored."
    return error.add_context(detail, photo=index)
