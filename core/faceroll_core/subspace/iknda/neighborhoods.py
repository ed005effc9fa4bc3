"""IKNDA's working set, and the per-class nearest-neighbor search that defines the terms of S_B.

Every distance and radius in this module is squared.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from faceroll_core.arrays import FloatArray, IntArray
from faceroll_core.subspace.distances import compute_squared_distances, compute_squared_norms

NO_INDEX = -1
SEARCH_BATCH_SIZE = 128
# Bound on the rounding error of a distance, relative to the sum of the two squared norms.
RELATIVE_DISTANCE_ERROR = 1e-10


class GrowableArray:
    """An array with spare capacity, so that appending a row takes amortized constant time."""

    def __init__(self, values: NDArray[Any]) -> None:
        self._buffer = np.array(values, order="C")
        self.values = self._buffer

    def append(self, row: Any) -> None:
        count = len(self.values)
        if count == len(self._buffer):
            self._buffer = np.zeros((count + count // 4 + 16, *np.shape(row)), self.values.dtype)
            self._buffer[:count] = self.values
        self._buffer[count] = row
        self.values = self._buffer[: count + 1]

    def swap_remove(self, row: int) -> None:
        """Replace `row` with the last row, and zero the freed slot so that no copy remains."""
        self.values[row] = self.values[-1]
        self.values[-1] = 0
        self.values = self.values[:-1]


class WorkingSet:
    """The ids, labels and float64 vectors of N samples, one per row."""

    def __init__(self, ids: IntArray, labels: IntArray, vectors: FloatArray) -> None:
        self.ids = GrowableArray(np.asarray(ids, np.int64))
        self.labels = GrowableArray(np.asarray(labels, np.int64))
        self.vectors = GrowableArray(np.asarray(vectors, np.float64))
        self.squared_norms = GrowableArray(compute_squared_norms(self.vectors.values))
        hashes = [_hash_vector(vector) for vector in self.vectors.values]
        self._hashes = GrowableArray(np.array(hashes, np.int64))

    def __len__(self) -> int:
        return len(self.ids.values)

    def append(self, sample_id: int, label: int, vector: FloatArray) -> None:
        self.ids.append(sample_id)
        self.labels.append(label)
        self.vectors.append(vector)
        self.squared_norms.append(compute_squared_norms(vector))
        self._hashes.append(_hash_vector(vector))

    def swap_remove(self, row: int) -> None:
        for array in (self.ids, self.labels, self.vectors, self.squared_norms, self._hashes):
            array.swap_remove(row)

    def compute_distances(self, rows: IntArray) -> FloatArray:
        """Return (n, N) distances from (n,) `rows`, accurate to `compute_error_bounds`."""
        vectors = self.vectors.values
        return compute_squared_distances(vectors[rows], vectors, self.squared_norms.values)

    def compute_error_bounds(self, rows: IntArray) -> FloatArray:
        """Return (n,) bounds on the rounding error in each row of `compute_distances`."""
        squared_norms = self.squared_norms.values
        return RELATIVE_DISTANCE_ERROR * (squared_norms[rows] + squared_norms.max())

    def compute_stable_distances(self, rows: IntArray, columns: IntArray) -> FloatArray:
        """Return distances from `rows` to `columns` whose ranking is independent of storage order.

        The rounding error of a matrix product varies with position. Exact duplicates therefore
        share the first one's distance, and rows with a near duplicate are recomputed directly.
        """
        _, first_rows, hash_indices = np.unique(
            self._hashes.values, return_index=True, return_inverse=True
        )
        canonical_rows = first_rows[hash_indices]
        distances = self.compute_distances(rows)
        distances[np.arange(len(rows)), canonical_rows[rows]] = 0
        is_canonical = canonical_rows == np.arange(len(self))
        is_near = (distances < self.compute_error_bounds(rows)[:, None]) & is_canonical
        has_near_duplicate = np.count_nonzero(is_near, axis=1) > 1
        if has_near_duplicate.any():
            vectors = self.vectors.values
            distances[has_near_duplicate] = cdist(
                vectors[rows[has_near_duplicate]], vectors, "sqeuclidean"
            )
        return distances.take(canonical_rows[columns], axis=1)


class Neighborhoods(NamedTuple):
    """For each of n samples, 1 + R groups of neighbors: its class, then the R nearest others."""

    members: IntArray  # (n, 1 + R, κ) rows, nearest first, padded with NO_INDEX
    group_radii: FloatArray  # (n, 1 + R) distance to each group's farthest member
    search_radii: FloatArray  # (n,) distance to the R-th other class; infinite if there is none

    @classmethod
    def create_empty(
        cls, sample_count: int, neighbor_count: int, class_count: int
    ) -> Neighborhoods:
        return cls(
            np.full((sample_count, 1 + class_count, neighbor_count), NO_INDEX, np.int32),
            np.zeros((sample_count, 1 + class_count)),
            np.full(sample_count, np.inf),
        )

    def take_rows(self, rows: IntArray) -> Neighborhoods:
        return Neighborhoods(self.members[rows], self.group_radii[rows], self.search_radii[rows])

    def concatenate(self, other: Neighborhoods) -> Neighborhoods:
        return Neighborhoods(
            np.vstack([self.members, other.members]),
            np.vstack([self.group_radii, other.group_radii]),
            np.append(self.search_radii, other.search_radii),
        )

    def compute_boundary_weights(self, sigma: float, gamma: float) -> FloatArray:
        """Return the (n, R) ψ of Eq. 10, measured in kernel space; 0 for an empty group."""
        kernel_radii = np.sqrt(-2 * np.expm1(self.group_radii / -sigma))
        smaller = np.minimum(kernel_radii[:, :1], kernel_radii[:, 1:])
        larger = np.maximum(kernel_radii[:, :1], kernel_radii[:, 1:])
        has_members = self.members[:, :, 0] != NO_INDEX
        is_defined = has_members[:, :1] & (larger > 0)
        ratio = np.divide(smaller, larger, out=np.ones_like(larger), where=is_defined)
        return has_members[:, 1:] * ratio**gamma / (1 + ratio**gamma)


def find_neighborhoods(
    samples: WorkingSet,
    rows: IntArray,
    neighbor_count: int,
    class_count: int,
    excluded_row: int = NO_INDEX,
) -> Neighborhoods:
    """Search for the neighbors of `rows`, ignoring `excluded_row`. Lower ids win ties."""
    result = Neighborhoods.create_empty(len(rows), neighbor_count, class_count)
    for start in range(0, len(rows), SEARCH_BATCH_SIZE):
        batch = slice(start, start + SEARCH_BATCH_SIZE)
        result.members[batch], result.search_radii[batch] = _search_batch(
            samples, rows[batch], neighbor_count, class_count, excluded_row
        )
        result.group_radii[batch] = _compute_group_radii(
            samples.vectors.values, rows[batch], result.members[batch]
        )
    return result


def find_affected_rows(
    new_row: int, samples: WorkingSet, neighborhoods: Neighborhoods, distances: FloatArray
) -> IntArray:
    """Return the rows whose neighborhoods `new_row` may enter, given its (N,) `distances`."""
    labels = samples.labels.values
    nearest_members = neighborhoods.members[:, :, 0]
    is_same_class = (labels[nearest_members] == labels[new_row]) & (nearest_members != NO_INDEX)
    is_same_class[:, 0] = labels == labels[new_row]
    radii = neighborhoods.search_radii.copy()
    rows, groups = np.nonzero(is_same_class)
    is_full = neighborhoods.members[rows, groups, -1] != NO_INDEX
    radii[rows] = np.where(is_full, neighborhoods.group_radii[rows, groups], np.inf)
    return np.flatnonzero(distances <= radii + samples.compute_error_bounds(np.array([new_row])))


def _search_batch(
    samples: WorkingSet, rows: IntArray, neighbor_count: int, class_count: int, excluded_row: int
) -> tuple[IntArray, FloatArray]:
    """Return the members and search radii of `rows`.

    Group 0 is the sample's class. Each further group is the class of the nearest unvisited sample.
    """
    row_by_column = np.argsort(samples.ids.values)  # columns are in id order, which breaks ties
    column_by_row = np.argsort(row_by_column)
    labels = samples.labels.values[row_by_column]
    columns_by_class = np.argsort(labels, kind="stable")
    _, class_indices, class_sizes = np.unique(labels, return_inverse=True, return_counts=True)
    class_ends = class_sizes.cumsum()
    first, last = (class_ends - class_sizes)[class_indices], (class_ends - 1)[class_indices]

    batch_rows = np.arange(len(rows))[:, None]
    nearest = column_by_row[rows]
    distances = samples.compute_stable_distances(rows, row_by_column)
    distances[batch_rows[:, 0], nearest] = np.inf
    if excluded_row != NO_INDEX:
        distances[:, column_by_row[excluded_row]] = np.inf

    members, _, search_radii = Neighborhoods.create_empty(len(rows), neighbor_count, class_count)
    for group in range(min(1 + class_count, len(class_sizes))):
        if group:
            nearest = distances.argmin(axis=1)
        indices = first[nearest, None] + np.arange(class_sizes[class_indices[nearest]].max())
        columns = columns_by_class[np.minimum(indices, last[nearest, None])]
        is_in_class = indices <= last[nearest, None]
        class_distances = np.where(is_in_class, distances[batch_rows, columns], np.inf)
        distances[batch_rows, columns] = np.inf
        order = np.argsort(class_distances, axis=1, kind="stable")[:, :neighbor_count]
        members[:, group, : order.shape[1]] = np.where(
            class_distances[batch_rows, order] < np.inf,
            row_by_column[columns[batch_rows, order]],
            NO_INDEX,
        )
        if group == class_count:
            search_radii = class_distances.min(axis=1)
    return members, search_radii


def _compute_group_radii(vectors: FloatArray, rows: IntArray, members: IntArray) -> FloatArray:
    """Compute the radii by subtraction, since the ratio ψ amplifies rounding error near zero."""
    group_sizes = np.count_nonzero(members != NO_INDEX, axis=2)
    farthest_members = np.take_along_axis(members, group_sizes[:, :, None] - 1, axis=2)[:, :, 0]
    differences = vectors[farthest_members]
    differences -= vectors[rows, None]
    return np.where(group_sizes > 0, compute_squared_norms(differences), 0)


def _hash_vector(vector: FloatArray) -> int:
    return hash((vector + 0.0).tobytes())  # adding zero normalizes −0.0 to 0.0
