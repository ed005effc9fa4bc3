"""Refuses a manifest's settings where they are plainly wrong. It needs no real face."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from faceroll_core.arrays import FloatArray, l2_normalize
from faceroll_core.embedder_spec import ARCFACE_INPUT, EmbedderError, InputFormat
from faceroll_core.embedding.network import OnnxNetwork
from faceroll_core.embedding.synthetic_faces import draw_faces
from faceroll_core.imaging.chip import REFERENCE_LANDMARKS
from faceroll_core.imaging.geometry import estimate_similarity_transform, transform_points
from faceroll_core.model_registry import AURAFACE, W600K_MBF

KNOWN_INPUT_FORMATS = {file.sha256: ARCFACE_INPUT for file in (W600K_MBF, AURAFACE)}
MAX_KNOWN_SCALING_ERROR = 0.02  # relative; 127.5 and 128 are both in use
MAX_KNOWN_LANDMARK_ERROR = 0.04  # as a fraction of the side

# Both relative to the eye distance, after the best similarity transform of the ArcFace layout.
MAX_LANDMARK_RESIDUAL = 0.25
MAX_EYE_SLOPE = 0.2
EYE_DISTANCE_RANGE = 0.15, 0.7  # as a fraction of the input's shorter side

FACE_COUNT = 8
# The separation of drawn faces is about 0.5 with correct scaling, and under 0.2 with gross errors.
MIN_GOOD_SEPARATION = 0.3
MAX_SEPARATION_RATIO = 0.5  # of the manifest's scaling to the best common one, for a refusal
COMMON_SCALINGS = (127.5, 127.5), (0.0, 1.0), (0.0, 255.0), (127.5, 1.0)  # mean, std
MAX_IMPOSTOR_COSINE = 0.999


class DrawnFaceScores(NamedTuple):
    impostor_cosines: FloatArray
    separation: float  # the median mated cosine minus the median impostor cosine


def check_landmarks(input_format: InputFormat) -> None:
    fractions = np.array(input_format.landmarks)
    if fractions.min() < 0 or fractions.max() > 1:
        raise EmbedderError("landmarks: a point is outside the input")
    points = fractions * (input_format.width, input_format.height)
    eye_distance, eye_rise = points[1] - points[0]
    fitted_points = transform_points(
        REFERENCE_LANDMARKS, estimate_similarity_transform(REFERENCE_LANDMARKS, points)
    )
    residual = np.linalg.norm(fitted_points - points, axis=1).max()
    if max(residual / MAX_LANDMARK_RESIDUAL, abs(eye_rise) / MAX_EYE_SLOPE) >= eye_distance:
        raise EmbedderError(
            "landmarks: the points are not an upright face. Expected [x, y] of the left eye, right "
            "eye, nose tip, left mouth corner and right mouth corner, with left as in the image"
        )
    low, high = EYE_DISTANCE_RANGE
    if not low <= (ratio := eye_distance / min(input_format.width, input_format.height)) <= high:
        raise EmbedderError(
            f"landmarks: the eye distance is {ratio:.2f} of input_size; expected {low} to {high}"
        )


def check_known_model(sha256: str, input_format: InputFormat) -> None:
    """Compare the settings with the registry's, if the file is a registered model."""
    if not (known := KNOWN_INPUT_FORMATS.get(sha256)):
        return
    if input_format.channel_order != known.channel_order:
        raise EmbedderError(f"channel_order: this model takes {known.channel_order}")
    scalings = (input_format.mean, input_format.std), (known.mean, known.std)
    if not np.allclose(*scalings, rtol=MAX_KNOWN_SCALING_ERROR):
        raise EmbedderError(
            f"mean and std: this model's scaling is mean = {known.mean[0]}, std = {known.std[0]}"
        )
    if not np.allclose(input_format.landmarks, known.landmarks, 0, MAX_KNOWN_LANDMARK_ERROR):
        raise EmbedderError("landmarks: this model takes the default layout, so omit the key")


def check_scaling(network: OnnxNetwork, scores: DrawnFaceScores) -> None:
    """Raise if a common scaling separates drawn faces far better than the network's, or none do."""
    if scores.separation >= MIN_GOOD_SEPARATION:
        return
    for mean, std in COMMON_SCALINGS:
        input_format = replace(network.input_format, mean=(mean,) * 3, std=(std,) * 3)
        separation = score_drawn_faces(network.with_input_format(input_format)).separation
        is_better = not scores.separation >= MAX_SEPARATION_RATIO * separation  # or it is NaN
        if separation >= MIN_GOOD_SEPARATION and is_better:
            raise EmbedderError(
                "mean and std: with this scaling the model cannot distinguish faces, and with "
                f"mean = {mean:g}, std = {std:g} it can. The input is (pixel - mean) / std, for "
                "pixels from 0 to 255"
            )
    is_zero = not scores.impostor_cosines.any()
    if is_zero or not np.median(scores.impostor_cosines) <= MAX_IMPOSTOR_COSINE:
        raise EmbedderError(
            "the model's output is not an embedding: it is the same for different faces, or it is "
            "not finite. Check file, mean and std"
        )


def check_output(network: OnnxNetwork) -> None:
    output = network.embed_exposed(draw_faces(1))[0]
    if output.min() >= 0 and np.isclose(output.sum(), 1, atol=1e-3):
        raise EmbedderError("file: the model's output is not an embedding, but class probabilities")


def score_drawn_faces(network: OnnxNetwork) -> DrawnFaceScores:
    """Compare drawn faces with each other, and each with a mirrored copy of lower contrast."""
    chips = draw_faces(FACE_COUNT)
    copies = [replace(c, pixels=(0.7 * c.pixels[:, ::-1] + 20).astype(np.uint8)) for c in chips]
    with np.errstate(all="ignore"):
        originals, mates = np.split(l2_normalize(network.embed_exposed(chips + copies)), 2)
        impostor_cosines = (originals @ originals.T)[np.triu_indices(FACE_COUNT, 1)]
        mated_cosines = (originals * mates).sum(axis=1)
        separation = float(np.median(mated_cosines) - np.median(impostor_cosines))
    return DrawnFaceScores(impostor_cosines, separation)
