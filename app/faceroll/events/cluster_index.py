"""The clusters of one collection's unknown faces, in memory, for assigning new faces."""

from collections.abc import Iterable, KeysView

import numpy as np

from faceroll.storage.repositories.unknowns import UnknownFace
from faceroll_core.matching.clustering import Clusters, assign_face
from faceroll_core.model_registry import Profile

INITIAL_CAPACITY = 64


class ClusterIndex:
    """Faces of another extractor than `profile`'s are counted, but never compared."""

    def __init__(self, profile: Profile) -> None:
        self.fingerprint = profile.extractor.fingerprint
        self._priors = profile.priors
        self._faces: dict[int, tuple[str, Clusters] | None] = {}  # by face pk
        self._cluster_ids: list[str] = []  # by row of `_clusters`
        self._rows: dict[str, int] = {}
        # Rows past len(_cluster_ids) are zero.
        self._clusters = Clusters(np.zeros((0, 0), np.float32), np.zeros(0), np.zeros(0, np.int64))

    @property
    def face_pks(self) -> KeysView[int]:
        return self._faces.keys()

    def has_cluster(self, cluster_id: str) -> bool:
        return cluster_id in self._rows

    def find_cluster_id(self, face: UnknownFace, excluded_face_pks: Iterable[int]) -> str | None:
        """Return the cluster that `face` joins, other than those of `excluded_face_pks`."""
        if face.fingerprint != self.fingerprint:
            return None
        excluded_faces = filter(None, map(self._faces.get, excluded_face_pks))
        row = assign_face(
            self._compute_statistics(face),
            self._clusters[: len(self._cluster_ids)],
            self._priors,
            {self._rows[cluster_id] for cluster_id, _ in excluded_faces},
        )
        return None if row is None else self._cluster_ids[row]

    def add_face(self, face: UnknownFace, cluster_id: str) -> None:
        if face.fingerprint != self.fingerprint:
            self._faces[face.pk] = None
            return
        statistics = self._compute_statistics(face)
        self._faces[face.pk] = cluster_id, statistics
        if cluster_id not in self._rows:
            if len(self._cluster_ids) == len(self._clusters):
                self._grow_capacity(statistics.embedding_sums.shape[1])
            self._rows[cluster_id] = len(self._cluster_ids)
            self._cluster_ids.append(cluster_id)
        self._add_to_row(self._rows[cluster_id], statistics, 1)

    def remove_face(self, pk: int) -> None:
        if not (entry := self._faces.pop(pk)):
            return
        cluster_id, statistics = entry
        row = self._rows[cluster_id]
        self._add_to_row(row, statistics, -1)
        if self._clusters.sizes[row]:
            return
        last_row = len(self._cluster_ids) - 1  # it replaces the empty row
        for column in _list_columns(self._clusters):
            column[row] = column[last_row]
            column[last_row] = 0
        self._cluster_ids[row] = self._cluster_ids[last_row]
        self._rows[self._cluster_ids.pop()] = row
        del self._rows[cluster_id]

    def _compute_statistics(self, face: UnknownFace) -> Clusters:
        penalties = np.array([face.quality.penalty])
        return Clusters.from_faces(face.embedding[None], penalties, self._priors)

    def _add_to_row(self, row: int, statistics: Clusters, sign: int) -> None:
        for column, values in zip(*map(_list_columns, (self._clusters, statistics)), strict=True):
            column[row] += sign * values[0]

    def _grow_capacity(self, dimension_count: int) -> None:
        padding = 0, max(len(self._clusters), INITIAL_CAPACITY)
        sums, penalties, sizes = _list_columns(self._clusters)
        self._clusters = Clusters(
            np.pad(sums, (padding, (0, dimension_count - sums.shape[1]))),
            np.pad(penalties, padding),
            np.pad(sizes, padding),
        )


def _list_columns(clusters: Clusters) -> list[np.ndarray]:
    return [clusters.embedding_sums, clusters.quality_penalty_sums, clusters.sizes]
