"""A learned projection, centered and scaled so that templates have about unit norm."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from faceroll_core.arrays import ArrayDict, BoolArray, FloatArray, IntArray
from faceroll_core.matching.labeled_embeddings import LabeledEmbeddings
from faceroll_core.subspace.f2dlda import TwoDimensionalProjection
from faceroll_core.subspace.giltsa import Giltsa
from faceroll_core.subspace.kernel import KernelProjection
from faceroll_core.subspace.linear import LinearProjection
from faceroll_core.subspace.projection import Projection

Method = Literal["iknda", "giltsa", "it2flda", "f2dlda"]

PROJECTION_TYPES: dict[str, type[Projection]] = {
    "iknda": KernelProjection,
    "giltsa": Giltsa,
    "it2flda": LinearProjection,
    "f2dlda": TwoDimensionalProjection,
}
PROJECTION_KEY_PREFIX = "projection_"


def uses_thumbnails(method: str) -> bool:
    """Return whether `method` projects thumbnails instead of embeddings."""
    return method == "f2dlda"


@dataclass(frozen=True, eq=False)
class Reranker:
    method: str
    projection: Projection
    center: FloatArray  # (d,)
    mean_norm: float
    # The gallery stores no thumbnails, so a method that uses them caches its samples' coordinates.
    cached_ids: IntArray  # (n,) ascending
    cached_coordinates: FloatArray  # (n, d)

    @classmethod
    def from_projection(
        cls, method: str, projection: Projection, ids: IntArray, inputs: FloatArray
    ) -> Self:
        """Normalize `projection` on the (n, D) `inputs` of the samples with (n,) `ids`."""
        coordinates = projection.transform(inputs)
        center = coordinates.mean(axis=0)
        mean_norm = max(float(np.linalg.norm(coordinates - center, axis=1).mean()), 1e-9)
        cached_rows = np.argsort(ids) if uses_thumbnails(method) else ids[:0]
        cached_coordinates = (coordinates[cached_rows] - center) / mean_norm
        return cls(method, projection, center, mean_norm, ids[cached_rows], cached_coordinates)

    def project_inputs(self, inputs: FloatArray) -> FloatArray:
        """Map (n, D) embeddings, or thumbnails if the method uses them, to (n, d) coordinates."""
        return (self.projection.transform(inputs) - self.center) / self.mean_norm

    def project_templates(self, templates: LabeledEmbeddings) -> tuple[FloatArray, BoolArray]:
        """Return (n, d) coordinates and an (n,) mask of those available; the others are zero."""
        if not uses_thumbnails(self.method):
            return self.project_inputs(templates.embeddings), np.ones(len(templates), bool)
        rows = np.searchsorted(self.cached_ids, templates.ids).clip(max=len(self.cached_ids) - 1)
        is_cached = self.cached_ids[rows] == templates.ids
        return self.cached_coordinates[rows] * is_cached[:, None], is_cached

    def to_state(self) -> ArrayDict:
        # The keys are the stored checkpoint format.
        projection_state = self.projection.to_state()
        return {
            "method": np.asarray(self.method),
            "centre": self.center,
            "length": np.asarray(self.mean_norm),
            "kept_ids": self.cached_ids,
            "kept": self.cached_coordinates,
            **{PROJECTION_KEY_PREFIX + key: array for key, array in projection_state.items()},
        }

    @classmethod
    def from_state(cls, state: ArrayDict) -> Self:
        method = str(state["method"])
        projection_state = {
            key.removeprefix(PROJECTION_KEY_PREFIX): state[key]
            for key in state
            if key.startswith(PROJECTION_KEY_PREFIX)
        }
        return cls(
            method=method,
            projection=PROJECTION_TYPES[method].from_state(projection_state),
            center=state["centre"],
            mean_norm=float(state["length"]),
            cached_ids=state["kept_ids"],
            cached_coordinates=state["kept"],
        )
