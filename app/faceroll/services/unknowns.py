"""The inbox: listing, enrolling and deleting clusters of events without a person."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from itertools import batched

from anyio import to_thread

from faceroll.domain import CollectionReference, Event, Page, UnknownCluster
from faceroll.errors import ServiceError
from faceroll.services.enrollment import EnrollmentResult
from faceroll.services.feedback import FeedbackService
from faceroll.services.identity import PersonReference
from faceroll.services.pagination import build_page, decode_cursor, make_cursor_error
from faceroll.storage.repositories.base import QUERY_BATCH_SIZE, to_utc
from faceroll.storage.repositories.unknowns import ClusterMember
from faceroll.storage.session import Storage

MAX_ENROLLED_CHIPS = 3


class UnknownService:
    """`event_ids`, where it is not None, restricts an operation to those of a cluster's events."""

    def __init__(self, storage: Storage, feedback: FeedbackService) -> None:
        self._storage = storage
        self._feedback = feedback

    def list_clusters(
        self, reference: CollectionReference, limit: int, cursor: str | None
    ) -> Page[UnknownCluster]:
        with self._storage.read() as session:
            collection_pk = session.collections.get(reference).pk
            clusters = session.unknowns.list_page(collection_pk, _parse_cursor(cursor), limit + 1)
            total = session.unknowns.count_clusters(collection_pk)
        return build_page(
            clusters, limit, total, lambda cluster: f"{cluster.last_time.isoformat()} {cluster.id}"
        )

    async def enroll_cluster(
        self,
        reference: CollectionReference,
        cluster_id: str,
        person: PersonReference,
        event_ids: Sequence[str] | None,
    ) -> tuple[EnrollmentResult, list[str]]:
        """Return the enrollment, and the ids of the events that it named."""
        members = await to_thread.run_sync(self._get_members, reference, cluster_id, event_ids)
        ranked = sorted(members, key=lambda m: (m.quality.score, m.quality.size), reverse=True)
        event_pks = [member.event_pk for member in members]
        enrolled_pks = [member.event_pk for member in ranked[:MAX_ENROLLED_CHIPS]]
        result = await self._feedback.confirm_events(
            reference, person, event_pks, enrolled_pks, _check_unnamed
        )
        return result, [member.event_id for member in members]

    def delete_cluster(
        self, reference: CollectionReference, cluster_id: str, event_ids: Sequence[str] | None
    ) -> None:
        with self._storage.edit_collection(reference) as (session, collection):
            members = session.unknowns.get_members(collection.pk, cluster_id, event_ids)
            for batch in batched(members, QUERY_BATCH_SIZE, strict=False):
                session.events.delete(member.event_pk for member in batch)
            session.erasures.add(None)
            for member in members:
                session.audit.add(
                    "event.deleted", reference.actor, collection.pk, [None], member.event_id
                )

    def _get_members(
        self, reference: CollectionReference, cluster_id: str, event_ids: Sequence[str] | None
    ) -> list[ClusterMember]:
        with self._storage.read() as session:
            collection_pk = session.collections.get(reference).pk
            return session.unknowns.get_members(collection_pk, cluster_id, event_ids)


def _check_unnamed(event: Event) -> None:
    if event.person:
        detail = "An event of this cluster was named during the request. List the clusters again."
        raise ServiceError("unknown_not_found", detail)


def _parse_cursor(cursor: str | None) -> tuple[datetime, str] | None:
    if not (text := decode_cursor(cursor)):
        return None
    with suppress(ValueError, OverflowError):
        time, cluster_id = text.split()
        return to_utc(datetime.fromisoformat(time)), cluster_id
    raise make_cursor_error()
