"""IKNDA's Table 2: the area under the ROC curve (AUC) in 10-fold cross-validation."""

from collections import defaultdict
from itertools import product

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import print_header, print_row
from faceroll_core.evaluation.methods import Nonparametric, fit_lda

MAX_TRAINING_ROWS = 400  # per fold, to limit the run time
MAX_LANDMARKS = 100
PARAMETER_GRID = [
    Nonparametric(kernel_width, neighbor_count, MAX_LANDMARKS)
    for kernel_width, neighbor_count in product((0.5, 2.0, 8.0), (3, 9))
]
METHOD_NAMES = ("iknda", "knda", "kfd", "nda", "lda")


def compute_auc(fit, labels, vectors, train, test):
    """Return the test AUC of the leading discriminant, with its sign set by the training rows."""
    projection = fit(labels[train], vectors[train])
    train_scores, test_scores = (
        projection.transform(vectors[rows])[:, 0] for rows in (train, test)
    )
    is_positive = labels[train] == 1
    sign = np.sign(train_scores[is_positive].mean() - train_scores[~is_positive].mean())
    return roc_auc_score(labels[test], sign * test_scores)


def tune_methods(labels, vectors):
    """Return each method's fit function, with σ and κ validated on a third of the rows."""
    train, validation = train_test_split(
        np.arange(len(labels)), test_size=1 / 3, stratify=labels, random_state=0
    )

    def select_parameters(get_fit):
        return max(
            PARAMETER_GRID,
            key=lambda point: compute_auc(get_fit(point), labels, vectors, train, validation),
        )

    knda_parameters = select_parameters(lambda point: point.fit_knda)
    return {
        "iknda": knda_parameters.fit_iknda,
        "knda": knda_parameters.fit_knda,
        "kfd": select_parameters(lambda point: point.fit_kfd).fit_kfd,
        "nda": select_parameters(lambda point: point.fit_nda).fit_nda,
        "lda": fit_lda,
    }


def report_uci(resources):
    print_header("Data set", *METHOD_NAMES)
    for path in sorted(resources.require_path("uci").glob("*.csv")):
        table = np.loadtxt(path, delimiter=",")
        # The lowest label is the negative class: this makes thyroid's three classes binary.
        labels = (table[:, -1] != table[:, -1].min()).astype(int)
        aucs = defaultdict(list)
        for train, test in StratifiedKFold(10, shuffle=True, random_state=0).split(table, labels):
            train = np.random.default_rng(0).permutation(train)[:MAX_TRAINING_ROWS]
            vectors = StandardScaler().fit(table[train, :-1]).transform(table[:, :-1])
            for name, fit in tune_methods(labels[train], vectors[train]).items():
                aucs[name].append(compute_auc(fit, labels, vectors, train, test))
        print_row(path.stem, *(f"{100 * np.mean(aucs[name]):.1f}" for name in METHOD_NAMES))
