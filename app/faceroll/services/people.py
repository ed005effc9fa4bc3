"""Listing, updating, merging and deleting enrolled people."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from faceroll.domain import (
    Actor,
    Collection,
    CollectionReference,
    Consent,
    Page,
    Person,
    PersonListItem,
    Sample,
)
from faceroll.errors import ServiceError
from faceroll.names import normalize_name
from faceroll.runtime.gallery_cache import GalleryCache
from faceroll.services.coordinates import add_coordinates
from faceroll.services.identity import PersonReference, save_person, upsert_person
from faceroll.services.metadata import (
    MergeSide,
    apply_merge_patch,
    merge_metadata,
    validate_metadata,
)
from faceroll.services.pagination import build_page, decode_cursor
from faceroll.settings import Settings
from faceroll.storage.session import Session, Storage


@dataclass(frozen=True)
class PersonWithSamples:
    person: Person
    samples: list[Sample]


class PersonService:
    """The `*_by_name` methods serve the compatibility APIs, which have no person ids."""

    def __init__(self, storage: Storage, galleries: GalleryCache, settings: Settings) -> None:
        self._storage = storage
        self._galleries = galleries
        self._settings = settings

    def list_people(
        self,
        reference: CollectionReference,
        search: str,
        external_id: str | None,
        limit: int,
        cursor: str | None,
    ) -> Page[PersonListItem]:
        with self._storage.read() as session:
            collection_pk, after_key = session.collections.get(reference).pk, decode_cursor(cursor)
            items = session.people.list_page(
                collection_pk, search, external_id, after_key, limit + 1
            )
            total = session.people.count(collection_pk, search, external_id)
        return build_page(items, limit, total, lambda item: item.person.sort_key)

    def list_names(self, reference: CollectionReference) -> list[str]:
        with self._storage.read() as session:
            return session.people.list_names(session.collections.get(reference).pk)

    def get_person(self, reference: CollectionReference, person_id: str) -> PersonWithSamples:
        with self._storage.read() as session:
            person = session.people.get_by_id(session.collections.get(reference).pk, person_id)
        return self._load_samples(person)

    def create_person(self, reference: CollectionReference, name: str) -> Person:
        person = PersonReference(name=normalize_name(name), must_be_new=True)
        with self._storage.edit_collection(reference) as (session, collection):
            return upsert_person(session, collection, person, reference.actor)[0]

    def update_person(
        self,
        reference: CollectionReference,
        person_id: str,
        changes: Mapping[str, Any],
        *,
        is_merge_patch: bool = False,
    ) -> PersonWithSamples:
        """Apply `changes`, whose keys are fields of PersonAttributes and whose values are plain."""
        changes = dict(changes)
        if "name" in changes:
            changes["name"] = normalize_name(changes["name"])
        self._validate_metadata(changes.get("metadata"))
        with self._storage.edit_collection(reference) as (session, collection):
            person = session.people.get_by_id(collection.pk, person_id)
            if is_merge_patch and "metadata" in changes:
                changes["metadata"] = apply_merge_patch(person.metadata, changes["metadata"])
                self._validate_metadata(changes["metadata"])
            if (fields := changes.get("consent")) is not None:
                changes["consent"] = _build_consent(
                    person.consent if is_merge_patch else None, fields
                )
            person = save_person(
                session, collection, person, replace(person, **changes), reference.actor
            )
        return self._load_samples(person)

    def rename_by_name(self, reference: CollectionReference, name: str, new_name: str) -> bool:
        """Rename, or merge if `new_name` exists. Return whether anything changed."""
        name, new_name = normalize_name(name), normalize_name(new_name)
        with self._storage.edit_collection(reference) as (session, collection):
            person = session.people.get_by_name(collection.pk, name)
            target = session.people.find_by_name(collection.pk, new_name)
            if target and target.pk != person.pk:
                self._merge_people(session, collection, person, target, None, reference.actor)
            else:
                save_person(
                    session, collection, person, replace(person, name=new_name), reference.actor
                )
            return new_name != person.name

    def merge_people(
        self,
        reference: CollectionReference,
        source_id: str,
        target_id: str,
        preferred: MergeSide | None,
    ) -> PersonWithSamples:
        with self._storage.edit_collection(reference) as (session, collection):
            source = session.people.get_by_id(collection.pk, source_id)
            target = session.people.get_by_id(collection.pk, target_id)
            if source.pk == target.pk:
                raise ServiceError("invalid_request", "into must be the id of another person.")
            person = self._merge_people(
                session, collection, source, target, preferred, reference.actor
            )
        return self._load_samples(person)

    def delete_person(self, reference: CollectionReference, person_id: str) -> None:
        with self._storage.edit_collection(reference) as (session, collection):
            person = session.people.get_by_id(collection.pk, person_id)
            session.erase_people([person], "person.deleted", reference.actor)

    def delete_people(
        self,
        reference: CollectionReference,
        ids: Sequence[str],
        *,
        are_external: bool,
        is_dry_run: bool,
    ) -> list[Person]:
        """Delete all of these people, or none if an id is unknown."""
        with self._storage.edit_collection(reference) as (session, collection):
            find = session.people.find_by_external_id if are_external else session.people.find_by_id
            found = {id_: find(collection.pk, id_) for id_ in ids}
            if missing_ids := [id_ for id_, person in found.items() if person is None]:
                detail = (
                    f"{len(missing_ids)} of the ids are unknown; see missing. Nobody was deleted."
                )
                missing_ids = [id_.encode(errors="replace").decode() for id_ in missing_ids]
                raise ServiceError("person_not_found", detail, missing=missing_ids)
            people = list(filter(None, found.values()))
            if not is_dry_run:
                session.erase_people(people, "person.deleted", reference.actor)
            return people

    def delete_by_name(self, reference: CollectionReference, name: str) -> PersonWithSamples | None:
        """Return what was deleted, or None if the name is not enrolled."""
        name = normalize_name(name)
        with self._storage.edit_collection(reference) as (session, collection):
            if not (person := session.people.find_by_name(collection.pk, name)):
                return None
            samples = session.erase_people([person], "person.deleted", reference.actor)
            return PersonWithSamples(person, samples)

    def delete_all_people(self, reference: CollectionReference) -> int:
        """Return the number of people deleted."""
        with self._storage.edit_collection(reference) as (session, collection):
            people = session.people.list_all(collection.pk)
            session.erase_people(people, "person.deleted", reference.actor)
            return len(people)

    def _merge_people(
        self,
        session: Session,
        collection: Collection,
        source: Person,
        target: Person,
        preferred: MergeSide | None,
        actor: Actor,
    ) -> Person:
        """Move the samples and attributes to `target`, and erase `source`."""
        merged = _merge_attributes(source, target, preferred)
        self._validate_metadata(merged.metadata)
        session.changes.append(collection.pk, session.samples.move_all(source.pk, target.pk))
        session.events.move_all(source.pk, target.pk)
        session.feedback.move_rejections(source.pk, target.pk)
        session.erase_people([source], "person.merged", actor, target_id=target.id)
        if collection.settings.person_retention_days:
            session.people.mark_active([target.pk])
        return save_person(session, collection, target, merged, actor)

    def _load_samples(self, person: Person) -> PersonWithSamples:
        """Call it outside a transaction, so that no uncommitted change reaches the cache."""
        with self._storage.read() as session:
            collection = session.collections.get(CollectionReference.from_pk(person.collection_pk))
            samples = session.samples.list_by_person(person.pk)
            samples = add_coordinates(session, self._galleries, collection, samples)
        return PersonWithSamples(person, samples)

    def _validate_metadata(self, metadata: Any) -> None:
        validate_metadata(metadata, self._settings.max_metadata_kilobytes)


def _build_consent(base: Consent | None, fields: dict[str, Any]) -> Consent:
    fields = (asdict(base) if base else {}) | fields
    if fields.get("given_at") is None:
        raise ServiceError("invalid_request", "consent must have given_at.")
    return Consent(**fields)


def _merge_attributes(source: Person, target: Person, preferred: MergeSide | None) -> Person:
    """An expiry on one side only is a conflict: either choice erases or keeps someone's data."""
    conflicts = {
        "external_id": source.external_id and target.external_id,
        "expires_at": source.expires_at != target.expires_at,
    }
    if preferred is None and (fields := [field for field, differs in conflicts.items() if differs]):
        detail = f"The two people differ in {' and '.join(fields)}. Set prefer to source or target."
        raise ServiceError("metadata_conflict", detail, keys=[], fields=fields)
    first, second = (source, target) if preferred == "source" else (target, source)
    return replace(
        target,
        metadata=merge_metadata(source.metadata, target.metadata, preferred),
        external_id=first.external_id or second.external_id,
        consent=first.consent or second.consent,
        expires_at=first.expires_at,
    )
