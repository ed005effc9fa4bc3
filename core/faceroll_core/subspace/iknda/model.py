"""IKNDA's batch fit, incremental updates and checkpoint.

A sample is represented by its kernel values against m landmark samples. Adding or removing one
recomputes only the scatter terms that change. The paper's Eq. 12–19 keep the old weights ψ; here
they are updated too, so the result equals the batch fit for any order of insertion.
"""

from typing import Self

import numpy as np

from faceroll_core.arrays import ArrayDict, FloatArray, IntArray
from faceroll_core.subspace.distances import compute_squared_distances
from faceroll_core.subspace.iknda.neighborhoods import GrowableArray, Neighborhoods, WorkingSet
from faceroll_core.subspace.iknda.scatter import (
    IkndaSettings,
    NeighborGraph,
    ScatterMatrix,
    ScatterTerms,
)
from faceroll_core.subspace.kernel import (
    KernelProjection,
    compute_gaussian_kernel,
    select_landmarks,
)
from faceroll_core.subspace.linear import solve_discriminants, subtract_class_means
from faceroll_core.subspace.projection import validate_samples


class Iknda:
    """The scatter matrices of a changing set of samples. Not thread-safe."""

    def __init__(self, settings: IkndaSettings, dimensions: int) -> None:
        self.settings = settings
        self.dimensions = dimensions
        no_ids = np.empty(0, np.int64)
        self._load_samples(no_ids, no_ids, np.empty((0, dimensions)), no_ids)
        self._graph = NeighborGraph(settings, self._samples)
        self._within = ScatterMatrix(np.empty((0, 0)))
        self._between = ScatterMatrix(np.empty((0, 0)))  # N S_B

    @classmethod
    def fit(
        cls,
        settings: IkndaSettings,
        ids: IntArray,
        labels: IntArray,
        vectors: FloatArray,
        landmark_ids: IntArray | None = None,
    ) -> Self:
        """Fit (n, D) vectors in one batch (Eq. 8–11). `landmark_ids` must be a subset of `ids`."""
        ids, labels, vectors = np.asarray(ids), np.asarray(labels), np.asarray(vectors)
        validate_samples(ids, labels, vectors)
        if landmark_ids is None:
            landmark_ids = ids[select_landmarks(ids, labels, settings.max_landmarks)]
        elif not len(np.unique(landmark_ids)) == len(landmark_ids) <= settings.max_landmarks:
            raise ValueError(
                f"landmark_ids must be at most {settings.max_landmarks} unique ids, "
                f"got {len(landmark_ids)} of which {len(np.unique(landmark_ids))} are unique"
            )
        model = cls(settings, vectors.shape[1])
        if len(ids):
            model._load_samples(ids, labels, vectors, landmark_ids)
            model._graph = NeighborGraph(settings, model._samples)
            kernel = model._kernel.values
            centered = subtract_class_means(kernel, labels)
            model._within = ScatterMatrix(centered.T @ centered)
            model._between = ScatterMatrix(
                kernel.T @ model._graph.compute_terms().apply_laplacian(kernel)
            )
        return model

    def __len__(self) -> int:
        return len(self._samples)

    def __contains__(self, sample_id: int) -> bool:
        return bool((self._samples.ids.values == sample_id).any())

    @property
    def ids(self) -> IntArray:
        return self._samples.ids.values.copy()

    @property
    def labels(self) -> IntArray:
        return self._samples.labels.values.copy()

    @property
    def landmark_ids(self) -> IntArray:
        """The (m,) ids of the landmarks, in the row order of the scatter matrices."""
        return self._samples.ids.values[self._landmark_rows]

    @property
    def within_scatter(self) -> FloatArray:
        """The (m, m) S_W of Eq. 8, not normalized."""
        return self._within.to_array()

    @property
    def between_scatter(self) -> FloatArray:
        """The (m, m) S_B of Eq. 9, divided by the sample count N."""
        return self._between.to_array() / max(len(self), 1)

    def add(self, sample_id: int, label: int, vector: FloatArray) -> None:
        """Add a (D,) sample. It also becomes a landmark if there are fewer than `max_landmarks`."""
        vector = np.asarray(vector, np.float64)
        if vector.shape != (self.dimensions,) or not np.isfinite(vector).all():
            raise ValueError(
                f"vector must be finite with shape ({self.dimensions},), got shape {vector.shape} "
                f"with {np.count_nonzero(~np.isfinite(vector))} non-finite values"
            )
        if sample_id in self:
            raise ValueError(f"sample_id {sample_id} is already in the model")
        row = len(self)
        self._samples.append(sample_id, label, vector)
        distances = self._samples.compute_distances(np.array([row]))[0]
        kernel_values = compute_gaussian_kernel(distances, self.settings.sigma)
        self._kernel.append(kernel_values[self._landmark_rows])
        self._update_within(row, +1)
        self._update_between(self._graph.link_last_sample(distances))
        if len(self._landmark_rows) < self.settings.max_landmarks:
            self._add_landmark(row, kernel_values[:, None])

    def remove(self, sample_id: int) -> None:
        """Remove a sample and all of its contributions. Raise KeyError for an unknown id."""
        if sample_id not in self:
            raise KeyError(sample_id)
        row = int((self._samples.ids.values == sample_id).argmax())
        self._update_within(row, -1)
        self._update_between(self._graph.unlink_sample(row))
        if row in self._landmark_rows:
            self._remove_landmark(int((self._landmark_rows == row).argmax()))
        self._samples.swap_remove(row)
        self._kernel.swap_remove(row)
        self._graph.swap_remove(row)
        self._landmark_rows[self._landmark_rows == len(self)] = row  # the former last row

    def solve(self, regularization: float, dimensions: int) -> KernelProjection | None:
        """Return the projection onto at most `dimensions` discriminants, or None if there are none.

        β is `regularization` times the mean diagonal of S_W. The projected samples have mean 0.
        """
        if len(np.unique(self._samples.labels.values)) < 2:
            return None
        weights = solve_discriminants(
            self.between_scatter, self.within_scatter, regularization, dimensions
        )
        if weights is None:
            return None
        return KernelProjection(
            self._samples.vectors.values[self._landmark_rows].astype(np.float32),
            float(self.settings.sigma),
            self._kernel.values.mean(axis=0).astype(np.float32),
            weights.astype(np.float32),
        )

    def to_state(self) -> ArrayDict:
        """Copy the model, except for the samples' vectors. The keys are the checkpoint format."""
        neighborhoods = self._graph.neighborhoods
        return {
            "sigma": np.array(self.settings.sigma),
            "neighbours": np.array(self.settings.neighbor_count),
            "rivals": np.array(self.settings.neighbor_class_count),
            "gamma": np.array(self.settings.gamma),
            "max_landmarks": np.array(self.settings.max_landmarks),
            "members": neighborhoods.members.copy(),
            "reach": neighborhoods.group_radii.copy(),
            "horizon": neighborhoods.search_radii.copy(),
            "dimensions": np.array(self.dimensions),
            "ids": self.ids,
            "labels": self.labels,
            "landmark_ids": self.landmark_ids,
            "within_sum": self._within.to_packed(),
            "between_sum": self._between.to_packed(),
        }

    @classmethod
    def from_state(cls, state: ArrayDict, ids: IntArray, vectors: FloatArray) -> Self:
        """Restore a model from `state` and its samples' (n, D) `vectors`, in any order.

        Extra samples are ignored. Raise KeyError if one of the model's is not in `ids`.
        """
        settings = IkndaSettings(
            sigma=state["sigma"].item(),
            neighbor_count=state["neighbours"].item(),
            neighbor_class_count=state["rivals"].item(),
            gamma=state["gamma"].item(),
            max_landmarks=state["max_landmarks"].item(),
        )
        model = cls(settings, int(state["dimensions"]))
        vectors = np.asarray(vectors)[_find_rows(state["ids"], ids)]
        vectors = vectors.reshape(len(vectors), model.dimensions)
        model._load_samples(state["ids"], state["labels"], vectors, state["landmark_ids"])
        neighborhoods = Neighborhoods(
            members=state["members"], group_radii=state["reach"], search_radii=state["horizon"]
        )
        model._graph = NeighborGraph(settings, model._samples, neighborhoods)
        model._within = ScatterMatrix(state["within_sum"])
        model._between = ScatterMatrix(state["between_sum"])
        return model

    def _load_samples(
        self, ids: IntArray, labels: IntArray, vectors: FloatArray, landmark_ids: IntArray
    ) -> None:
        self._samples = WorkingSet(ids, labels, vectors)
        self._landmark_rows = _find_rows(landmark_ids, ids)
        vectors, squared_norms = self._samples.vectors.values, self._samples.squared_norms.values
        distances = compute_squared_distances(
            vectors, vectors[self._landmark_rows], squared_norms[self._landmark_rows]
        )
        self._kernel = GrowableArray(compute_gaussian_kernel(distances, self.settings.sigma))

    def _update_within(self, row: int, sign: int) -> None:
        """Apply Eq. 16 for the sample in `row` if `sign` is +1, or revert it if `sign` is −1."""
        labels, kernel = self._samples.labels.values, self._kernel.values
        mated_rows = np.flatnonzero(labels == labels[row])
        mated_rows = mated_rows[mated_rows != row]
        if count := len(mated_rows):
            direction = kernel[row] - kernel[mated_rows].mean(axis=0)
            self._within.add_outer_products(direction[None], np.array([sign * count / (count + 1)]))

    def _update_between(self, delta: ScatterTerms) -> None:
        """Apply Eq. 12 and 17."""
        directions = delta.build_difference_matrix(len(self)) @ self._kernel.values
        self._between.add_outer_products(directions, delta.weights)

    def _add_landmark(self, row: int, column: FloatArray) -> None:
        """Append the (N, 1) `column` z to K, which borders each matrix Kᵀ C K with Kᵀ C z."""
        self._landmark_rows = np.append(self._landmark_rows, row)
        self._kernel = GrowableArray(np.hstack([self._kernel.values, column]))
        kernel, labels = self._kernel.values, self._samples.labels.values
        self._within.append_landmark(subtract_class_means(column, labels)[:, 0] @ kernel)
        terms = self._graph.compute_terms()
        self._between.append_landmark(terms.apply_laplacian(column)[:, 0] @ kernel)

    def _remove_landmark(self, index: int) -> None:
        self._landmark_rows = np.delete(self._landmark_rows, index)
        self._kernel = GrowableArray(np.delete(self._kernel.values, index, axis=1))
        self._within.delete_landmark(index)
        self._between.delete_landmark(index)


def _find_rows(requested_ids: IntArray, ids: IntArray) -> IntArray:
    """Return the index in `ids` of each of `requested_ids`. Raise KeyError for a missing one."""
    row_by_id = {sample_id: row for row, sample_id in enumerate(np.asarray(ids).tolist())}
    rows = [row_by_id[sample_id] for sample_id in np.asarray(requested_ids).tolist()]
    return np.array(rows, dtype=np.intp)
