"""The two MiniFASNet networks, which see a face with its surroundings in the full frame."""

from pathlib import Path
from typing import NamedTuple, cast

import cv2
import numpy as np
import onnx

from faceroll_core.arrays import FloatArray, ImageArray
from faceroll_core.imaging.chip import REFERENCE_LANDMARKS
from faceroll_core.imaging.face import BOX_CENTER, Face
from faceroll_core.imaging.geometry import (
    estimate_similarity_transform,
    get_transform_scale,
    transform_points,
)
from faceroll_core.imaging.pyramid import ImagePyramid
from faceroll_core.inference import OnnxSession
from faceroll_core.onnx_graph import replace_prelu_nodes

INPUT_SIDE = 80
BOX_SIDE = 100  # in chip pixels
CROP_SCALES = 2.7, 4.0  # of V2 and V1SE, relative to the face's box
# The networks were trained on crops resized without a low-pass filter, and read that texture.
# About the resolution that alignment has already decoded.
MIN_SAMPLED_SIDE = 250
LIVE_CLASS = 1  # the other two classes are kinds of attack
HIDDEN_LAYER = "/bn/BatchNormalization_output_0"
HIDDEN_DIMENSIONS = 128
STAGE_LAYERS = (
    "/stage2/model/model.3/Add_output_0",
    "/stage3/model/model.5/Add_output_0",
    "/stage4/model/model.1/Add_output_0",
)
STAGE_CHANNEL_COUNTS = 64, 128, 128


class LivenessFeatures(NamedTuple):
    hidden: FloatArray  # (2, HIDDEN_DIMENSIONS), each network's last hidden layer
    log_odds: FloatArray  # (2,), each network's, of live against attack
    context: float = max(CROP_SCALES)  # the frame's short side, in face boxes
    stage_maps: tuple[FloatArray, ...] = ()  # (C, H, W): STAGE_LAYERS of V2, then of V1SE

    @property
    def scores(self) -> FloatArray:
        """Each network's probability that the face is live."""
        return 1 / (1 + np.exp(-self.log_odds))

    @property
    def default_log_odds(self) -> float:
        """Each network is weighted by its crop's share in the frame."""
        weights = np.minimum(1, self.context / np.array(CROP_SCALES)) ** 2
        return float(np.average(self.log_odds, weights=weights))

    @property
    def default_score(self) -> float:
        """The uncalibrated score."""
        return float(1 / (1 + np.exp(-self.default_log_odds)))


class LivenessNetworks:
    """Thread-safe."""

    def __init__(self, v2_path: Path, v1se_path: Path) -> None:
        self._sessions = [_load_session(path) for path in (v2_path, v1se_path)]

    def extract_features(self, image: ImagePyramid, face: Face) -> LivenessFeatures:
        center, side = measure_square_box(face)
        context = min(image.width, image.height) / side
        hidden, log_odds, stage_maps = [], [], []
        for session, scale in zip(self._sessions, CROP_SCALES, strict=True):
            crop = _crop_square(image, center, side * min(scale, context))
            batch = crop.transpose(2, 0, 1)[None].astype(np.float32, order="C")
            [logits], [activations], *stage_outputs = session.compute_outputs(batch)
            stage_maps += [output[0] for output in stage_outputs]
            hidden.append(activations)
            log_odds.append(logits[LIVE_CLASS] - np.logaddexp(*np.delete(logits, LIVE_CLASS)))
        return LivenessFeatures(np.array(hidden), np.array(log_odds), context, tuple(stage_maps))


def measure_square_box(face: Face) -> tuple[FloatArray, float]:
    """Return the center and side of a square box, as the detector used in training drew them."""
    from_chip = estimate_similarity_transform(REFERENCE_LANDMARKS, face.landmarks)
    return transform_points(BOX_CENTER, from_chip), BOX_SIDE * get_transform_scale(from_chip)


def _crop_square(image: ImagePyramid, center: FloatArray, side: float) -> ImageArray:
    """As in training, a crop that would leave the frame is shifted into it, not padded."""
    image_size = np.array([image.width, image.height])
    origin = np.clip(center - side / 2, 0, np.maximum(0, image_size - side))
    level = image.get_level(min(1, MIN_SAMPLED_SIDE / side))
    zoom = np.array(level.shape[1::-1]) / image_size
    (left, top), (right, bottom) = (origin * zoom).astype(int), ((origin + side) * zoom).astype(int)
    return cast(ImageArray, cv2.resize(level[top:bottom, left:right], (INPUT_SIDE, INPUT_SIDE)))


def _load_session(path: Path) -> OnnxSession:
    model = onnx.load(path)
    replace_prelu_nodes(model.graph)
    model.graph.output.append(
        onnx.helper.make_tensor_value_info(
            HIDDEN_LAYER, onnx.TensorProto.FLOAT, [None, HIDDEN_DIMENSIONS]
        )
    )
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, STAGE_LAYERS))
    return OnnxSession(model.SerializeToString(), use_memory_arena=True)
