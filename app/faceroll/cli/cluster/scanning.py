"""Detects and embeds the faces of a directory in this process, on one thread per core."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from faceroll.cli.common import expand_photo_arguments
from faceroll.cli.failure import exit_with_error
from faceroll.cli.output import track_progress
from faceroll.errors import ServiceError
from faceroll.services.face_selection import ImageLoader
from faceroll.settings import MEGABYTE, Settings
from faceroll.transfer.directories import SkippedFile
from faceroll.transfer.outcomes import map_concurrently
from faceroll_core.arrays import FloatArray
from faceroll_core.imaging.face import Box, Face
from faceroll_core.imaging.pyramid import ImagePyramid
from faceroll_core.matching.clustering import NO_CLUSTER, Clusters, cluster_faces
from faceroll_core.model_registry import Profile
from faceroll_core.pipeline import FacePipeline


@dataclass(frozen=True, eq=False)
class DetectedFace:
    path: Path
    box: Box
    other_boxes: list[Box]  # of the other faces in the photo
    template: FloatArray  # (D,)
    quality_penalty: float


class PhotoScanner:
    """Applies the server's limits, so that a photo that is clustered can also be imported."""

    def __init__(self, profile: Profile, settings: Settings) -> None:
        self._profile = profile
        self._settings = settings
        self._loader = ImageLoader(settings)
        self._thread_state = threading.local()

    def scan_directory(self, directory: Path) -> tuple[list[DetectedFace], list[SkippedFile]]:
        try:
            paths, skipped = expand_photo_arguments([directory])
        except OSError as error:
            exit_with_error(f"cannot list {str(directory)!r}: {error.strerror}")
        results = list(self.map_photos(self._extract_faces, paths, "Reading photos"))
        skipped += [result for result in results if isinstance(result, SkippedFile)]
        return list(chain(*(result for result in results if isinstance(result, list)))), skipped

    def group_faces(self, faces: Sequence[DetectedFace]) -> list[list[DetectedFace]]:
        """Return the clusters of at least two faces, largest first."""
        if not faces:
            return []
        templates = np.array([face.template for face in faces])
        penalties = np.array([face.quality_penalty for face in faces])
        photo_ids = {face.path: index for index, face in enumerate(faces)}
        labels = cluster_faces(
            Clusters.from_faces(templates, penalties, self._profile.priors),
            np.array([photo_ids[face.path] for face in faces]),
            self._profile.priors,
        )
        clusters: list[list[DetectedFace]] = [[] for _ in range(labels.max() + 1)]
        for face, label in zip(faces, labels, strict=True):
            if label != NO_CLUSTER:
                clusters[label].append(face)
        return clusters

    def map_photos[Result](
        self, function: Callable[[Path], Result], paths: Sequence[Path], description: str
    ) -> Iterator[Result | SkippedFile]:
        """Call `function` concurrently, with progress. An unreadable photo is a SkippedFile."""

        def call_or_skip(path: Path) -> Result | SkippedFile:
            try:
                return function(path)
            except OSError as error:
                return SkippedFile(path, f"cannot be read: {error.strerror}")
            except ServiceError as error:
                return SkippedFile(path, error.detail)

        results = map_concurrently(call_or_skip, paths, self._settings.workers)
        yield from track_progress(results, description, len(paths))

    def open_photo(self, path: Path) -> AbstractContextManager[ImagePyramid]:
        return self._loader.open_image(self._read_photo(path))

    def detect_faces(self, data: bytes) -> list[Face]:
        with self._loader.open_and_detect(self.get_pipeline(), data, None) as (_, faces):
            return faces

    def _extract_faces(self, path: Path) -> list[DetectedFace] | SkippedFile:
        pipeline = self.get_pipeline()
        with self._loader.open_and_detect(pipeline, self._read_photo(path), None) as (image, faces):
            if not faces:
                return SkippedFile(path, "no face found")
            observations = pipeline.extract_features(image, faces)
        templates = self._profile.extractor.refine_embeddings(
            [item.chip for item in observations],
            np.array([item.embedding for item in observations]),
        )
        return [
            DetectedFace(
                path,
                item.face.box,
                [face.box for face in faces if face is not item.face],
                template,
                item.quality.penalty,
            )
            for item, template in zip(observations, templates, strict=True)
        ]

    def _read_photo(self, path: Path) -> bytes:
        if path.stat().st_size > (limit := self._settings.max_photo_megabytes) * MEGABYTE:
            raise ServiceError("too_large", f"too large; FACEROLL_MAX_PHOTO_MEGABYTES is {limit}")
        return path.read_bytes()

    def get_pipeline(self) -> FacePipeline:
        if not hasattr(self._thread_state, "pipeline"):
            self._thread_state.pipeline = FacePipeline(self._profile)
        return self._thread_state.pipeline
