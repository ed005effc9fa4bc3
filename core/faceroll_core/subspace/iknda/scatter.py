"""IKNDA's scatter matrices, and the terms of S_B that change when a sample is added or removed.

Both matrices have the form Kᵀ C K, where K (N, m) holds kernel values and C (N, N) is sparse.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg.blas import dsyrk

from faceroll_core.arrays import FloatArray, IntArray
from faceroll_core.subspace.iknda.neighborhoods import (
    NO_INDEX,
    GrowableArray,
    Neighborhoods,
    WorkingSet,
    find_affected_rows,
    find_neighborhoods,
)


@dataclass(frozen=True)
class IkndaSettings:
    """The parameters that define the scatter matrices. Changing one requires a batch fit."""

    sigma: float  # σ in exp(−‖x − x'‖²/σ)
    neighbor_count: int = 3  # κ, per class
    neighbor_class_count: int = 8  # R, the other classes that each sample is compared with
    gamma: float = 2.0  # γ, the decay of ψ with distance from the class boundary
    max_landmarks: int = 512

    def __post_init__(self) -> None:
        if not 0 < self.sigma < np.inf:
            raise ValueError(f"sigma must be positive and finite, got {self.sigma}")
        if not self.gamma >= 0:
            raise ValueError(f"gamma must be non-negative, got {self.gamma}")
        counts = self.neighbor_count, self.neighbor_class_count, self.max_landmarks
        if min(counts) < 1:
            raise ValueError(
                "neighbor_count, neighbor_class_count and max_landmarks must be at least 1, "
                f"got {counts}"
            )


class ScatterMatrix:
    """A symmetric (m, m) matrix. Storing only its upper triangle halves the cost of an update."""

    def __init__(self, matrix: FloatArray) -> None:
        """Take the matrix, or its upper triangle as `to_packed` returns it."""
        if matrix.ndim == 1:
            size = math.isqrt(2 * len(matrix))
            packed, matrix = matrix, np.zeros((size, size))
            matrix[np.triu_indices(size)] = packed
        self._upper = np.asfortranarray(np.triu(matrix))

    def to_packed(self) -> FloatArray:
        return self._upper[np.triu_indices(len(self._upper))]

    def to_array(self) -> FloatArray:
        return self._upper + np.triu(self._upper, 1).T

    def add_outer_products(self, directions: FloatArray, weights: FloatArray) -> None:
        """Add Σ w l lᵀ for (t, m) `directions` l and (t,) `weights` w of either sign."""
        for sign in (1.0, -1.0):
            has_sign = sign * weights > 0
            scaled = directions[has_sign] * np.sqrt(sign * weights[has_sign, None])
            if scaled.size:
                self._upper = dsyrk(sign, scaled.T, beta=1.0, c=self._upper, overwrite_c=True)

    def append_landmark(self, column: FloatArray) -> None:
        """Border the matrix with an (m + 1,) `column`, whose last entry is on the diagonal."""
        self._upper = np.asfortranarray(np.pad(self._upper, (0, 1)))
        self._upper[:, -1] = column

    def delete_landmark(self, index: int) -> None:
        self._upper = np.asfortranarray(np.delete(np.delete(self._upper, index, 0), index, 1))


class ScatterTerms(NamedTuple):
    """Terms ψ l lᵀ of Eq. 9, where l is a sample minus the mean of a neighbor group (Eq. 11)."""

    rows: IntArray  # (t,)
    neighbors: IntArray  # (t, κ), padded with NO_INDEX
    weights: FloatArray  # (t,)

    @classmethod
    def from_groups(cls, rows: IntArray, groups: IntArray, weights: FloatArray) -> ScatterTerms:
        """Collect the nonzero terms of (n,) `rows`, (n, R, κ) `groups` and (n, R) `weights`."""
        samples, columns = np.nonzero(weights)
        return cls(rows[samples], groups[samples, columns], weights[samples, columns])

    @classmethod
    def from_difference(
        cls,
        rows: IntArray,
        old_groups: IntArray,
        old_weights: FloatArray,
        new_groups: IntArray,
        new_weights: FloatArray,
    ) -> ScatterTerms:
        """Subtract the old terms from the new. An unchanged group leaves only its change in ψ."""
        is_unchanged = (old_groups[:, :, None] == new_groups[:, None, :]).all(axis=3)
        added_weights = new_weights - (is_unchanged * old_weights[:, :, None]).sum(axis=1)
        removed_weights = old_weights * ~is_unchanged.any(axis=2)
        return cls.from_groups(
            rows, np.hstack([new_groups, old_groups]), np.hstack([added_weights, -removed_weights])
        )

    def build_difference_matrix(self, sample_count: int) -> sparse.csr_array:
        """Return the sparse (t, N) matrix that maps K to the directions l."""
        columns = np.column_stack([self.rows, self.neighbors])
        is_valid = columns != NO_INDEX
        entry_counts = is_valid.sum(axis=1)
        values = is_valid / (1.0 - entry_counts[:, None])
        values[:, 0] = 1
        return sparse.csr_array(
            (values[is_valid], columns[is_valid], np.append(0, entry_counts.cumsum())),
            shape=(len(columns), sample_count),
        )

    def apply_laplacian(self, kernel: FloatArray) -> FloatArray:
        """Return C K for the (N, m) `kernel` K, where C = Dᵀ ψ D and D is the difference matrix."""
        differences = self.build_difference_matrix(len(kernel))
        weighted = differences.T @ sparse.diags_array(self.weights)
        if kernel.shape[1] == 1:  # two products with one column cost less than forming C
            return weighted @ (differences @ kernel)
        return (weighted @ differences) @ kernel


class NeighborGraph:
    """The neighborhoods of all `samples`, row for row. They are searched for unless given."""

    def __init__(
        self,
        settings: IkndaSettings,
        samples: WorkingSet,
        neighborhoods: Neighborhoods | None = None,
    ) -> None:
        self._settings = settings
        self._samples = samples
        self._empty_row = Neighborhoods.create_empty(
            1, settings.neighbor_count, settings.neighbor_class_count
        )
        neighborhoods = neighborhoods or self._search_rows(np.arange(len(samples)))
        self._arrays = [GrowableArray(array) for array in neighborhoods]

    @property
    def neighborhoods(self) -> Neighborhoods:
        return Neighborhoods(*(array.values for array in self._arrays))

    def compute_terms(self) -> ScatterTerms:
        """Return all terms of S_B."""
        rows = np.arange(len(self._samples))
        return ScatterTerms.from_groups(rows, *self._weight_groups(self.neighborhoods))

    def link_last_sample(self, distances: FloatArray) -> ScatterTerms:
        """Link the sample just appended, given its (N,) squared distances. Return S_B's delta."""
        for array, empty in zip(self._arrays, self._empty_row, strict=True):
            array.append(empty[0])
        new_row = len(self._samples) - 1
        rows = find_affected_rows(new_row, self._samples, self.neighborhoods, distances)
        return self._replace_rows(rows, self._search_rows(rows))

    def unlink_sample(self, row: int) -> ScatterTerms:
        """Clear the neighborhood of `row` and replace it in all others. Return S_B's delta."""
        rows = np.flatnonzero((self.neighborhoods.members == row).any(axis=(1, 2)))
        replacements = self._search_rows(rows, excluded_row=row).concatenate(self._empty_row)
        return self._replace_rows(np.append(rows, row), replacements)

    def swap_remove(self, row: int) -> None:
        """Replace the unlinked `row` with the last row, as `WorkingSet.swap_remove` does."""
        for array in self._arrays:
            array.swap_remove(row)
        members = self.neighborhoods.members
        members[members == len(members)] = row

    def _search_rows(self, rows: IntArray, excluded_row: int = NO_INDEX) -> Neighborhoods:
        settings = self._settings
        return find_neighborhoods(
            self._samples,
            rows,
            settings.neighbor_count,
            settings.neighbor_class_count,
            excluded_row,
        )

    def _weight_groups(self, neighborhoods: Neighborhoods) -> tuple[IntArray, FloatArray]:
        """Return the (n, R, κ) groups of the neighboring classes and their (n, R) weights ψ."""
        weights = neighborhoods.compute_boundary_weights(self._settings.sigma, self._settings.gamma)
        return neighborhoods.members[:, 1:], weights

    def _replace_rows(self, rows: IntArray, new: Neighborhoods) -> ScatterTerms:
        old = self.neighborhoods.take_rows(rows)
        for array, values in zip(self.neighborhoods, new, strict=True):
            array[rows] = values
        return ScatterTerms.from_difference(
            rows, *self._weight_groups(old), *self._weight_groups(new)
        )
