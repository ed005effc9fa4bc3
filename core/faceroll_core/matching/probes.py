"""The probe faces of one request."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from faceroll_core.arrays import FloatArray, IntArray, l2_normalize
from faceroll_core.embedding.gom_extractor import INNER_FACE
from faceroll_core.imaging.chip import Chip

THUMBNAIL_SHAPE = (32, 32)


@dataclass(frozen=True)
class Probes:
    embeddings: FloatArray  # (P, D)
    quality_penalties: FloatArray  # (P,) subtracted from scores, in units of the prior std
    chips: Sequence[Chip] = ()  # used only by F2DLDA
    # Returns more accurate embeddings of the probes in the given rows, at extra cost.
    refine_embeddings: Callable[[IntArray], FloatArray] | None = None
    source: str | None = None  # the camera, whose bias is subtracted if it is known


def compute_thumbnails(chips: Sequence[Chip]) -> FloatArray:
    """Return (n, 1024) grayscale inner-face crops, each with zero mean and unit norm."""
    thumbnails = np.empty((len(chips), THUMBNAIL_SHAPE[0] * THUMBNAIL_SHAPE[1]), np.float32)
    for thumbnail, chip in zip(thumbnails, chips, strict=True):
        gray = cv2.cvtColor(chip.pixels[INNER_FACE], cv2.COLOR_BGR2GRAY)
        thumbnail[:] = cv2.resize(gray, THUMBNAIL_SHAPE, interpolation=cv2.INTER_AREA).ravel()
    thumbnails -= thumbnails.mean(axis=1, keepdims=True)
    return l2_normalize(thumbnails)
