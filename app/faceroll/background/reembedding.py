"""Recomputes templates from chips: damaged ones, or all of them for another extractor.

A new extractor's templates are stored beside the old ones, until one transaction switches.
"""

import logging

from faceroll.domain import Collection
from faceroll.runtime.chips import try_decode_chip
from faceroll.runtime.gallery_cache import GallerySnapshot
from faceroll.runtime.profiles import ProfileManager
from faceroll.storage.repositories.feedback import Rejection, hash_event_id
from faceroll.storage.session import Session, Storage
from faceroll_core.arrays import FloatArray
from faceroll_core.matching.hyperparameters import Hyperparameters
from faceroll_core.model_registry import Profile
from faceroll_core.pipeline import EncodedChip

CHIP_BATCH_SIZE = 16

log = logging.getLogger(__name__)


class ReembeddingJob:
    def __init__(self, storage: Storage, profiles: ProfileManager) -> None:
        self.is_running = False
        self._storage = storage
        self._profiles = profiles
        self._last_pk = 0
        self._damaged_chip_pks: set[int] = set()
        # The last sample pk embedded with each earlier extractor that liveness examples have.
        self._liveness_cursors: dict[str, int] | None = None
        self._liveness_sequence: int | None = None  # of the change log, when those were complete

    def run_step(self, collection: Collection) -> bool:
        """Re-embed one batch. Return whether the collection switched to the new extractor."""
        profile = self._profiles.find_target_profile(collection)
        self.is_running = profile is not None or self._embed_for_liveness_examples(collection)
        if profile is None:
            return False
        if not (pks := self._list_missing_pks(collection.pk, profile, self._last_pk)):
            self._last_pk = 0
            return self._switch_extractor(collection.pk, profile)
        self._embed_chips(collection.pk, profile, pks, is_serving=False)
        self._last_pk = pks[-1]
        return False

    def repair_templates(self, snapshot: GallerySnapshot) -> bool:
        """Recompute one batch of corrupt templates. Return whether there was any to try."""
        if pks := sorted(snapshot.damaged_pks - self._damaged_chip_pks)[:CHIP_BATCH_SIZE]:
            log.warning("recomputing damaged templates", extra={"sample_count": len(pks)})
            self._embed_chips(snapshot.collection_pk, snapshot.profile, pks, is_serving=True)
        return bool(pks)

    def _embed_chips(
        self, collection_pk: int, profile: Profile, pks: list[int], *, is_serving: bool
    ) -> None:
        with self._storage.read() as session:
            chips = session.samples.find_chips(pks)
        chips = {pk: chip for pk, chip in chips.items() if try_decode_chip(chip)}
        self._damaged_chip_pks.update(pk for pk in pks if pk not in chips)
        if not chips:
            return
        templates, _ = self._profiles.get_pipeline(profile).extract_templates(list(chips.values()))
        with self._storage.write() as session:
            session.collections.find_by_pk(collection_pk, for_update=True)
            live_pks = [sample.pk for sample in session.samples.list_by_pks(chips)]
            for pk, template in zip(chips, templates, strict=True):
                if pk in live_pks:
                    session.embeddings.replace(pk, profile.extractor.fingerprint, template)
            if is_serving:
                session.changes.append(collection_pk, live_pks)

    def _embed_for_liveness_examples(self, collection: Collection) -> bool:
        """Embed one batch with each earlier extractor that liveness examples have.

        Examples have no chip, and deleting a person erases those that cannot be compared with the
        person's templates. Return whether there was a batch.
        """
        if self._liveness_sequence == collection.version.sequence:
            return False
        if self._liveness_cursors != {}:  # new examples always have the serving fingerprint
            with self._storage.read() as session:
                fingerprints = session.liveness.list_fingerprints(collection.pk)
            cursors = self._liveness_cursors or {}
            self._liveness_cursors = {
                fingerprint: cursors.get(fingerprint, 0)
                for fingerprint in fingerprints - {collection.fingerprint}
            }
        for fingerprint, last_pk in self._liveness_cursors.items():
            profile = self._profiles.find_profile(fingerprint)
            if profile and (pks := self._list_missing_pks(collection.pk, profile, last_pk)):
                self._embed_chips(collection.pk, profile, pks, is_serving=False)
                self._liveness_cursors[fingerprint] = pks[-1]
                return True
        self._liveness_sequence = collection.version.sequence
        return False

    def _list_missing_pks(self, collection_pk: int, profile: Profile, after_pk: int) -> list[int]:
        with self._storage.read() as session:
            return session.embeddings.list_missing(
                collection_pk, profile.extractor.fingerprint, after_pk, CHIP_BATCH_SIZE
            )

    def _embed_rejections(
        self, collection_pk: int, profile: Profile
    ) -> dict[Rejection, FloatArray | None]:
        """Map each rejection that lacks `profile`'s template to it, or to None without a chip."""
        fingerprint, pipeline = profile.extractor.fingerprint, self._profiles.get_pipeline(profile)
        with self._storage.read() as session:
            rejections = session.feedback.list_missing_rejections(collection_pk, fingerprint)
            chips = _find_event_chips(session, collection_pk, {r.event_hash for r in rejections})
        embeddings = {
            event_hash: profile.priors.normalize(pipeline.extract_templates([chip])[0])[0]
            for event_hash, chip in chips.items()
            if try_decode_chip(chip)
        }
        return {rejection: embeddings.get(rejection.event_hash) for rejection in rejections}

    def _switch_extractor(self, collection_pk: int, profile: Profile) -> bool:
        fingerprint = profile.extractor.fingerprint
        embeddings = self._embed_rejections(collection_pk, profile)
        with self._storage.write() as session:
            collection = session.collections.find_by_pk(collection_pk, for_update=True)
            limit = len(self._damaged_chip_pks) + 1
            missing_pks = session.embeddings.list_missing(collection_pk, fingerprint, 0, limit)
            rejections = session.feedback.list_missing_rejections(collection_pk, fingerprint)
            is_complete = self._damaged_chip_pks.issuperset(missing_pks)
            if not (collection and is_complete and rejections == embeddings.keys()):
                return False
            for rejection, embedding in embeddings.items():
                if embedding is not None:
                    session.feedback.add_rejection(collection_pk, rejection, fingerprint, embedding)
            fingerprints = {fingerprint, *session.liveness.list_fingerprints(collection_pk)}
            session.embeddings.delete_other_fingerprints(collection_pk, fingerprints)
            clear_checkpoints(session, collection, fingerprint)
            session.collections.set_extractor(collection_pk, profile.name, fingerprint)
        self._liveness_cursors = self._liveness_sequence = None
        if count := sum(embedding is None for embedding in embeddings.values()):
            log.warning(
                "rejections without a chip do not apply to the new extractor",
                extra={"collection_pk": collection_pk, "rejection_count": count},
            )
        return True


