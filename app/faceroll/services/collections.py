"""Collections: independent galleries."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from faceroll.domain import (
    ALL_COLLECTIONS,
    DEFAULT_COLLECTION_NAME,
    SERVER_ACTOR,
    Actor,
    Collection,
    CollectionReference,
    CollectionSettings,
    Page,
)
from faceroll.errors import ServiceError
from faceroll.names import casefold_name, normalize_name
from faceroll.runtime.profiles import ProfileManager
from faceroll.services.pagination import paginate_list
from faceroll.storage.session import Storage
from faceroll_core.matching.calibration import DEFAULT_FPIR


class CollectionService:
    def __init__(self, storage: Storage, profiles: ProfileManager) -> None:
        self._storage = storage
        self._profiles = profiles

    def ensure_default_collection(self) -> None:
        with self._storage.read() as session:
            if session.collections.find_by_name(DEFAULT_COLLECTION_NAME):
                return
        try:
            self.create_collection(DEFAULT_COLLECTION_NAME, {}, SERVER_ACTOR)
        except ServiceError as error:
            if error.code != "name_taken":  # another replica created it first
                raise

    def list_collections(
        self, scope: CollectionReference | None, limit: int, cursor: str | None
    ) -> Page[Collection]:
        with self._storage.read() as session:
            repository = session.collections
            collections = [repository.get(scope)] if scope else repository.list_all()
        return paginate_list(collections, limit, cursor, lambda item: item.folded_name)

    def get_collection(self, reference: CollectionReference) -> Collection:
        with self._storage.read() as session:
            return session.collections.get(reference)

    def create_collection(self, name: str, settings: Mapping[str, Any], actor: Actor) -> Collection:
        """`settings` has fields of CollectionSettings."""
        name = _normalize_collection_name(name)
        profile, fingerprint = self._profiles.get_initial_extractor()
        values = replace(CollectionSettings(DEFAULT_FPIR), **settings)
        with self._storage.write() as session:
            collection = session.collections.add(name, values, profile, fingerprint)
            session.audit.add("collection.created", actor, collection.pk)
            return collection

    def update_collection(
        self, reference: CollectionReference, name: str | None, changes: Mapping[str, Any]
    ) -> Collection:
        with self._storage.edit_collection(reference) as (session, collection):
            name = collection.name if name is None else _normalize_collection_name(name)
            if casefold_name(name) != collection.folded_name:
                _reject_default_collection(collection)
            settings = replace(collection.settings, **changes)
            has_retention = bool(settings.person_retention_days)
            if has_retention != bool(collection.settings.person_retention_days):
                # Matches were not recorded before, so everyone's period starts now.
                start_time = datetime.now(UTC) if has_retention else None
                session.people.reset_activity(collection.pk, start_time)
            session.audit.add("collection.updated", reference.actor, collection.pk)
            return session.collections.update_settings(collection.pk, name, settings)

    def delete_collection(self, reference: CollectionReference) -> None:
        with self._storage.edit_collection(reference) as (session, collection):
            _reject_default_collection(collection)
            person_ids = [person.id for person in session.people.list_all(collection.pk)]
            session.audit.add("person.deleted", reference.actor, collection.pk, person_ids)
            session.audit.add("collection.deleted", reference.actor, collection.pk)
            session.collections.delete(collection.pk)
            session.erasures.add(None)


def _normalize_collection_name(name: str) -> str:
    name = normalize_name(name)
    if "/" in name or name in (".", "..", ALL_COLLECTIONS):
        detail = "A collection name cannot be '.', '..' or '*', or have '/'."
        raise ServiceError("invalid_name", detail)
    return name


def _reject_default_collection(collection: Collection) -> None:
    if collection.folded_name == DEFAULT_COLLECTION_NAME:
        detail = "The default collection cannot be renamed or deleted. Delete its people instead."
        raise ServiceError("default_collection", detail)
