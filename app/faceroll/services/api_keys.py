"""Authentication and roles. Keys are looked up per request, so revocation is immediate."""

import hashlib
import hmac
import secrets
from dataclasses import dataclass, replace
from typing import get_args

from anyio import to_thread
from filelock import FileLock

from faceroll.data_directory import read_state_file, write_state_file
from faceroll.domain import (
    DEFAULT_COLLECTION_NAME,
    SERVER_ACTOR,
    Actor,
    ApiKey,
    CollectionReference,
    Page,
    Role,
)
from faceroll.errors import ServiceError
from faceroll.names import casefold_name, normalize_name
from faceroll.services.pagination import paginate_list
from faceroll.settings import Settings
from faceroll.storage.session import Storage
from faceroll_core.liveness.decision import LivenessMode

ROLES: tuple[Role, ...] = get_args(Role)
ADMIN_KEY_LABEL = "admin key"


@dataclass(frozen=True)
class Principal:
    role: Role
    actor: Actor
    scope: CollectionReference | None = None  # the only collection that it may use
    source: str | None = None
    liveness: LivenessMode = "off"  # the least strict setting that its requests get

    def resolve_source(self, requested_source: str | None) -> str | None:
        """Return the source that a request is recorded under, or None if it is not recorded."""
        if self.source and requested_source not in (None, self.source):
            raise ServiceError("forbidden", "This key is tied to another source.")
        return self.source or requested_source

    def has_role(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)

    def require_role(self, role: Role) -> None:
        if not self.has_role(role):
            detail = f"This operation requires the {role} role; this key has {self.role}."
            raise ServiceError("forbidden", detail)

    def require_unscoped_admin(self) -> None:
        self.require_role("admin")
        if self.scope is not None:
            detail = "This operation requires an admin key that is not tied to a collection."
            raise ServiceError("forbidden", detail)

    def authorize_collection(self, name: str | None, role: Role) -> CollectionReference:
        """Return the collection with this name or id, else the key's own, else the default."""
        self.require_role(role)
        return replace(self._resolve_collection(name), actor=self.actor)

    def _resolve_collection(self, name: str | None) -> CollectionReference:
        if name is None:
            return self.scope or CollectionReference(DEFAULT_COLLECTION_NAME)
        reference = CollectionReference.parse(name)
        if self.scope is None:
            return reference
        if reference.pk != self.scope.pk and casefold_name(name) != casefold_name(self.scope.name):
            raise ServiceError("forbidden", "This key is tied to another collection.")
        return self.scope


class ApiKeyService:
    def __init__(self, storage: Storage, settings: Settings) -> None:
        self._storage = storage
        self._settings = settings
        self._configured_hash = _hash_key(settings.admin_key) if settings.admin_key else None

    def ensure_admin_key(self, *, reset: bool = False) -> str:
        """Return the configured admin key, else the generated one, creating it if needed."""
        if self._settings.admin_key:
            return self._settings.admin_key
        directory = self._settings.data_dir
        with FileLock(directory / "admin-key.lock"), self._storage.write() as session:
            secret = read_state_file(directory, "admin-key")
            if reset:
                session.api_keys.delete_generated_keys()
            elif secret and session.api_keys.find_by_hash(_hash_key(secret)):
                return secret
            # A saved key that the database lacks, beside another generated key, was revoked.
            if reset or not secret or session.api_keys.has_generated_key():
                secret = _generate_key()
                write_state_file(directory, "admin-key", secret)
            api_key = session.api_keys.add(_hash_key(secret), "admin", is_generated=True)
            session.audit.add(
                "key.reset" if reset else "key.created", SERVER_ACTOR, None, target_id=api_key.id
            )
            return secret

    async def authenticate(self, secret: str) -> Principal:
        key_hash = _hash_key(secret)
        if self._configured_hash and hmac.compare_digest(key_hash, self._configured_hash):
            return Principal("admin", Actor(None, ADMIN_KEY_LABEL))
        api_key = await to_thread.run_sync(self._find_key, key_hash) if secret else None
        if api_key is None or (api_key.is_generated and self._configured_hash):
            raise ServiceError(
                "unauthorized",
                "Send a valid API key, as 'X-API-Key: KEY' or in your client's key setting. "
                "`faceroll admin-key` on the server prints the admin key.",
            )
        label = ADMIN_KEY_LABEL if api_key.is_generated else api_key.label
        return Principal(
            api_key.role,
            Actor(api_key.id, label),
            api_key.collection,
            api_key.source,
            api_key.liveness,
        )

    def create_key(
        self,
        principal: Principal,
        role: Role,
        collection_name: str | None,
        label: str,
        source: str | None,
        liveness: LivenessMode,
    ) -> tuple[ApiKey, str]:
        """Return the key and its secret, which is not stored."""
        secret, label = _generate_key(), label and normalize_name(label)
        with self._storage.write() as session:
            collection_pk = None
            if collection_name is not None or principal.scope is not None:
                reference = principal.authorize_collection(collection_name, "admin")
                collection_pk = session.collections.get(reference, for_update=True).pk
            api_key = session.api_keys.add(
                _hash_key(secret), role, label, collection_pk, source=source, liveness=liveness
            )
            session.audit.add("key.created", principal.actor, collection_pk, target_id=api_key.id)
            return api_key, secret

    def list_keys(self, principal: Principal, limit: int, cursor: str | None) -> Page[ApiKey]:
        with self._storage.read() as session:
            api_keys = session.api_keys.list_issued(principal.scope)
        return paginate_list(api_keys, limit, cursor, lambda api_key: f"{api_key.pk:020}")

    def revoke_key(self, principal: Principal, key_id: str) -> None:
        with self._storage.write() as session:
            api_keys = {key.id: key for key in session.api_keys.list_issued(principal.scope)}
            if not (api_key := api_keys.get(key_id)):
                raise ServiceError("key_not_found", "No key in this key's scope has this id.")
            session.api_keys.delete(api_key.pk)
            collection_pk = api_key.collection.pk if api_key.collection else None
            session.audit.add("key.revoked", principal.actor, collection_pk, target_id=key_id)

    def _find_key(self, key_hash: str) -> ApiKey | None:
        with self._storage.read() as session:
            return session.api_keys.find_by_hash(key_hash)


def _generate_key() -> str:
    return secrets.token_hex(24)


def _hash_key(secret: str) -> str:
    """Keys are 192 random bits, so a slow hash would add no protection."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