def _find_event_chips(
    session: Session, collection_pk: int, event_hashes: set[str]
) -> dict[str, EncodedChip]:
    """Return the chips of the events with `event_hashes` that still have one, by hash."""
    if not event_hashes:
        return {}
    hashes_by_pk = {
        pk: event_hash
        for pk, event_id in session.events.iter_ids_with_faces(collection_pk)
        if (event_hash := hash_event_id(event_id)) in event_hashes
    }
    faces = session.events.find_faces(hashes_by_pk)
    return {hashes_by_pk[pk]: face.chip for pk, face in faces.items()}


def clear_checkpoints(session: Session, collection: Collection, next_fingerprint: str) -> None:
    """Delete the checkpoints and change log, so that every process reloads from the samples.

    The hyperparameters that a retrain found are kept, for the extractor with `next_fingerprint`.
    """
    state = session.checkpoints.load(collection.pk, collection.fingerprint, "scatter")
    session.checkpoints.delete_all(collection.pk)
    if state:
        hyperparameter_state = Hyperparameters.from_state(state).to_state()
        session.checkpoints.save(collection.pk, next_fingerprint, "scatter", hyperparameter_state)
    session.changes.trim(collection.pk, collection.version.sequence)
    session.collections.invalidate_caches(collection.pk)
