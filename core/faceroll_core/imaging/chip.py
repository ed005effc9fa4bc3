"""The chip: an aligned square crop of a face, and the only part of an image that is stored."""

from dataclasses import dataclass, field

import numpy as np

from faceroll_core.arrays import FloatArray, ImageArray

CHIP_SIDE = 192
FACE_SIDE = 112
CHIP_MARGIN = (CHIP_SIDE - FACE_SIDE) // 2

# The standard ArcFace five-point layout for a crop of FACE_SIDE. The margin around the crop
# allows realignment when the detector changes.
REFERENCE_LANDMARKS = CHIP_MARGIN + np.array(
    [[38.29, 51.70], [73.53, 51.50], [56.03, 71.74], [41.55, 92.37], [70.73, 92.20]], np.float32
)


@dataclass(frozen=True)
class Chip:
    pixels: ImageArray  # (CHIP_SIDE, CHIP_SIDE, 3), BGR
    landmarks: FloatArray  # (5, 2), in chip pixels
    # By network, so that the detector's classifier and the extractor run a shared one once.
    network_outputs: dict[object, FloatArray] = field(default_factory=dict, init=False)
