"""Runs any face embedding network on chips."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol, Self

import cv2
import numpy as np

from faceroll_core.arrays import FloatArray, ImageArray
from faceroll_core.embedder_spec import EmbedderError, InputFormat
from faceroll_core.embedding.onnx_model import OnnxModel, check_input
from faceroll_core.execution_providers import ExecutionProviderError
from faceroll_core.imaging.chip import CHIP_SIDE, REFERENCE_LANDMARKS, Chip
from faceroll_core.imaging.exposure import correct_exposure
from faceroll_core.imaging.geometry import estimate_similarity_transform
from faceroll_core.inference import OnnxSession

MIN_DIMENSIONS, MAX_DIMENSIONS = 32, 2048


class Session(Protocol):
    def iter_outputs(self, inputs: Iterable[FloatArray]) -> Iterator[FloatArray]:
        """Yield the output for each (1, ...) input."""


class OnnxNetwork:
    """Thread-safe."""

    def __init__(
        self,
        session: Session,
        input_format: InputFormat,
        *,
        is_channels_last: bool = False,
    ) -> None:
        """Run the network once, and raise EmbedderError unless it returns a vector."""
        self.input_format = input_format
        self._session, self._is_channels_last = session, is_channels_last
        self._size = input_format.width, input_format.height
        landmarks = np.array(input_format.landmarks) * self._size
        # Rounded, so that the ArcFace layout is an exact crop.
        self._to_input = estimate_similarity_transform(REFERENCE_LANDMARKS, landmarks)[:2].round(3)
        levels = (np.arange(256)[:, None, None] - np.array(input_format.mean)) / input_format.std
        self._levels = levels.astype(np.float32)
        self.dimensions = self._measure_dimensions()

    @classmethod
    def from_model(cls, model: OnnxModel, input_format: InputFormat) -> Self:
        graph = model.proto.graph
        is_channels_last = check_input(graph, input_format)
        del graph.output[1:]
        try:
            session = OnnxSession(model.proto.SerializeToString(), use_provider=True)
        except ExecutionProviderError:
            raise
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise EmbedderError(f"file: ONNX Runtime cannot load the model ({error})") from error
        return cls(session, input_format, is_channels_last=is_channels_last)

    def with_input_format(self, input_format: InputFormat) -> Self:
        return type(self)(self._session, input_format, is_channels_last=self._is_channels_last)

    def embed_exposed(self, chips: Sequence[Chip]) -> FloatArray:
        """Return the (len(chips), dimensions) outputs after exposure correction."""
        inputs = (self._build_input(correct_exposure(chip).pixels) for chip in chips)
        outputs = list(self._session.iter_outputs(inputs))
        return np.array(outputs, np.float32).reshape(len(chips), self.dimensions)

    def _build_input(self, chip_pixels: ImageArray) -> FloatArray:
        pixels = cv2.warpAffine(
            chip_pixels, self._to_input, self._size, borderMode=cv2.BORDER_REPLICATE
        )
        if self.input_format.channel_order == "RGB":
            pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
        image = np.asarray(cv2.LUT(pixels, self._levels), np.float32)
        return (image if self._is_channels_last else image.transpose(2, 0, 1).copy())[None]

    def _measure_dimensions(self) -> int:
        blank = self._build_input(np.zeros((CHIP_SIDE, CHIP_SIDE, 3), np.uint8))
        try:
            output = np.array(list(self._session.iter_outputs([blank])))
        except Exception as error:
            width, height = self._size
            message = f"input_size: the model fails on a {width}×{height} input ({error})"
            raise EmbedderError(message) from error
        is_vector = output.dtype.kind == "f" and len(output) == output.squeeze().ndim == 1
        if not (is_vector and MIN_DIMENSIONS <= output.size <= MAX_DIMENSIONS):
            raise EmbedderError(
                f"file: the model's first output is not an embedding: expected a vector of "
                f"{MIN_DIMENSIONS} to {MAX_DIMENSIONS} floats, but it is {output.dtype} with shape "
                f"{list(output.shape)}"
            )
        return output.size
