"""Fits the matcher model and the GILTSA manifold that are saved as checkpoints."""

from itertools import batched

import numpy as np

from faceroll.background.incremental_trainer import IncrementalTrainer
from faceroll.runtime.chips import try_decode_chip
from faceroll.runtime.gallery_cache import GallerySnapshot
from faceroll.storage.session import Storage
from faceroll_core.arrays import ArrayDict, FloatArray, IntArray
from faceroll_core.matching.gallery import subsample_gallery
from faceroll_core.matching.model import MatcherModel
from faceroll_core.matching.probes import THUMBNAIL_SHAPE, compute_thumbnails
from faceroll_core.matching.validation import validate_gallery
from faceroll_core.subspace.giltsa import Giltsa

MAX_BATCH_FIT_SAMPLES = 2000
MIN_MANIFOLD_SAMPLES = 20
CHIP_BATCH_SIZE = 200


class ThumbnailCache:
    """Loads the chip thumbnails that F2DLDA reads, for one fit. An unreadable one is zero."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._thumbnails: dict[int, FloatArray] = {}

    def __call__(self, pks: IntArray) -> FloatArray:
        missing_pks = set(pks.tolist()) - self._thumbnails.keys()
        with self._storage.read() as session:
            for batch_pks in batched(missing_pks, CHIP_BATCH_SIZE, strict=False):
                for pk, chip in session.samples.find_chips(batch_pks).items():
                    if decoded_chip := try_decode_chip(chip):
                        self._thumbnails[pk] = compute_thumbnails([decoded_chip])[0]
        zeros = np.zeros(np.prod(THUMBNAIL_SHAPE), np.float32)
        return np.array([self._thumbnails.get(pk, zeros) for pk in pks.tolist()])


def fit_matcher_model(
    storage: Storage, snapshot: GallerySnapshot, trainer: IncrementalTrainer
) -> MatcherModel:
    hyperparameters, thumbnails = trainer.hyperparameters, ThumbnailCache(storage)
    gallery, priors = snapshot.gallery, snapshot.profile.priors
    calibration = validate_gallery(
        snapshot.matcher.ordinary_gallery, hyperparameters, priors, thumbnails
    ).calibration
    if hyperparameters.method == "iknda":
        return MatcherModel(hyperparameters.solve(trainer.iknda), calibration)
    samples = subsample_gallery(gallery, MAX_BATCH_FIT_SAMPLES)
    reranker = hyperparameters.fit(hyperparameters.build_inputs(samples, thumbnails))
    return MatcherModel(reranker, calibration)


def is_manifold_stale(snapshot: GallerySnapshot) -> bool:
    """Return whether the gallery doubled or lost a fitted sample, which GILTSA cannot remove."""
    live_pks = snapshot.gallery.ids[snapshot.gallery.get_live_rows()]
    if snapshot.manifold is None:
        return len(live_pks) >= MIN_MANIFOLD_SAMPLES
    fitted_pks = snapshot.manifold.ids
    has_doubled = min(len(live_pks), MAX_BATCH_FIT_SAMPLES) > 2 * len(fitted_pks)
    return has_doubled or not np.isin(fitted_pks, live_pks).all()


def fit_manifold(snapshot: GallerySnapshot) -> ArrayDict:
    """Return the checkpoint state, which is empty below MIN_MANIFOLD_SAMPLES."""
    samples = subsample_gallery(snapshot.gallery, MAX_BATCH_FIT_SAMPLES)
    if len(samples) < MIN_MANIFOLD_SAMPLES:
        return {}
    state = Giltsa.fit(samples.ids, samples.labels, samples.embeddings).to_state()
    del state["samples"]  # loaded by id, so that a refit after a deletion writes little
    return state
