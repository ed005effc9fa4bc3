"""Each collection's templates and model in memory, kept current from the change log."""

import logging
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from faceroll.domain import Collection, GalleryVersion
from faceroll.errors import StorageError
from faceroll.runtime.profiles import ProfileManager
from faceroll.storage.repositories.model_state import CheckpointPart
from faceroll.storage.session import Session
from faceroll_core.arrays import ArrayDict, FloatArray
from faceroll_core.matching.gallery import Gallery, GalleryView
from faceroll_core.matching.labeled_embeddings import LabeledEmbeddings
from faceroll_core.matching.matcher import Matcher
from faceroll_core.matching.model import MatcherModel
from faceroll_core.matching.rejections import RejectionFilter
from faceroll_core.matching.source_bias import SourceBiasModel
from faceroll_core.model_registry import Profile
from faceroll_core.subspace.giltsa import Giltsa

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class GallerySnapshot:
    """Immutable, so readers take no lock. A collection's name and settings are not cached."""

    collection_pk: int
    version: GalleryVersion
    profile: Profile
    gallery: GalleryView
    model: MatcherModel | None
    manifold: Giltsa | None
    damaged_pks: frozenset[int] = frozenset()  # samples whose template is corrupt or absent
    source_bias: SourceBiasModel | None = None
    rejections: RejectionFilter | None = None

    @property
    def fingerprint(self) -> str:
        return self.profile.extractor.fingerprint

    @property
    def matcher(self) -> Matcher:
        return Matcher(
            self.gallery, self.model, self.profile.priors, self.source_bias, self.rejections
        )

    def is_current(self, version: GalleryVersion) -> bool:
        return self.version.sequence >= version.sequence and self.version.model >= version.model

    def compute_manifold_coordinates(self, embeddings: FloatArray) -> list[list[float] | None]:
        if self.manifold is None or not len(embeddings):
            return [None] * len(embeddings)
        return self.manifold.transform(embeddings).astype(float).round(4).tolist()


class GalleryCache:
    def __init__(self, profiles: ProfileManager) -> None:
        self._profiles = profiles
        self._replicas: dict[int, GalleryReplica] = {}
        self._failed_versions: dict[int, GalleryVersion] = {}

    def get_snapshot(self, session: Session, collection: Collection) -> GallerySnapshot:
        """Return a snapshot that is at least as new as `collection.version`."""
        return self._get_replica(collection).refresh_snapshot(session, collection.version)

    def find_snapshot(self, session: Session, collection: Collection) -> GallerySnapshot | None:
        """Return None while the collection's extractor is unavailable."""
        is_servable = self._profiles.find_serving_profile(collection)
        return self.get_snapshot(session, collection) if is_servable else None

    def refresh_all(self, session: Session, collections: Sequence[Collection]) -> None:
        """Refresh ahead of requests, and evict other collections. Failures are isolated."""
        servable = [c for c in collections if self._profiles.find_serving_profile(c)]
        for pk in set(self._replicas.copy()).difference(c.pk for c in servable):
            self._replicas.pop(pk, None)
        for collection in servable:
            if self._failed_versions.get(collection.pk) == collection.version:
                continue
            try:
                self.get_snapshot(session, collection)
                self._get_replica(collection).compact()
            except StorageError:
                raise
            except Exception:
                log.exception("gallery load failed", extra={"collection_pk": collection.pk})
                self._failed_versions[collection.pk] = collection.version

    def _get_replica(self, collection: Collection) -> GalleryReplica:
        profile = self._profiles.get_serving_profile(collection)
        replica = self._replicas.get(collection.pk)
        if replica is None or replica.profile is not profile:
            replica = self._replicas[collection.pk] = GalleryReplica(collection.pk, profile)
        return replica


