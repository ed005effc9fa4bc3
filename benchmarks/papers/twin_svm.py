"""A linear Twin SVM: per class, a hyperplane near its samples, with a margin to the others."""

import numpy as np
from scipy.optimize import minimize

SLACK_PENALTY = 1.0


def fit_twin_svm(points, is_positive):
    """Return a function from (n, d) points to flags: whether the positive hyperplane is nearer."""
    mean, std = points.mean(axis=0), points.std(axis=0)

    def build_design_matrix(samples):
        return np.column_stack([(samples - mean) / std, np.ones(len(samples))])

    positives, negatives = map(build_design_matrix, (points[is_positive], points[~is_positive]))
    hyperplanes = np.column_stack(
        [_fit_hyperplane(positives, negatives), _fit_hyperplane(negatives, positives)]
    )
    hyperplanes /= np.linalg.norm(hyperplanes[:-1], axis=0)
    return lambda samples: np.abs(build_design_matrix(samples) @ hyperplanes).argmin(axis=1) == 0


def _fit_hyperplane(in_class, out_of_class):
    """Solve the primal problem by Nelder-Mead. Mean losses weight both classes equally."""

    def compute_loss(hyperplane):
        slack = np.maximum(1 + out_of_class @ hyperplane, 0)
        return np.mean((in_class @ hyperplane) ** 2) / 2 + SLACK_PENALTY * slack.mean()

    initial_hyperplane = in_class.mean(axis=0) - out_of_class.mean(axis=0)
    initial_hyperplane[-1] = -1
    return minimize(compute_loss, initial_hyperplane, method="Nelder-Mead").x
