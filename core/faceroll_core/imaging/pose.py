"""Head pose, estimated from the five landmarks with a weak-perspective camera."""

import math
from typing import NamedTuple

import numpy as np

from faceroll_core.arrays import FloatArray
from faceroll_core.imaging.chip import REFERENCE_LANDMARKS

# In chip pixels. The nose tip is in front of the plane of the eyes and mouth corners, and YuNet
# puts it lower than REFERENCE_LANDMARKS does: the y offset makes LFW's median pitch 0.
NOSE_OFFSET = (0, 2.1, -20)
# A mean head. x is right, y is down, and z is away from the camera.
HEAD_MODEL = np.column_stack([REFERENCE_LANDMARKS, np.zeros(5)])
HEAD_MODEL[2] += NOSE_OFFSET
HEAD_MODEL_INVERSE = np.linalg.pinv(HEAD_MODEL - HEAD_MODEL.mean(axis=0))


class Pose(NamedTuple):
    """Degrees, as seen in the image. Yaw is applied first and roll last."""

    yaw: float  # positive if the head is turned toward the image's right
    pitch: float  # positive if the head is tilted up
    roll: float  # positive if clockwise


def estimate_pose(landmarks: FloatArray) -> Pose:
    """Fit an affine camera to the (5, 2) `landmarks`, and decompose the nearest rotation."""
    projection = (HEAD_MODEL_INVERSE @ (landmarks - landmarks.mean(axis=0))).T
    left_vectors, _, right_vectors = np.linalg.svd(projection, full_matrices=False)
    x_row, y_row = left_vectors @ right_vectors
    z_row = np.cross(x_row, y_row)
    yaw = math.atan2(z_row[0], z_row[2])
    pitch = math.atan2(-z_row[1], math.hypot(z_row[0], z_row[2]))
    roll = math.atan2(-x_row[1], y_row[1])
    return Pose(*(round(math.degrees(angle), 1) for angle in (yaw, pitch, roll)))
