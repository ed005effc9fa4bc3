"""Exports of a collection or of one person. Each is read in the transaction that audits it."""

from collections.abc import Sequence
from dataclasses import dataclass

from faceroll.domain import (
    AuditEntry,
    Collection,
    CollectionReference,
    Event,
    EventFace,
    EventFilter,
    ExportedSample,
    Page,
    Person,
    Sample,
    Template,
)
from faceroll.services.pagination import build_page, decode_integer_cursor
from faceroll.storage.repositories.liveness import StoredExample, select_examples_of_person
from faceroll.storage.session import Session, Storage


@dataclass(frozen=True)
class PersonExport:
    collection: Collection
    person: Person
    samples: list[ExportedSample]
    templates: list[Template]
    audit_entries: list[AuditEntry]
    events: list[Event]
    event_faces: dict[int, EventFace]  # by event pk
    liveness_examples: list[StoredExample]


class ExportService:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def export_samples(
        self, reference: CollectionReference, limit: int, cursor: str | None
    ) -> Page[ExportedSample]:
        after_pk = decode_integer_cursor(cursor)
        with self._storage.read() as session:  # linear in the collection, so not under its lock
            total = session.samples.count(session.collections.get(reference).pk)
        with self._storage.edit_collection(reference) as (session, collection):
            session.audit.add("collection.exported", reference.actor, collection.pk)
            samples = session.samples.list_after(collection.pk, after_pk, limit + 1)
            page = build_page(samples, limit, total, lambda sample: sample.pk)
            return Page(_add_chips(session, page.items), page.total, page.next)

    def export_person(self, reference: CollectionReference, person_id: str) -> PersonExport:
        with self._storage.edit_collection(reference) as (session, collection):
            person = session.people.get_by_id(collection.pk, person_id)
            session.audit.add("person.exported", reference.actor, collection.pk, [person.id])
            events = session.events.list_page(collection.pk, EventFilter(person.pk))
            templates = session.embeddings.list_by_person(person.pk)
            return PersonExport(
                collection,
                person,
                _add_chips(session, session.samples.list_by_person(person.pk)),
                templates,
                session.audit.list_page(collection_pk=collection.pk, person_id=person.id)[0],
                events,
                session.events.find_faces(event.pk for event in events),
                select_examples_of_person(session.liveness.list_examples(collection.pk), templates),
            )


def _add_chips(session: Session, samples: Sequence[Sample]) -> list[ExportedSample]:
    chips = session.samples.find_chips(sample.pk for sample in samples)
    sources = session.feedback.find_sources(chips)
    people = session.people.find_by_pks({sample.person.pk for sample in samples})
    return [
        ExportedSample(sample, people[sample.person.pk], chips[sample.pk], sources.get(sample.pk))
        for sample in samples
        if sample.pk in chips
    ]
