"""The reranking method and its hyperparameters, which a retrain job selects."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from faceroll_core.arrays import ArrayDict, FloatArray, IntArray
from faceroll_core.matching.labeled_embeddings import LabeledEmbeddings
from faceroll_core.matching.probes import THUMBNAIL_SHAPE
from faceroll_core.matching.reranker import Reranker, uses_thumbnails
from faceroll_core.subspace.f2dlda import fit_f2dlda
from faceroll_core.subspace.giltsa import Giltsa
from faceroll_core.subspace.iknda import Iknda, IkndaSettings
from faceroll_core.subspace.it2flda import fit_it2flda
from faceroll_core.subspace.projection import Projection

IKNDA_DIMENSIONS = 96
GILTSA_DIMENSIONS = 40

ThumbnailLoader = Callable[[IntArray], FloatArray]  # (n,) sample ids -> (n, 1024) thumbnails

BATCH_METHODS: dict[str, Callable[[LabeledEmbeddings], Projection]] = {
    "giltsa": lambda inputs: Giltsa.fit(
        inputs.ids, inputs.labels, inputs.embeddings, dimensions=GILTSA_DIMENSIONS
    ),
    "it2flda": lambda inputs: fit_it2flda(inputs.labels, inputs.embeddings),
    "f2dlda": lambda inputs: fit_f2dlda(
        inputs.labels, inputs.embeddings.reshape(-1, *THUMBNAIL_SHAPE)
    ),
}


@dataclass(frozen=True)
class Hyperparameters:
    """The field names are public: a retrain job's report lists them."""

    method: str = "iknda"
    # The rest configure IKNDA, whose scatter matrices are maintained under every method.
    sigma: float = 4.0  # σ: twice the squared distance between orthogonal unit vectors
    neighbours: int = 3  # κ
    regularisation: float = 0.03  # β, as a fraction of the mean diagonal of S_W
    max_landmarks: int = 512

    @property
    def iknda_settings(self) -> IkndaSettings:
        return IkndaSettings(self.sigma, self.neighbours, max_landmarks=self.max_landmarks)

    def build_inputs(
        self, samples: LabeledEmbeddings, load_thumbnails: ThumbnailLoader | None
    ) -> LabeledEmbeddings:
        """Return `samples`, with thumbnails in place of embeddings if the method uses them."""
        if not (load_thumbnails and uses_thumbnails(self.method)):
            return samples
        return LabeledEmbeddings(samples.ids, samples.labels, load_thumbnails(samples.ids))

    def solve(self, iknda: Iknda) -> Reranker | None:
        """Build a reranker from the scatter matrices. Return None if they have no discriminant."""
        projection = iknda.solve(self.regularisation, IKNDA_DIMENSIONS)
        if projection is None:
            return None
        return Reranker.from_projection(
            "iknda", projection, iknda.landmark_ids, projection.landmarks
        )

    def fit(self, inputs: LabeledEmbeddings) -> Reranker | None:
        """Fit a reranker to the result of `build_inputs`. Return None for under two people."""
        if len(np.unique(inputs.labels)) < 2:
            return None
        if self.method == "iknda":
            return self.solve(
                Iknda.fit(self.iknda_settings, inputs.ids, inputs.labels, inputs.embeddings)
            )
        projection = BATCH_METHODS[self.method](inputs)
        return Reranker.from_projection(self.method, projection, inputs.ids, inputs.embeddings)

    def to_state(self) -> ArrayDict:
        # The keys are the stored checkpoint format.
        return {
            "method": np.array(self.method),
            "sigma": np.array(self.sigma),
            "neighbours": np.array(self.neighbours),
            "regularisation": np.array(self.regularisation),
            "max_landmarks": np.array(self.max_landmarks),
        }

    @classmethod
    def from_state(cls, state: ArrayDict) -> Self:
        return cls(
            method=state["method"].item(),
            sigma=state["sigma"].item(),
            neighbours=state["neighbours"].item(),
            regularisation=state["regularisation"].item(),
            max_landmarks=state["max_landmarks"].item(),
        )
