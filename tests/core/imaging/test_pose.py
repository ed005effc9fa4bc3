import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from faceroll_core.imaging.pose import HEAD_MODEL, estimate_pose


@pytest.mark.parametrize("angles", [(0, 0, 0), (40, 0, 0), (0, 25, 0), (-70, -15, 130)])
def test_pose_of_a_projected_head_is_recovered(angles):
    yaw, pitch, roll = angles
    rotation = Rotation.from_euler("yxz", [-yaw, -pitch, roll], degrees=True)
    landmarks = 3 * rotation.apply(HEAD_MODEL)[:, :2] + (500, 200)
    assert estimate_pose(landmarks) == pytest.approx(angles, abs=0.1)


def test_raised_nose_tip_is_a_positive_pitch():
    landmarks = HEAD_MODEL[:, :2].copy()
    landmarks[2, 1] -= 6
    assert estimate_pose(landmarks).pitch > 10


def test_coincident_landmarks_give_finite_angles():
    assert np.isfinite(estimate_pose(np.ones((5, 2)))).all()
