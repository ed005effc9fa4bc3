"""Assigns pending unknown faces to clusters. Only the leader runs it; every replica reads them."""

from collections.abc import Callable
from uuid import uuid4

from faceroll.events.cluster_index import ClusterIndex
from faceroll.runtime.profiles import ProfileManager
from faceroll.storage.session import Session, Storage

BATCH_SIZE = 25  # faces in one transaction, so that the event recorder waits only briefly


class UnknownClusterer:
    """An OutboxConsumer that relies on the periodic step: a better face adds no outbox row."""

    def __init__(
        self, storage: Storage, profiles: ProfileManager, on_backlog: Callable[[], None]
    ) -> None:
        self._storage = storage
        self._profiles = profiles
        self._on_backlog = on_backlog
        self._indexes: dict[int, ClusterIndex] = {}  # by collection pk

    def run_step(self) -> bool:
        with self._storage.read() as session:
            pending_collection_pks = session.unknowns.list_pending_collection_pks()
        # An index is synchronized without pending faces too, so that erased faces leave memory.
        for collection_pk in {*pending_collection_pks, *self._indexes}:
            with self._storage.read() as session:
                index = self._take_index(session, collection_pk)
            if index is None:
                continue
            if collection_pk in pending_collection_pks:
                self._assign_batch(collection_pk, index)
            if index.face_pks:  # not reached after an exception, so a stale index is dropped
                self._indexes[collection_pk] = index
        return False

    def suspend(self) -> None:
        self._indexes = {}

    def _take_index(self, session: Session, collection_pk: int) -> ClusterIndex | None:
        """Remove the collection's index from the cache, and synchronize it with the database."""
        index = self._indexes.pop(collection_pk, None)
        collection = session.collections.find_by_pk(collection_pk)
        if not (profile := collection and self._profiles.find_serving_profile(collection)):
            return None
        if index is None or index.fingerprint != profile.extractor.fingerprint:
            index = ClusterIndex(profile)
        # Other transactions only delete assigned rows, so an equal count means equal contents.
        if session.unknowns.count_assigned_faces(collection_pk) != len(index.face_pks):
            stored_pks = set(session.unknowns.list_pks(collection_pk, is_pending=False))
            for pk in index.face_pks - stored_pks:
                index.remove_face(pk)
            for face in session.unknowns.iter_faces(sorted(stored_pks - index.face_pks)):
                assert face.cluster_id is not None
                index.add_face(face, face.cluster_id)
        return index

    def _assign_batch(self, collection_pk: int, index: ClusterIndex) -> None:
        cluster_ids: dict[int, str] = {}  # by face pk
        with self._storage.read() as session:
            pks = session.unknowns.list_pks(collection_pk, is_pending=True, limit=BATCH_SIZE)
            faces = list(session.unknowns.iter_faces(pks))
            events = session.events.find_by_pks(face.event_pk for face in faces)
            for face in faces:
                if not (event := events.get(face.event_pk)):
                    continue
                concurrent_pks = session.unknowns.find_concurrent_faces(event)
                cluster_id = index.find_cluster_id(face, concurrent_pks)
                # A cluster of one event keeps its id when the visit gets a better face.
                if not cluster_id and face.cluster_id and not index.has_cluster(face.cluster_id):
                    cluster_id = face.cluster_id
                cluster_id = cluster_id or str(uuid4())
                index.add_face(face, cluster_id)
                cluster_ids[face.pk] = cluster_id
        with self._storage.write() as session:
            session.collections.find_by_pk(collection_pk, for_update=True)
            for pk, cluster_id in cluster_ids.items():
                if not session.unknowns.set_cluster(pk, cluster_id):
                    index.remove_face(pk)
            # A frame may have extended the visits since they were read.
            current_events = session.events.find_by_pks(events)
            session.unknowns.separate_concurrent_faces(current_events.values())
        if len(pks) == BATCH_SIZE:
            self._on_backlog()
