"""The classic profile's extractor: illumination-normalized inner face, then GOM, then PCA."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from faceroll_core.arrays import FloatArray, ImageArray
from faceroll_core.embedding import gabor, gom, ordinal
from faceroll_core.embedding.extractor import Extractor, compute_fingerprint
from faceroll_core.embedding.pca import BUNDLED_PCA_PATH, GomPca
from faceroll_core.imaging.chip import Chip

# Increment when the algorithm changes. The fingerprint already covers settings and files.
VERSION = 1

# Forehead to chin and cheek to cheek, in chip pixels: little hair and no background.
INNER_FACE = np.s_[58:150, 56:136]

LOG_OFFSET = 4  # gray levels; limits the amplification of noise in shadows
ILLUMINATION_SIGMA = 2  # pixels; the low-pass component is subtracted as illumination
CONTRAST_SIGMA = 6  # pixels; the neighborhood over which local contrast is measured
CONTRAST_FACTOR = 2  # detail is divided by this multiple of the local contrast
CONTRAST_FLOOR = 0.02  # added to that divisor, so that flat regions stay flat


class GomExtractor(Extractor):
    """Thread-safe. `scales` selects Gabor scales, and `dimensions` the leading PCA axes."""

    def __init__(
        self,
        pca_path: Path = BUNDLED_PCA_PATH,
        scales: Sequence[int] = range(gabor.SCALE_COUNT),
        dimensions: int | None = None,
    ) -> None:
        scales = sorted(set(scales))
        self._gom = gom.Gom(scales)
        count = gabor.COMPONENT_COUNT
        image_indices = [scale * count + index for scale in scales for index in range(count)]
        full_pca = GomPca.load(pca_path)
        self._pca = full_pca.select_subset(image_indices, dimensions)
        self.dimensions = len(self._pca.axes)
        is_truncated = self.dimensions < len(full_pca.axes)
        self.fingerprint = compute_gom_fingerprint(
            pca_path, scales, self.dimensions if is_truncated else None
        )

    def extract_embeddings(self, chips: Sequence[Chip]) -> FloatArray:
        embeddings = np.empty((len(chips), self.dimensions), np.float32)
        for row, chip in enumerate(chips):
            gray = np.asarray(cv2.cvtColor(chip.pixels, cv2.COLOR_BGR2GRAY), np.uint8)
            embeddings[row] = self._pca(self._gom(normalize_inner_face(gray)))
        return embeddings


def normalize_inner_face(gray: ImageArray) -> FloatArray:
    """Crop a grayscale chip to (GOM_SIDE, GOM_SIDE), with equal contrast in light and shadow."""
    size = ordinal.GOM_SIDE, ordinal.GOM_SIDE
    face = cv2.resize(gray[INNER_FACE].astype(np.float32), size, interpolation=cv2.INTER_AREA)
    face = np.log(face + LOG_OFFSET)
    detail = face - cv2.GaussianBlur(face, (0, 0), ILLUMINATION_SIGMA)
    contrast = cv2.GaussianBlur(np.abs(detail), (0, 0), CONTRAST_SIGMA)
    return np.tanh(detail / (CONTRAST_FACTOR * contrast + CONTRAST_FLOOR))


def compute_gom_fingerprint(
    pca_path: Path, scales: Sequence[int] = range(gabor.SCALE_COUNT), dimensions: int | None = None
) -> str:
    """Return the fingerprint of the file and every setting that GomExtractor depends on."""
    settings = {
        "gabor.scale_count": gabor.SCALE_COUNT,
        "gabor.orientation_count": gabor.ORIENTATION_COUNT,
        "gabor.component_count": gabor.COMPONENT_COUNT,
        "gabor.max_frequency": gabor.MAX_FREQUENCY,
        "gabor.frequency_ratio": gabor.FREQUENCY_RATIO,
        "gabor.sigma": gabor.SIGMA,
        "gabor.truncation_radius": gabor.TRUNCATION_RADIUS,
        "gabor.rank_tolerance": gabor.RANK_TOLERANCE,
        "ordinal.side": ordinal.GOM_SIDE,
        "ordinal.border": ordinal.BORDER,
        "ordinal.lobe_steps": ordinal.LOBE_STEPS,
        "ordinal.lobe_sigma": ordinal.LOBE_SIGMA,
        "gom.grid_side": gom.GRID_SIDE,
        "gom.bin_count": gom.BIN_COUNT,
        "gom.scales": tuple(scales),
        "gom.dimensions": dimensions,
        "gom.crop": INNER_FACE,
        "gom.log_offset": LOG_OFFSET,
        "gom.illumination_sigma": ILLUMINATION_SIGMA,
        "gom.contrast_sigma": CONTRAST_SIGMA,
        "gom.contrast_factor": CONTRAST_FACTOR,
        "gom.contrast_floor": CONTRAST_FLOOR,
    }
    return compute_fingerprint("gom", VERSION, [pca_path.read_bytes()], settings)
