"""Cameras: their settings, and the state that the reading process last stored."""

from dataclasses import asdict, fields

import sqlalchemy as sa

from faceroll.domain import Camera, CameraRegion, CameraSettings, CameraState
from faceroll.errors import ServiceError
from faceroll.storage.repositories.base import Repository, Row, to_utc
from faceroll.storage.tables import cameras

_SELECT = sa.select(cameras).order_by(cameras.c.key)
_SELECT_ENABLED = _SELECT.where(cameras.c.enabled)
_SELECT_BY_ID = _SELECT.where(
    cameras.c.collection_key == sa.bindparam("collection_pk"), cameras.c.id == sa.bindparam("id")
)


class CameraRepository(Repository):
    def add(self, collection_pk: int, settings: CameraSettings, state: CameraState) -> Camera:
        values = {"collection_key": collection_pk, "state": state, **asdict(settings)}
        return _to_camera(self._execute(sa.insert(cameras).values(values).returning(cameras)).one())

    def get_by_id(self, collection_pk: int, camera_id: str) -> Camera:
        if row := self._find_row(_SELECT_BY_ID, collection_pk=collection_pk, id=camera_id):
            return _to_camera(row)
        raise ServiceError("camera_not_found", "No camera in this collection has this id.")

    def find_by_pk(self, pk: int) -> Camera | None:
        row = self._find_row(_SELECT.filter_by(key=pk))
        return _to_camera(row) if row else None

    def list_enabled(self) -> list[Camera]:
        return [_to_camera(row) for row in self._execute(_SELECT_ENABLED)]

    def list_by_collection(self, collection_pk: int) -> list[Camera]:
        query = _SELECT.filter_by(collection_key=collection_pk)
        return [_to_camera(row) for row in self._execute(query)]

    def set_settings(self, pk: int, settings: CameraSettings) -> None:
        self._execute(sa.update(cameras).filter_by(key=pk).values(asdict(settings)))

    def set_state(self, pk: int, state: CameraState, error: str | None = None) -> None:
        self._execute(sa.update(cameras).filter_by(key=pk).values(state=state, error=error))

    def set_notified_state(self, pk: int, state: CameraState) -> None:
        self._execute(sa.update(cameras).filter_by(key=pk).values(notified_state=state))

    def delete(self, pk: int) -> None:
        self._execute(sa.delete(cameras).filter_by(key=pk))


def _to_camera(row: Row) -> Camera:
    values = {field.name: getattr(row, field.name) for field in fields(CameraSettings)}
    values["region"] = row.region and CameraRegion(**row.region)
    return Camera(
        pk=row.key,
        id=row.id,
        collection_pk=row.collection_key,
        settings=CameraSettings(**values),
        state=row.state,
        error=row.error,
        notified_state=row.notified_state,
        created_at=to_utc(row.created_at),
    )
