"""An operator's corrections: confirming an event's name, and rejecting it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from anyio import to_thread

from faceroll.domain import Collection, CollectionReference, Event, FaceSample, PersonSummary
from faceroll.errors import ServiceError
from faceroll.runtime.chips import try_decode_chip
from faceroll.runtime.profiles import ProfileManager
from faceroll.runtime.worker_pool import WorkerPool
from faceroll.services.enrollment import EnrollmentResult, EnrollmentService
from faceroll.services.identity import PersonReference
from faceroll.storage.repositories.feedback import Rejection, hash_event_id
from faceroll.storage.session import Session, Storage
from faceroll_core.arrays import FloatArray


class FeedbackService:
    def __init__(
        self,
        storage: Storage,
        profiles: ProfileManager,
        workers: WorkerPool,
        enrollment: EnrollmentService,
    ) -> None:
        self._storage = storage
        self._profiles = profiles
        self._workers = workers
        self._enrollment = enrollment

    async def confirm_event(
        self, reference: CollectionReference, event_id: str, person: PersonReference
    ) -> Event:
        """A `person` without a name, id or external_id stands for the event's own."""
        event = await to_thread.run_sync(self._get_event, reference, event_id)
        if person.name is None and person.id is None and person.external_id is None:
            if event.person is None:
                detail = "This event has no person. Send person, person_id or external_id."
                raise ServiceError("invalid_request", detail)
            person = replace(person, id=event.person.id)
        await self.confirm_events(reference, person, [event.pk], [event.pk])
        return await to_thread.run_sync(self._get_event, reference, event_id)

    async def confirm_events(
        self,
        reference: CollectionReference,
        person: PersonReference,
        event_pks: Sequence[int],
        enrolled_event_pks: Sequence[int],
        check_event: Callable[[Event], None] | None = None,
    ) -> EnrollmentResult:
        """Name `event_pks`, and enroll the chips of `enrolled_event_pks`, in one transaction.

        `enrolled_event_pks` is a subset of `event_pks`, whose events must be in the collection.
        `check_event` gets each event in the transaction, and raises to roll it back.
        """
        faces = await to_thread.run_sync(self._load_faces, enrolled_event_pks)

        def name_events(session: Session, collection: Collection, result: EnrollmentResult) -> None:
            events = session.events.find_by_pks(event_pks)
            if not events or not events.keys() >= faces.keys():
                raise ServiceError("event_not_found", "The event was deleted during the request.")
            enrolled_samples = dict(zip(faces, result.samples, strict=True))
            for event in events.values():
                if event.is_spoof:
                    raise ServiceError(
                        "invalid_request", "This event is a spoof, which cannot be given a name."
                    )
                if check_event:
                    check_event(event)
                enrolled = enrolled_samples.get(event.pk)
                is_renamed = not event.person or event.person.pk != result.person.pk
                if is_renamed:
                    _set_person(session, event, result.person)
                    _revoke_rejection(session, event, result.person)
                if is_renamed or (enrolled and not enrolled.is_duplicate):
                    session.audit.add(
                        "event.confirmed",
                        reference.actor,
                        collection.pk,
                        [result.person.id],
                        event.id,
                    )

        return await self._enrollment.import_samples(
            reference, person, list(faces.values()), name_events
        )

    async def reject_event(self, reference: CollectionReference, event_id: str) -> Event:
        """An event without a person is returned unchanged."""
        while True:
            fingerprint, embedding = await self._workers.run_low_priority(
                lambda: self._embed_face(reference, event_id)
            )
            if event := await to_thread.run_sync(
                self._store_rejection, reference, event_id, fingerprint, embedding
            ):
                return event

    def _embed_face(
        self, reference: CollectionReference, event_id: str
    ) -> tuple[str, FloatArray | None]:
        """Return the extractor's fingerprint, and the normalized template if there is a chip."""
        with self._storage.read() as session:
            collection = session.collections.get(reference)
            event_pk = session.events.get_by_id(collection.pk, event_id).pk
            face = session.events.find_faces([event_pk]).get(event_pk)
        if face is None or try_decode_chip(face.chip) is None:
            return collection.fingerprint, None
        profile = self._profiles.get_serving_profile(collection)
        templates, _ = self._profiles.get_pipeline(profile).extract_templates([face.chip])
        return collection.fingerprint, profile.priors.normalize(templates)[0]

    def _store_rejection(
        self,
        reference: CollectionReference,
        event_id: str,
        fingerprint: str,
        embedding: FloatArray | None,
    ) -> Event | None:
        """Return None if the collection switched extractor since `embedding` was computed."""
        with self._storage.edit_collection(reference) as (session, collection):
            event = session.events.get_by_id(collection.pk, event_id)
            if event.person is None:
                return event
            if collection.fingerprint != fingerprint:
                return None
            event_hash = hash_event_id(event.id)
            samples = session.samples.list_by_source(collection.pk, event_hash)
            # A sample that was moved to another person since is theirs.
            samples = [sample for sample in samples if sample.person.pk == event.person.pk]
            session.erase_samples(collection.pk, samples, reference.actor)
            if embedding is not None:
                rejection = Rejection(event.person.pk, event_hash)
                session.feedback.add_rejection(collection.pk, rejection, fingerprint, embedding)
                session.changes.invalidate_snapshots(collection.pk)
            if not collection.settings.unknown_retention_days:
                session.events.delete_faces([event.pk])
            session.erasures.add(None)
            _set_person(session, event, None)
            session.audit.add(
                "event.rejected", reference.actor, collection.pk, [event.person.id], event.id
            )
            return session.events.get_by_id(collection.pk, event_id)

    def _get_event(self, reference: CollectionReference, event_id: str) -> Event:
        with self._storage.read() as session:
            return session.events.get_by_id(session.collections.get(reference).pk, event_id)

    def _load_faces(self, event_pks: Sequence[int]) -> dict[int, FaceSample]:
        with self._storage.read() as session:
            events = session.events.find_by_pks(event_pks)
            return {
                pk: FaceSample(
                    hash_event_id(events[pk].id),
                    face.box,
                    face.quality,
                    face.chip,
                    event_source=events[pk].source,
                )
                for pk, face in session.events.find_faces(events).items()
            }


def _set_person(session: Session, event: Event, person: PersonSummary | None) -> None:
    updated = replace(
        event, person=person, candidate_pk=None, decision="match" if person else "unknown"
    )
    session.events.save(updated)
    if updated.decision != event.decision:
        session.outbox.add(updated.notification_type, updated)


def _revoke_rejection(session: Session, event: Event, person: PersonSummary) -> None:
    if session.feedback.delete_rejection(person.pk, hash_event_id(event.id)):
        session.changes.invalidate_snapshots(event.collection_pk)
        session.erasures.add(None)