class GalleryReplica:
    def __init__(self, collection_pk: int, profile: Profile) -> None:
        self.profile = profile
        self._gallery = Gallery(profile.extractor.dimensions, profile.priors.auxiliary_dimensions)
        self._snapshot = GallerySnapshot(
            collection_pk, GalleryVersion(-1, -1, -1), profile, self._gallery.get_view(), None, None
        )
        self._sources: dict[int, str] = {}  # of the confirmed samples, by pk
        self._rejections: LabeledEmbeddings | None = None
        self._lock = threading.Lock()

    def refresh_snapshot(self, session: Session, version: GalleryVersion) -> GallerySnapshot:
        if not self._snapshot.is_current(version):
            with self._lock:
                if not self._snapshot.is_current(version):
                    self._snapshot = self._build_snapshot(session, version)
        return self._snapshot

    def compact(self) -> None:
        """Release the memory that holds deleted templates."""
        with self._lock:
            if self._gallery.compact():
                self._snapshot = self._attach_gallery(self._snapshot)

    def _build_snapshot(self, session: Session, version: GalleryVersion) -> GallerySnapshot:
        snapshot = self._snapshot
        if snapshot.version.sequence < version.sequence:
            snapshot = replace(snapshot, damaged_pks=self._apply_changes(session, version.sequence))
            collection_pk = snapshot.collection_pk
            self._sources = session.feedback.get_sources(collection_pk)
            self._rejections = session.feedback.load_rejections(collection_pk, snapshot.fingerprint)
            snapshot = self._attach_gallery(snapshot)
        if snapshot.version.model < version.model:
            state = self._load_checkpoint(session, "model")
            snapshot = replace(snapshot, model=MatcherModel.from_state(state) if state else None)
        if snapshot.version.manifold < version.manifold:
            snapshot = replace(snapshot, manifold=self._load_manifold(session))
        return replace(snapshot, version=version)

    def _attach_gallery(self, snapshot: GallerySnapshot) -> GallerySnapshot:
        """Return `snapshot` with the current view, and the feedback models derived from it."""
        view, priors = self._gallery.get_view(), self.profile.priors
        source_bias = SourceBiasModel(view, self._sources, priors) if self._sources else None
        rejections = RejectionFilter(view, self._rejections, priors) if self._rejections else None
        return replace(snapshot, gallery=view, source_bias=source_bias, rejections=rejections)

    def _apply_changes(self, session: Session, sequence: int) -> frozenset[int]:
        """Update the gallery, and return the pks of the samples that it lacks."""
        collection_pk, loaded_sequence = (
            self._snapshot.collection_pk,
            self._snapshot.version.sequence,
        )
        changed_pks = session.changes.list_changed_samples(collection_pk, loaded_sequence, sequence)
        if changed_pks is None:  # the first load, or the log was trimmed past this replica
            view = self._gallery.get_view()
            rows = view.get_live_rows()
            cached_labels = set(
                zip(view.ids[rows].tolist(), view.labels[rows].tolist(), strict=True)
            )
            stored_labels = session.samples.get_labels(collection_pk).items()
            changed_pks = sorted({pk for pk, _ in stored_labels ^ cached_labels})
        self._gallery.remove(changed_pks)
        self._gallery.reserve(len(changed_pks))
        absent_pks = {*self._snapshot.damaged_pks, *changed_pks}
        for batch in session.embeddings.iter_batches(self.profile.extractor, changed_pks):
            self._gallery.add(batch)
            absent_pks.difference_update(batch.ids.tolist())
        return frozenset(sample.pk for sample in session.samples.list_by_pks(absent_pks))

    def _load_manifold(self, session: Session) -> Giltsa | None:
        """A fitted sample that was deleted since is zero, until the refit that follows."""
        if not (state := self._load_checkpoint(session, "manifold")):
            return None
        samples = np.zeros((len(state["ids"]), self.profile.extractor.dimensions), np.float32)
        for batch in session.embeddings.iter_batches(self.profile.extractor, state["ids"].tolist()):
            samples[np.searchsorted(state["ids"], batch.ids)] = batch.embeddings
        return Giltsa.from_state({**state, "samples": samples})

    def _load_checkpoint(self, session: Session, part: CheckpointPart) -> ArrayDict | None:
        snapshot = self._snapshot
        return session.checkpoints.load(snapshot.collection_pk, snapshot.fingerprint, part)
