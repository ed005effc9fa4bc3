"""The extractor protocol, and the fingerprint that identifies an extractor's embedding space."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

import numpy as np

from faceroll_core.arrays import FloatArray
from faceroll_core.imaging.chip import Chip

# The values that released fingerprints imply. Never edit an entry: a setting is hashed only if it
# differs from its entry, so that existing galleries keep their fingerprints. When a literal
# becomes a setting, add its released value here.
VERSION_1_SETTINGS: Mapping[str, object] = {
    "gabor.scale_count": 5,
    "gabor.orientation_count": 8,
    "gabor.component_count": 4,
    "gabor.max_frequency": np.pi / 2,
    "gabor.frequency_ratio": np.sqrt(2),
    "gabor.sigma": 2 * np.pi,
    "gabor.truncation_radius": 5,
    "gabor.rank_tolerance": 1e-4,
    "ordinal.side": 64,
    "ordinal.border": 8,
    "ordinal.lobe_steps": ((0, 4), (3, 3), (4, 0), (3, -3)),
    "ordinal.lobe_sigma": 1.0,
    "gom.grid_side": 4,
    "gom.bin_count": 64,
    "gom.scales": (0, 1, 2, 3, 4),
    "gom.dimensions": None,
    "gom.crop": np.s_[58:150, 56:136],
    "gom.log_offset": 4,
    "gom.illumination_sigma": 2,
    "gom.contrast_sigma": 6,
    "gom.contrast_factor": 2,
    "gom.contrast_floor": 0.02,
    "exposure.metering_region": np.s_[70:150, 64:128],
    "exposure.shadow": (0.25, 60),
    "exposure.highlight": (0.98, 128),
    "exposure.max_gain": 8,
    "exposure.min_gamma": 0.4,
    "sface.crop": np.s_[40:152, 40:152],
    "sface.normalization": (127.5, 128),
    "sface.dimensions": 128,
}


class Extractor(Protocol):
    # At most 64 characters. Embeddings are comparable only if their fingerprints are equal.
    fingerprint: str
    dimensions: int

    def extract_embeddings(self, chips: Sequence[Chip]) -> FloatArray:
        """Return (len(chips), dimensions) float32 unit vectors. Impostor cosines average 0."""

    def extract_primary_embeddings(self, chips: Sequence[Chip]) -> FloatArray:
        """Like `extract_embeddings`, but auxiliary dimensions may be 0. Never store the result."""
        return self.extract_embeddings(chips)

    def refine_embeddings(self, chips: Sequence[Chip], embeddings: FloatArray) -> FloatArray:
        """Return `embeddings` of `chips` with less noise, in the same space, at extra cost."""
        return embeddings

    def extract_templates(self, chips: Sequence[Chip]) -> FloatArray:
        return self.refine_embeddings(chips, self.extract_embeddings(chips))


def compute_fingerprint(
    name: str, version: int, contents: Iterable[bytes], settings: Mapping[str, object]
) -> str:
    """Hash `contents`, and the `settings` that differ from VERSION_1_SETTINGS or are not in it."""
    digest = hashlib.sha256()
    for content in contents:
        digest.update(content)
    for key, value in sorted(settings.items()):
        if key not in VERSION_1_SETTINGS or value != VERSION_1_SETTINGS[key]:
            digest.update(f"{key}={value};".encode())
    return f"{name}-{version}-{digest.hexdigest()[:16]}"
