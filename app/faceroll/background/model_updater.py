"""Keeps one collection's checkpoints current with its samples."""

import logging
import time

from faceroll.background.incremental_trainer import IncrementalTrainer
from faceroll.background.model_fitting import fit_manifold, fit_matcher_model, is_manifold_stale
from faceroll.background.reembedding import ReembeddingJob, clear_checkpoints
from faceroll.domain import Collection
from faceroll.runtime.gallery_cache import GalleryCache, GallerySnapshot
from faceroll.runtime.profiles import ProfileManager
from faceroll.storage.repositories.model_state import CheckpointPart
from faceroll.storage.session import Storage
from faceroll_core.arrays import ArrayDict
from faceroll_core.matching.hyperparameters import Hyperparameters

DEBOUNCE_S = 0.3  # a burst of changes is solved once, when it pauses
MAX_DEBOUNCE_S = 5.0
# During a continuous burst, wait this multiple of the last update's duration, except for erasures.
COOLDOWN_FACTOR = 10
RETRY_DELAY_S = 2.0
SCATTER_CHECKPOINT_INTERVAL = 100  # change log entries

log = logging.getLogger(__name__)


class ModelVersionConflictError(Exception):
    """Another process became leader and published a newer model."""


class ModelUpdater:
    def __init__(self, storage: Storage, profiles: ProfileManager, galleries: GalleryCache) -> None:
        self.applied_erasure_pks: set[int] = set()  # those whose samples no checkpoint holds
        self._storage = storage
        self._profiles = profiles
        self._galleries = galleries
        self._trainer: IncrementalTrainer | None = None
        self._reembedding = ReembeddingJob(storage, profiles)
        self._last_sequence = -1
        self._first_change_time: float | None = None
        self._last_change_time = 0.0
        self._last_duration_s = 0.0
        self._retry_time = 0.0

    def run_step(self, collection: Collection, erasure_pks: set[int]) -> bool:
        """Return whether more work is ready. A failure delays this collection only."""
        if time.monotonic() < self._retry_time:
            return False
        try:
            return self._run_step(collection, erasure_pks)
        except Exception:
            log.exception(
                "model update failed and will be retried", extra={"collection_pk": collection.pk}
            )
            self._trainer, self._retry_time = None, time.monotonic() + RETRY_DELAY_S
            return False

    def get_hyperparameters(self, snapshot: GallerySnapshot, method: str) -> Hyperparameters:
        with self._storage.read() as session:
            trainer = self._trainer or IncrementalTrainer.restore(session, snapshot, method)
        return trainer.hyperparameters

    def refit(self, snapshot: GallerySnapshot, hyperparameters: Hyperparameters) -> None:
        with self._storage.read() as session:
            trainer = IncrementalTrainer.fit(session, snapshot, hyperparameters)
        self._publish_model(snapshot, trainer, force_checkpoint=True)

    def _run_step(self, collection: Collection, erasure_pks: set[int]) -> bool:
        if self._reembedding.run_step(collection):
            self._trainer = None
            return True
        has_erasures = not erasure_pks <= self.applied_erasure_pks
        if not self._profiles.find_serving_profile(collection):
            if has_erasures:
                self._erase_without_extractor(collection.pk, erasure_pks)
            return self._reembedding.is_running

        with self._storage.read() as session:
            snapshot = self._galleries.get_snapshot(session, collection)
        if self._reembedding.repair_templates(snapshot):
            return True
        is_behind = collection.learned_sequence < snapshot.version.sequence
        needs_update = has_erasures or is_behind or _lacks_checkpoint(snapshot)
        if needs_update and self._is_debounce_over(snapshot.version.sequence, has_erasures):
            self._update_model(snapshot, collection.method, force_checkpoint=has_erasures)
            self.applied_erasure_pks = erasure_pks
        return self._reembedding.is_running

    def _is_debounce_over(self, sequence: int, is_urgent: bool) -> bool:
        now = time.monotonic()
        if self._first_change_time is None:
            self._first_change_time = now
        if sequence != self._last_sequence:
            self._last_sequence, self._last_change_time = sequence, now
        cooldown_s = 0 if is_urgent else COOLDOWN_FACTOR * self._last_duration_s
        deadline = self._first_change_time + max(MAX_DEBOUNCE_S, cooldown_s)
        return now >= min(self._last_change_time + DEBOUNCE_S, deadline)

    def _update_model(
        self, snapshot: GallerySnapshot, method: str, *, force_checkpoint: bool
    ) -> None:
        start_time = time.monotonic()
        with self._storage.read() as session:
            trainer = self._trainer or IncrementalTrainer.restore(session, snapshot, method)
            trainer = trainer.apply_changes(session, snapshot)
        self._publish_model(snapshot, trainer, force_checkpoint=force_checkpoint)
        self._last_duration_s = time.monotonic() - start_time

    def _publish_model(
        self, snapshot: GallerySnapshot, trainer: IncrementalTrainer, *, force_checkpoint: bool
    ) -> None:
        """Solve, calibrate and commit. `force_checkpoint` also rewrites the scatter matrices."""
        model = fit_matcher_model(self._storage, snapshot, trainer)
        parts: dict[CheckpointPart, ArrayDict] = {"model": model.to_state()}
        saved_sequence = trainer.checkpoint_sequence
        if (
            force_checkpoint
            or saved_sequence is None
            or trainer.sequence - saved_sequence >= SCATTER_CHECKPOINT_INTERVAL
        ):
            parts["scatter"] = trainer.to_state()
        if is_manifold_stale(snapshot) or (saved_sequence is None and force_checkpoint):
            parts["manifold"] = fit_manifold(snapshot)

        pk, method = snapshot.collection_pk, trainer.hyperparameters.method
        with self._storage.write() as session:
            collection = session.collections.find_by_pk(pk, for_update=True)
            if collection is None:
                return
            if collection.version.model != snapshot.version.model:
                raise ModelVersionConflictError
            for part, state in parts.items():
                session.checkpoints.save(pk, snapshot.fingerprint, part, state)
            if "scatter" in parts:
                session.changes.trim(pk, trainer.sequence)
            session.collections.record_model(
                pk, method, trainer.sequence, has_manifold="manifold" in parts
            )
        if "scatter" in parts:
            trainer.checkpoint_sequence = trainer.sequence
        self._trainer, self._first_change_time = trainer, None

    def _erase_without_extractor(self, collection_pk: int, erasure_pks: set[int]) -> None:
        """Delete the checkpoints, so that erasures complete while the extractor is unavailable."""
        with self._storage.write() as session:
            if collection := session.collections.find_by_pk(collection_pk, for_update=True):
                clear_checkpoints(session, collection, collection.fingerprint)
        self._trainer, self.applied_erasure_pks = None, erasure_pks


def _lacks_checkpoint(snapshot: GallerySnapshot) -> bool:
    lacks_model = snapshot.model is None and snapshot.version.model > 0
    return lacks_model or (snapshot.manifold is None and is_manifold_stale(snapshot))
