"""Which person a request means, and the rules that keep names and external ids unambiguous."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from faceroll.domain import Actor, Collection, Consent, Origin, Person, PersonAttributes
from faceroll.errors import ServiceError
from faceroll.names import build_match_key, casefold_name
from faceroll.storage.repositories.people import make_person_not_found_error, select_by_spelling
from faceroll.storage.session import Session


@dataclass(frozen=True, kw_only=True)
class PersonReference:
    """The person to enroll, who may be new, and the attributes to set. None leaves one as it is."""

    name: str | None = None
    id: str | None = None
    external_id: str | None = None
    metadata: Any = None
    consent: Consent | None = None
    expires_at: datetime | None = None
    muted: bool = False  # applies to a new person
    must_be_new: bool = False
    is_from_archive: bool = False  # which may be older than the database, so it replaces nothing
    restores_erased: bool = False
    origin: Origin | None = None


def upsert_person(
    session: Session, collection: Collection, reference: PersonReference, actor: Actor
) -> tuple[Person, bool]:
    """Return the person, and whether they were created."""
    person = _find_person(session, collection.pk, reference)
    if reference.origin and not (person and reference.origin.id in (person.id, person.origin_id)):
        reference = _check_not_erased(session, collection.pk, reference)
    if person is None:
        return _create_person(session, collection, reference, actor), True
    if reference.must_be_new:
        raise make_conflict_error(person, is_external_id=reference.external_id is not None)
    changes = {
        field: value
        for field in ("external_id", "metadata", "consent", "expires_at")
        if (value := getattr(reference, field)) is not None
        and not (
            reference.is_from_archive
            and (getattr(person, field) is not None or field == "expires_at")
        )
    }
    return save_person(session, collection, person, replace(person, **changes), actor), False


def save_person(
    session: Session, collection: Collection, person: Person, updated: Person, actor: Actor
) -> Person:
    """Validate, store and audit the change from `person` to `updated`, if there is any."""
    if repr(updated) == repr(person):  # equality would take true for 1 in the metadata
        return person
    _check_identity_is_free(session, collection.pk, updated, person)
    if person.consent:
        _check_consent(collection, updated)
    session.audit.add("person.updated", actor, collection.pk, [person.id])
    return session.people.save(updated)


def make_conflict_error(person: Person, *, is_external_id: bool = False) -> ServiceError:
    if is_external_id:
        detail = "Another person in this collection already has this external_id."
        return ServiceError("external_id_taken", detail, person=person.to_problem_member())
    detail = (
        "Another person in this collection already has this name. "
        "Two people can share a name only if both have an external_id."
    )
    return ServiceError("name_taken", detail, person=person.to_problem_member())


def _find_person(session: Session, collection_pk: int, reference: PersonReference) -> Person | None:
    name, external_id, people = reference.name, reference.external_id, session.people
    if reference.id is not None:
        identified_person = people.get_by_id(collection_pk, reference.id)
        if external_id and identified_person.external_id not in (None, external_id):
            raise ServiceError(
                "invalid_request", "The person with person_id has another external_id."
            )
        return identified_person
    # The id finds a person who was renamed since the export.
    if reference.origin and (person := people.find_by_id(collection_pk, reference.origin.id)):
        return person
    if external_id is not None:
        person = people.find_by_external_id(collection_pk, external_id)
        if person is None and name is None:
            raise make_person_not_found_error("external_id")
        # A mistyped id must not put a face under another person's name.
        if person and name and build_match_key(name) != build_match_key(person.name):
            raise make_conflict_error(person, is_external_id=True)
        return person
    namesakes = people.list_by_name(collection_pk, name or "")
    if reference.origin:  # an archive may hold two people whose names look the same
        namesakes = [p for p in namesakes if casefold_name(p.name) == casefold_name(name or "")]
    return select_by_spelling(namesakes, name or "")


def _create_person(
    session: Session, collection: Collection, reference: PersonReference, actor: Actor
) -> Person:
    attributes = PersonAttributes(
        name=reference.name or "",
        external_id=reference.external_id,
        metadata=reference.metadata,
        consent=reference.consent,
        expires_at=reference.expires_at,
        muted=reference.muted,
    )
    if attributes.external_id is not None:
        _check_identity_is_free(
            session, collection.pk, attributes, None, reference.origin is not None
        )
    _check_consent(collection, attributes)
    person = session.people.add(collection.pk, attributes, reference.origin)
    session.audit.add("person.created", actor, collection.pk, [person.id])
    if collection.settings.person_retention_days:
        session.people.mark_active([person.pk])
    return person


def _check_identity_is_free(
    session: Session,
    collection_pk: int,
    attributes: PersonAttributes,
    person: Person | None,
    is_stored_apart: bool = False,
) -> None:
    """`person` is the one whose attributes change, or None for a new one."""
    name, external_id, own_pk = attributes.name, attributes.external_id, person and person.pk
    owner = external_id and session.people.find_by_external_id(collection_pk, external_id)
    if owner and owner.pk != own_pk:
        raise make_conflict_error(owner, is_external_id=True)
    # People whose names already look the same stay apart, as long as the spellings differ.
    is_stored_apart |= bool(person and build_match_key(person.name) == build_match_key(name))
    for other in session.people.list_by_name(collection_pk, name):
        is_distinct = (external_id and other.external_id) or (
            is_stored_apart and casefold_name(other.name) != casefold_name(name)
        )
        if other.pk != own_pk and not is_distinct:
            raise make_conflict_error(other)


def _check_consent(collection: Collection, attributes: PersonAttributes) -> None:
    if collection.settings.require_consent and attributes.consent is None:
        detail = (
            "This collection requires consent for each person. If it was withdrawn, delete them."
        )
        raise ServiceError("consent_required", detail)


def _check_not_erased(
    session: Session, collection_pk: int, reference: PersonReference
) -> PersonReference:
    has_expired = PersonAttributes(name="", expires_at=reference.expires_at).has_expired
    if reference.restores_erased:
        return replace(reference, expires_at=None) if has_expired else reference
    if has_expired or (
        reference.origin and session.people.has_tombstone(collection_pk, reference.origin.id)
    ):
        raise ServiceError(
            "person_erased",
            "This person was erased, merged or has expired since the export. "
            "Set restore_erased to bring them back.",
        )
    return reference
