"""The retrain job: search hyperparameters on a snapshot, then refit on the latest samples."""

import logging
from collections.abc import Iterator
from typing import Any

from faceroll.background.model_fitting import ThumbnailCache
from faceroll.background.model_updater import ModelUpdater
from faceroll.domain import Collection, CollectionReference, Job, JobState
from faceroll.errors import ServiceError, StorageError
from faceroll.runtime.gallery_cache import GalleryCache, GallerySnapshot
from faceroll.storage.session import Storage
from faceroll_core.matching.calibration import ImpostorPriors, compute_threshold
from faceroll_core.matching.hyperparameter_search import Trial, search_hyperparameters
from faceroll_core.matching.summary import describe_calibration, get_gom_weight

SEARCH_PROGRESS_FRACTION = 0.9

log = logging.getLogger(__name__)


def run_retrain_job(
    storage: Storage, galleries: GalleryCache, updater: ModelUpdater, job: Job
) -> Iterator[None]:
    """Yield between trials, so that the scheduler can process enrollments and deletions."""

    def set_state(state: JobState, **fields: Any) -> None:
        with storage.write() as session:
            session.jobs.set_state(job.pk, state, **fields)

    def load_latest() -> tuple[Collection, GallerySnapshot]:
        with storage.read() as session:
            collection = session.collections.get(CollectionReference.from_pk(job.collection_pk))
            return collection, galleries.get_snapshot(session, collection)

    try:
        set_state("running")
        collection, snapshot = load_latest()
        trials = search_hyperparameters(
            snapshot.gallery,
            updater.get_hyperparameters(snapshot, collection.method),
            job.method,
            snapshot.profile.priors,
            ThumbnailCache(storage),
        )
        _, initial_trial = next(trials)
        best_trial = initial_trial
        for progress, best_trial in trials:  # noqa: B007
            set_state("running", progress=round(SEARCH_PROGRESS_FRACTION * progress, 2))
            yield
        updater.refit(load_latest()[1], best_trial.hyperparameters)
        report = {
            "before": _summarize_trial(
                initial_trial, snapshot.profile.priors, collection.target_fpir
            ),
            "after": _summarize_trial(best_trial, snapshot.profile.priors, collection.target_fpir),
        }
        set_state("done", progress=1.0, report=report)
    except StorageError:
        raise  # the job restarts when the database is available again
    except ServiceError as error:
        set_state("failed", error=error.detail)
    except Exception:
        log.exception("retrain job failed")
        set_state("failed", error="Retraining failed. The previous model is still in use.")


def _summarize_trial(trial: Trial, priors: ImpostorPriors, target_fpir: float) -> dict[str, Any]:
    """Return aggregate figures, under the keys that the API shows and jobs.report stores."""
    hyperparameters = trial.hyperparameters
    settings = {
        "method": hyperparameters.method,
        "sigma": hyperparameters.sigma,
        "neighbours": hyperparameters.neighbours,
        "regularisation": hyperparameters.regularisation,
        "max_landmarks": hyperparameters.max_landmarks,
    }
    calibration, person_count = trial.validation.calibration, trial.validation.person_count
    threshold = compute_threshold(calibration.impostor_std, target_fpir, person_count)
    return {
        "settings": settings,
        "rerank_weight": calibration.weights.rerank,
        "gom_weight": get_gom_weight(calibration, priors),
        "threshold": round(threshold, 4),
        "photos_held_back": len(calibration.mated_scores),
        "rank1": calibration.compute_tpir(threshold=0),
        "named_right": calibration.compute_tpir(threshold),
        "summary": describe_calibration(calibration, priors, hyperparameters.method),
    }
