"""Managing a collection's cameras."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from faceroll.cameras.supervisor import needs_reconnection
from faceroll.cameras.urls import normalize_url
from faceroll.domain import Camera, CameraSettings, CameraState, CollectionReference, Page
from faceroll.errors import ServiceError
from faceroll.names import build_match_key
from faceroll.services.pagination import paginate_list
from faceroll.storage.session import Session, Storage

MAX_CAMERAS_PER_COLLECTION = 64  # each has two threads on the leader


class CameraService:
    def __init__(self, storage: Storage, on_change: Callable[[], None]) -> None:
        self._storage = storage
        self._on_change = on_change

    def list_cameras(
        self, reference: CollectionReference, limit: int, cursor: str | None
    ) -> Page[Camera]:
        with self._storage.read() as session:
            cameras = session.cameras.list_by_collection(session.collections.get(reference).pk)
        return paginate_list(cameras, limit, cursor, lambda camera: f"{camera.pk:020}")

    def get_camera(self, reference: CollectionReference, camera_id: str) -> Camera:
        with self._storage.read() as session:
            return session.cameras.get_by_id(session.collections.get(reference).pk, camera_id)

    def create_camera(self, reference: CollectionReference, settings: CameraSettings) -> Camera:
        settings = replace(settings, url=normalize_url(settings.url))
        with self._storage.edit_collection(reference) as (session, collection):
            cameras = session.cameras.list_by_collection(collection.pk)
            if len(cameras) >= MAX_CAMERAS_PER_COLLECTION:
                detail = f"A collection may have at most {MAX_CAMERAS_PER_COLLECTION} cameras."
                raise ServiceError("invalid_request", detail)
            _check_name(settings.name, cameras)
            camera = session.cameras.add(collection.pk, settings, _get_initial_state(settings))
            session.audit.add("camera.created", reference.actor, collection.pk, target_id=camera.id)
        self._on_change()
        return camera

    def update_camera(
        self, reference: CollectionReference, camera_id: str, changes: dict[str, Any]
    ) -> Camera:
        with self._storage.edit_collection(reference) as (session, collection):
            camera = session.cameras.get_by_id(collection.pk, camera_id)
            settings = replace(camera.settings, **changes)
            if "url" in changes:
                settings = replace(settings, url=normalize_url(settings.url, camera.settings.url))
            cameras = session.cameras.list_by_collection(collection.pk)
            if settings.name != camera.settings.name:
                _check_name(settings.name, [other for other in cameras if other.pk != camera.pk])
                _move_calibration(session, collection.pk, camera.settings.name, settings.name)
            session.cameras.set_settings(camera.pk, settings)
            if needs_reconnection(camera.settings, settings):
                session.cameras.set_state(camera.pk, _get_initial_state(settings))
            if settings.url != camera.settings.url:
                session.erasures.add(None)  # of the previous credentials
            session.audit.add("camera.updated", reference.actor, collection.pk, target_id=camera.id)
            camera = session.cameras.get_by_id(collection.pk, camera_id)
        self._on_change()
        return camera

    def delete_camera(self, reference: CollectionReference, camera_id: str) -> None:
        with self._storage.edit_collection(reference) as (session, collection):
            session.cameras.delete(session.cameras.get_by_id(collection.pk, camera_id).pk)
            session.erasures.add(None)  # of the credentials
            session.audit.add("camera.deleted", reference.actor, collection.pk, target_id=camera_id)
        self._on_change()


def _get_initial_state(settings: CameraSettings) -> CameraState:
    return "connecting" if settings.enabled else "disabled"


def _move_calibration(session: Session, collection_pk: int, old_name: str, new_name: str) -> None:
    """Keep the liveness examples under `old_name` too, if that is still a key's source."""
    sources = session.liveness.list_sources(collection_pk)
    if old_name not in sources:
        return
    if new_name in sources:
        detail = "Both names have a liveness calibration. Delete one before renaming the camera."
        raise ServiceError("name_taken", detail)
    session.liveness.copy_source(collection_pk, old_name, new_name)
    if not any(
        key.source == old_name and (key.collection is None or key.collection.pk == collection_pk)
        for key in session.api_keys.list_issued(None)
    ):
        session.liveness.delete_source(collection_pk, old_name)


def _check_name(name: str, others: list[Camera]) -> None:
    if "://" in name:  # a pasted URL's password would reach every event and notification
        raise ServiceError("invalid_request", "name must not be a URL. Use one such as front-door.")
    if any(build_match_key(other.settings.name) == build_match_key(name) for other in others):
        raise ServiceError("name_taken", "Another camera in this collection has this name.")
