"""Compares the faces in photo files through the API, and stores nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from faceroll.client import errors, results
from faceroll.client.client import Client, FaceChoice
from faceroll_core.arrays import FloatArray
from faceroll_core.imaging.face import Box


@dataclass(frozen=True)
class FaceComparer:
    client: Client
    face: FaceChoice

    def fetch_embedding(self, path: Path) -> FloatArray | None:
        """Return the embedding of the face that enroll would store, or None if it would fail."""
        try:
            detection = self.client.detect(path, face=self._whole_choice, embedding=True)
        except errors.BadPhoto, OSError:
            return None
        face = self._select_face(detection)
        return np.array(face["embedding"], np.float32) if face else None

    def identify_person_ids(self, path: Path) -> set[str]:
        """Return the ids of the people whom any face in the photo matches."""
        try:
            result = self.client.identify(path, top_k=1, face=self._whole_choice)
        except errors.BadPhoto, OSError:
            return set()
        return {
            best["person"]["id"]
            for face in result["faces"]
            for best in face["candidates"]
            # A liveness setting withholds the match, but not the candidate.
            if face["person"] or (face["liveness"] and best["score"] >= result["threshold"])
        }

    def matches_person(self, path: Path, person: results.Named) -> bool:
        try:
            result = self.client.verify(
                path, person=person["name"], external_id=person["external_id"], face=self.face
            )
        except errors.BadPhoto, errors.PersonNotFound, OSError:
            return False
        return is_same_face(result)

    def matches_photo(self, path: Path, reference: Path) -> bool:
        try:
            result = self.client.verify(
                path, reference=reference, face=self.face, reference_face=self.face
            )
        except errors.BadPhoto, OSError:
            return False
        return is_same_face(result)

    @property
    def _choice(self) -> str:
        return "" if self.face is None else str(self.face).strip().lower()

    @property
    def _whole_choice(self) -> Literal["whole"] | None:
        return "whole" if self._choice == "whole" else None

    def _select_face(self, detection: results.Detection) -> results.DetectedFace | None:
        faces, choice = detection["faces"], self._choice
        if not faces or (not choice and len(faces) > 1):
            return None
        if choice in ("center", "centre"):
            size = detection["image"]
            return min(faces, key=lambda face: Box(**face["box"]).get_center_distance(**size))
        index = int(choice) if choice.isdecimal() else 0
        return faces[index] if index < len(faces) else None


def is_same_face(verification: results.Verification) -> bool:
    """Ignore `decision`, which a key's or a collection's liveness setting withholds for a photo."""
    return verification["score"] >= verification["threshold"]


def iter_spanning_tree_edges(embeddings: Sequence[FloatArray]) -> Iterator[tuple[int, int]]:
    """Yield (index, parent index) of the maximum-similarity spanning tree, each parent first.

    Verifying its n - 1 edges finds the same clusters as verifying all pairs (single linkage).
    """
    matrix = np.array(embeddings)
    best_similarities = np.full(len(matrix), -np.inf)
    parents = np.zeros(len(matrix), int)
    is_outside = np.ones(len(matrix), bool)
    index = 0
    for _ in range(len(matrix) - 1):
        is_outside[index] = False
        similarities = matrix @ matrix[index]
        parents[similarities > best_similarities] = index
        best_similarities = np.maximum(best_similarities, similarities)
        index = int(np.where(is_outside, best_similarities, -np.inf).argmax())
        yield index, int(parents[index])
