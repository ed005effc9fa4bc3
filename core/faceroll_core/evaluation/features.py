"""The papers' input features: one matrix per whole image, with no detection or alignment."""

from collections.abc import Callable
from functools import cache

import cv2
import numpy as np

from faceroll_core.arrays import FloatArray, ImageArray
from faceroll_core.embedding.gom import BLOCK_COUNT, Gom
from faceroll_core.embedding.ordinal import GOM_SIDE
from faceroll_core.embedding.pca import BUNDLED_PCA_PATH, GomPca
from faceroll_core.imaging.pyramid import ImagePyramid

PIXEL_FEATURE_SIDE = 32


def to_gray(image: ImagePyramid) -> ImageArray:
    """Convert to grayscale, from a reduced pyramid level if the image is large."""
    scale = 4 * GOM_SIDE / min(image.width, image.height)
    return np.asarray(cv2.cvtColor(image.get_level(scale), cv2.COLOR_BGR2GRAY), np.uint8)


def extract_pixels(gray: ImageArray, side: int = PIXEL_FEATURE_SIDE) -> FloatArray:
    """Return (side, side) intensities in [0, 1], ignoring the aspect ratio."""
    resized = cv2.resize(gray.astype(np.float32), (side, side), interpolation=cv2.INTER_AREA)
    return np.asarray(resized / 255, np.float32)


def extract_gom(gray: ImageArray) -> FloatArray:
    """Return (K, BLOCK_COUNT) histograms on the bundled PCA bases; raw ones take 655 kB."""
    extract_histograms, bases = _load_gom_model()
    histograms = extract_histograms(255 * extract_pixels(gray, GOM_SIDE)).reshape(
        len(bases), BLOCK_COUNT, -1
    )
    return np.vstack([(blocks @ basis).T for blocks, basis in zip(histograms, bases, strict=True)])


@cache
def _load_gom_model() -> tuple[Gom, list[FloatArray]]:
    return Gom(), GomPca.load(BUNDLED_PCA_PATH).block_bases


FEATURES: dict[str, Callable[[ImageArray], FloatArray]] = {
    "pixels": extract_pixels,
    "gom": extract_gom,
}
