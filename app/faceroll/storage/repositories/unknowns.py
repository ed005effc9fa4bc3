"""The cluster of each stored face whose event has no person.

A row is deleted with its face. It is replaced, under a new pk, when it needs a new assignment, so
a pk identifies one embedding in at most one cluster.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import batched, groupby

import numpy as np
import sqlalchemy as sa

from faceroll.domain import MAX_EVENT_DURATION, Event, UnknownCluster
from faceroll.errors import ServiceError
from faceroll.storage.repositories.base import QUERY_BATCH_SIZE, Repository, to_utc
from faceroll.storage.repositories.embeddings import STORED_DTYPE
from faceroll.storage.repositories.samples import decode_box_and_quality
from faceroll.storage.tables import event_faces, events, unknown_faces
from faceroll_core.arrays import FloatArray
from faceroll_core.imaging.quality import Quality

_WITH_EVENTS = unknown_faces.join(events, events.c.key == unknown_faces.c.event_key)
_IS_EVENT = unknown_faces.c.event_key == sa.bindparam("event_pk")
_SELECT_CLUSTER_ID = sa.select(unknown_faces.c.cluster_id).where(_IS_EVENT)
_DELETE = sa.delete(unknown_faces).where(_IS_EVENT)
_INSERT_IF_ELIGIBLE = sa.insert(unknown_faces).from_select(
    ["event_key", "collection_key", "cluster_id"],
    sa.select(events.c.key, events.c.collection_key, sa.bindparam("previous_id", type_=sa.String))
    .join(event_faces)
    .where(
        events.c.key == sa.bindparam("event_pk"),
        events.c.person_key.is_(None),
        ~sa.exists().where(unknown_faces.c.event_key == events.c.key),
    ),
)
_SELECT_PENDING_COLLECTIONS = (
    sa.select(unknown_faces.c.collection_key).filter_by(is_pending=True).distinct()
)


@dataclass(frozen=True)
class UnknownFace:
    pk: int
    event_pk: int
    cluster_id: str | None  # of a pending face: the cluster of the face that it replaced
    quality: Quality
    fingerprint: str
    embedding: FloatArray


@dataclass(frozen=True)
class ClusterMember:
    event_pk: int
    event_id: str
    quality: Quality


class UnknownRepository(Repository):
    def enqueue_face(self, event_pk: int, cluster_id: str | None = None) -> None:
        """Add a pending row, unless the event has a row, a person, or no face."""
        self._execute(_INSERT_IF_ELIGIBLE, {"event_pk": event_pk, "previous_id": cluster_id})

    def remove_face(self, event_pk: int) -> None:
        self._execute(_DELETE, {"event_pk": event_pk})

    def find_cluster_id(self, event_pk: int) -> str | None:
        return self._execute(_SELECT_CLUSTER_ID, {"event_pk": event_pk}).scalar()

    def list_pending_collection_pks(self) -> list[int]:
        return list(self._execute(_SELECT_PENDING_COLLECTIONS).scalars())

    def list_pks(
        self, collection_pk: int, *, is_pending: bool, limit: int | None = None
    ) -> list[int]:
        query = sa.select(unknown_faces.c.key).order_by(unknown_faces.c.key).limit(limit)
        query = query.filter_by(collection_key=collection_pk, is_pending=is_pending)
        return list(self._execute(query).scalars())

    def count_assigned_faces(self, collection_pk: int) -> int:
        query = sa.select(sa.func.count()).select_from(unknown_faces)
        query = query.filter_by(collection_key=collection_pk, is_pending=False)
        return self._execute(query).scalar_one()

    def iter_faces(self, pks: Iterable[int]) -> Iterator[UnknownFace]:
        columns = event_faces.c["box", "quality", "fingerprint", "embedding"]
        query = sa.select(unknown_faces, *columns).join(event_faces).order_by(unknown_faces.c.key)
        for batch_pks in batched(pks, QUERY_BATCH_SIZE, strict=False):
            for row in self._execute(query.where(unknown_faces.c.key.in_(batch_pks))).all():
                _, quality = decode_box_and_quality(row)
                embedding = np.frombuffer(row.embedding, STORED_DTYPE)
                yield UnknownFace(
                    row.key, row.event_key, row.cluster_id, quality, row.fingerprint, embedding
                )

    def set_cluster(self, pk: int, cluster_id: str) -> bool:
        """Return False if the row is no longer pending."""
        statement = sa.update(unknown_faces).filter_by(key=pk, is_pending=True)
        return bool(
            self._execute(statement.values(cluster_id=cluster_id, is_pending=False)).rowcount
        )

    def find_concurrent_faces(self, event: Event) -> dict[int, str | None]:
        """Map the pks of faces whose visits overlap `event` at its source to their cluster ids.

        They include every face that shared a frame with it.
        """
        query = (
            sa.select(unknown_faces.c.key, unknown_faces.c.cluster_id)
            .select_from(_WITH_EVENTS)
            .where(
                events.c.collection_key == event.collection_pk,
                events.c.end_time.between(event.time, event.end_time + MAX_EVENT_DURATION),
                events.c.created_at <= event.end_time,
                events.c.source + "" == event.source,  # selects the index on end_time
                events.c.key != event.pk,
            )
        )
        return {row.key: row.cluster_id for row in self._execute(query)}

    def separate_concurrent_faces(self, candidates: Iterable[Event]) -> None:
        """Requeue each of `candidates` that shares its cluster with a concurrent event."""
        for event in candidates:
            cluster_id = self.find_cluster_id(event.pk)
            if cluster_id and cluster_id in self.find_concurrent_faces(event).values():
                self.remove_face(event.pk)
                self.enqueue_face(event.pk)

    def list_page(
        self, collection_pk: int, before: tuple[datetime, str] | None, limit: int
    ) -> list[UnknownCluster]:
        """`before` is the last_time and id of the previous page's last cluster."""
        cluster_id, last_time = unknown_faces.c.cluster_id, sa.func.max(events.c.end_time)
        query = (
            sa.select(cluster_id, last_time)
            .select_from(_WITH_EVENTS)
            .where(unknown_faces.c.collection_key == collection_pk, cluster_id.is_not(None))
            .group_by(cluster_id)
            .order_by(last_time.desc(), cluster_id.desc())
        )
        if before:
            time, last_id = before
            query = query.having((last_time < time) | (last_time == time) & (cluster_id < last_id))
        last_times = {row[0]: to_utc(row[1]) for row in self._execute(query.limit(limit))}
        members = self._execute(
            sa.select(cluster_id, events.c.id, events.c.created_at)
            .select_from(_WITH_EVENTS)
            .where(unknown_faces.c.collection_key == collection_pk, cluster_id.in_(last_times))
            .order_by(cluster_id, events.c.created_at.desc(), events.c.key.desc())
        )
        rows = {key: list(group) for key, group in groupby(members, lambda row: row.cluster_id)}
        return [
            UnknownCluster(key, to_utc(rows[key][-1].created_at), time, [r.id for r in rows[key]])
            for key, time in last_times.items()
            if key in rows  # not emptied between the two queries
        ]

    def count_clusters(self, collection_pk: int) -> int:
        query = sa.select(sa.func.count(unknown_faces.c.cluster_id.distinct()))
        return self._execute(
            query.where(unknown_faces.c.collection_key == collection_pk)
        ).scalar_one()

    def get_members(
        self, collection_pk: int, cluster_id: str, event_ids: Sequence[str] | None
    ) -> list[ClusterMember]:
        """Return the cluster's members, newest first; with `event_ids`, only those among them."""
        query = (
            sa.select(*events.c["key", "id"], *event_faces.c["box", "quality"])
            .select_from(_WITH_EVENTS.join(event_faces, event_faces.c.event_key == events.c.key))
            .where(
                unknown_faces.c.collection_key == collection_pk,
                unknown_faces.c.cluster_id == sa.bindparam("id"),
            )
            .order_by(events.c.created_at.desc(), events.c.key.desc())
        )
        if not self._find_row(query, id=cluster_id):
            raise ServiceError("unknown_not_found", "No cluster in this collection has this id.")
        selected_ids = None if event_ids is None else set(event_ids)
        members = [
            ClusterMember(row.key, row.id, decode_box_and_quality(row)[1])
            for row in self._execute(query, {"id": cluster_id})
            if selected_ids is None or row.id in selected_ids
        ]
        if not members:
            raise ServiceError("event_not_found", "None of event_ids is in this cluster.")
        return members
