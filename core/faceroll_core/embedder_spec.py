"""What defines a deep embedding model other than SFace. It loads no numeric library.

These classes are stored as JSON, in the database and in calibration files: keep the field names.
"""

from dataclasses import dataclass
from typing import Literal

Triple = tuple[float, float, float]
Landmarks = tuple[tuple[float, float], ...]  # eyes, nose tip, mouth corners; left first

# The ArcFace layout, as fractions of the input's side.
ARCFACE_LANDMARKS: Landmarks = tuple(
    (x / 112, y / 112)
    for x, y in [(38.29, 51.70), (73.53, 51.50), (56.03, 71.74), (41.55, 92.37), (70.73, 92.20)]
)
MIN_CALIBRATION_PEOPLE = 30


class EmbedderError(Exception):
    """A model or its settings are unusable. The message names the cause."""


@dataclass(frozen=True)
class InputFormat:
    """The network receives (pixel - mean) / std, for pixels from 0 to 255 in `channel_order`."""

    width: int
    height: int
    channel_order: Literal["RGB", "BGR"]
    mean: Triple
    std: Triple
    landmarks: Landmarks = ARCFACE_LANDMARKS  # as fractions of the width and height


@dataclass(frozen=True)
class EmbedderStatistics:
    """A model's impostor statistics. See ImpostorPriors for the three deviations."""

    std: float
    tail_std: float
    same_camera_std: float
    center: tuple[float, ...]  # the population's mean unit output, which the extractor subtracts


@dataclass(frozen=True)
class EmbedderSpec:
    """Enough to rebuild an extractor after its manifest or calibration has changed."""

    name: str
    path: str | None = None  # of a manifest's ONNX file; None for a registered model
    input_format: InputFormat | None = None  # a manifest's
    statistics: EmbedderStatistics | None = None  # from `faceroll models calibrate`


ARCFACE_INPUT = InputFormat(112, 112, "RGB", (127.5,) * 3, (127.5,) * 3)
