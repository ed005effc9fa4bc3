"""The labeled faces from which a source is calibrated, and which of them show the same person."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from scipy.sparse.csgraph import connected_components

from faceroll_core.arrays import BoolArray, FloatArray, IntArray
from faceroll_core.embedding.gom_extractor import GomExtractor
from faceroll_core.imaging.chip import Chip
from faceroll_core.liveness.networks import (
    HIDDEN_DIMENSIONS,
    STAGE_CHANNEL_COUNTS,
    LivenessFeatures,
)

GOM_SCALES = 1, 3
GOM_DIMENSIONS = 384
# The columns of a feature vector. Examples are stored in this layout.
LOG_ODDS_COLUMN = 0
# The last hidden layer, then a mean and a std per channel of each stage, of both networks.
LAYER_SIZES = 2 * HIDDEN_DIMENSIONS, *(4 * count for count in STAGE_CHANNEL_COUNTS)
HIDDEN_COLUMNS = slice(1, 1 + sum(LAYER_SIZES))
GOM_COLUMNS = slice(HIDDEN_COLUMNS.stop, HIDDEN_COLUMNS.stop + GOM_DIMENSIONS)
FEATURE_DIMENSIONS = GOM_COLUMNS.stop

SAME_VIEW_COSINE = 0.9


@dataclass(frozen=True, eq=False)
class Identity:
    """Who an example shows. It groups and erases examples, and is never a feature."""

    fingerprint: str
    embedding: FloatArray  # (D,), unit length
    same_person_cosine: float  # the threshold in this embedding space


@dataclass(frozen=True, eq=False)
class LivenessExample:
    is_live: bool
    features: FloatArray  # (FEATURE_DIMENSIONS,)
    identity: Identity


@dataclass(frozen=True, eq=False)
class ExampleSet:
    is_live: BoolArray  # (n,)
    features: FloatArray  # (n, FEATURE_DIMENSIONS)
    person_labels: IntArray  # (n,)
    view_labels: IntArray  # (n,), equal for near-identical frames

    @classmethod
    def from_examples(cls, examples: Sequence[LivenessExample]) -> Self:
        identities = [example.identity for example in examples]
        return cls(
            np.array([example.is_live for example in examples], bool),
            np.array([example.features for example in examples]).reshape(-1, FEATURE_DIMENSIONS),
            label_people(identities),
            _label_views(_compute_cosines(identities)),
        )

    def __getitem__(self, mask: BoolArray) -> ExampleSet:
        return ExampleSet(
            self.is_live[mask],
            self.features[mask],
            self.person_labels[mask],
            self.view_labels[mask],
        )

    def count_views(self) -> int:
        """Return the number of distinct views of the kind that has fewer."""
        return min(len(set(self.view_labels[self.is_live == kind])) for kind in (False, True))


def build_feature_vector(features: LivenessFeatures, chip: Chip | None) -> FloatArray:
    """Without a `chip`, the GOM columns are 0."""
    vector = np.zeros(FEATURE_DIMENSIONS, np.float32)
    vector[LOG_ODDS_COLUMN] = features.default_log_odds
    # Pooling over positions keeps texture and color, and discards the layout of the face.
    statistics = [
        statistic
        for stage in range(len(STAGE_CHANNEL_COUNTS))
        for maps in features.stage_maps[stage :: len(STAGE_CHANNEL_COUNTS)]
        for statistic in (maps.mean(axis=(1, 2)), maps.std(axis=(1, 2)))
    ]
    vector[HIDDEN_COLUMNS] = np.concatenate([features.hidden.ravel(), *statistics])
    if chip is not None:
        [vector[GOM_COLUMNS]] = _load_gom_extractor().extract_embeddings([chip])
    return vector


def label_people(identities: Sequence[Identity]) -> IntArray:
    """Return (n,) labels of the connected components, which bridge changes of pose."""
    thresholds = np.array([identity.same_person_cosine for identity in identities])
    labels: IntArray = connected_components(_compute_cosines(identities) >= thresholds)[1]
    return labels


def match_person(
    identities: Sequence[Identity], templates: Sequence[tuple[str, FloatArray]]
) -> BoolArray:
    """Flag the `identities` of the person who has these (fingerprint, embedding) `templates`."""
    is_match = np.array(
        [
            any(
                (fingerprint, template.shape) == (identity.fingerprint, identity.embedding.shape)
                and template @ identity.embedding >= identity.same_person_cosine
                for fingerprint, template in templates
            )
            for identity in identities
        ],
        bool,
    )
    if not is_match.any():
        return is_match
    labels = label_people(identities)
    return np.isin(labels, labels[is_match])


def _compute_cosines(identities: Sequence[Identity]) -> FloatArray:
    """Return (n, n) cosines, which are 0 between embedding spaces."""
    cosines = np.zeros((len(identities), len(identities)))
    fingerprints = np.array([identity.fingerprint for identity in identities])
    for fingerprint in set(fingerprints):
        rows = np.flatnonzero(fingerprints == fingerprint)
        embeddings = np.array([identities[row].embedding for row in rows.tolist()])
        cosines[np.ix_(rows, rows)] = embeddings @ embeddings.T
    return cosines


def _label_views(cosines: FloatArray) -> IntArray:
    """Cluster around leaders, since connected components would chain a slow movement into one."""
    leader_rows: list[int] = []
    for row in range(len(cosines)):
        if not (cosines[row, leader_rows] >= SAME_VIEW_COSINE).any():
            leader_rows.append(row)
    return cosines[:, leader_rows].argmax(axis=1) if leader_rows else np.empty(0, np.int64)


@cache
def _load_gom_extractor() -> GomExtractor:
    return GomExtractor(scales=GOM_SCALES, dimensions=GOM_DIMENSIONS)
