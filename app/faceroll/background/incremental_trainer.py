"""One collection's IKNDA scatter matrices, updated from its change log."""

import numpy as np

from faceroll.runtime.gallery_cache import GallerySnapshot
from faceroll.storage.session import Session
from faceroll_core.arrays import ArrayDict
from faceroll_core.matching.gallery import subsample_gallery
from faceroll_core.matching.hyperparameters import Hyperparameters
from faceroll_core.matching.labeled_embeddings import LabeledEmbeddings
from faceroll_core.subspace.iknda import Iknda

MAX_WORKING_SET_SIZE = 5000
# For a longer backlog, as in a bulk import, a batch fit is cheaper and gives the same matrices.
MAX_INCREMENTAL_UPDATES = 200
MIN_LANDMARK_FRACTION = 0.75


class IncrementalTrainer:
    def __init__(
        self, iknda: Iknda, hyperparameters: Hyperparameters, sequence: int, batch_fit_size: int
    ) -> None:
        self.iknda = iknda
        self.hyperparameters = hyperparameters
        self.sequence = sequence
        self.checkpoint_sequence: int | None = None
        self._batch_fit_size = batch_fit_size

    @classmethod
    def fit(
        cls, session: Session, snapshot: GallerySnapshot, hyperparameters: Hyperparameters
    ) -> IncrementalTrainer:
        extractor, settings = snapshot.profile.extractor, hyperparameters.iknda_settings
        pks = subsample_gallery(snapshot.gallery, MAX_WORKING_SET_SIZE).ids.tolist()
        samples = session.embeddings.load(extractor, pks)  # unquantized, unlike the gallery's
        if len(samples):
            iknda = Iknda.fit(settings, samples.ids, samples.labels, samples.embeddings)
        else:
            iknda = Iknda(settings, extractor.dimensions)
        return cls(iknda, hyperparameters, snapshot.version.sequence, len(samples))

    @classmethod
    def restore(
        cls, session: Session, snapshot: GallerySnapshot, method: str
    ) -> IncrementalTrainer:
        """Load the checkpoint, or fit if it is corrupt, was cleared or has a deleted sample."""
        state = session.checkpoints.load(snapshot.collection_pk, snapshot.fingerprint, "scatter")
        if not state:
            return cls.fit(session, snapshot, Hyperparameters(method))
        hyperparameters = Hyperparameters.from_state(state)
        pks = state["ids"].tolist() if "ids" in state else []
        samples = session.embeddings.load(snapshot.profile.extractor, pks)
        if not 0 < len(samples) == len(pks):
            return cls.fit(session, snapshot, hyperparameters)
        iknda = Iknda.from_state(state, samples.ids, samples.embeddings)
        trainer = cls(iknda, hyperparameters, int(state["sequence"]), int(state["fitted_on"]))
        trainer.checkpoint_sequence = trainer.sequence
        return trainer

    def apply_changes(self, session: Session, snapshot: GallerySnapshot) -> IncrementalTrainer:
        """Return this trainer with the log replayed, or a new one if a batch fit is due."""
        sequence = snapshot.version.sequence
        pks = session.changes.list_changed_samples(snapshot.collection_pk, self.sequence, sequence)
        if pks is not None and len(pks) <= MAX_INCREMENTAL_UPDATES:
            self._replace_samples(pks, session.embeddings.load(snapshot.profile.extractor, pks))
            self.sequence = sequence
            if not self._needs_refit():
                return self
        return self.fit(session, snapshot, self.hyperparameters)

    def to_state(self) -> ArrayDict:
        return {
            **self.hyperparameters.to_state(),
            **self.iknda.to_state(),
            "sequence": np.array(self.sequence),
            "fitted_on": np.array(self._batch_fit_size),
        }

    def _replace_samples(self, changed_pks: list[int], samples: LabeledEmbeddings) -> None:
        for pk in changed_pks:
            if pk in self.iknda:
                self.iknda.remove(pk)
        for pk, label, embedding in zip(
            samples.ids, samples.labels, samples.embeddings, strict=True
        ):
            if len(self.iknda) >= MAX_WORKING_SET_SIZE:  # evict the oldest non-landmark
                self.iknda.remove(int(np.setdiff1d(self.iknda.ids, self.iknda.landmark_ids).min()))
            self.iknda.add(int(pk), int(label), embedding)

    def _needs_refit(self) -> bool:
        """Return whether many landmarks were deleted, or the working set has doubled."""
        sample_count = len(self.iknda)
        max_landmarks = min(sample_count, self.iknda.settings.max_landmarks)
        has_doubled = sample_count >= 2 * max(self._batch_fit_size, max_landmarks, 1)
        return has_doubled or len(self.iknda.landmark_ids) < MIN_LANDMARK_FRACTION * max_landmarks
