import math

import numpy as np
import pytest

from faceroll_core.detection.selection import select_faces
from faceroll_core.detection.verifier import VerifiedDetection
from faceroll_core.detection.yunet_network import RawDetection
from faceroll_core.imaging.chip import FACE_SIDE, REFERENCE_LANDMARKS


def create_candidate(x, size=100, nose_offset=0, is_inverted=False):
    offsets = (REFERENCE_LANDMARKS - REFERENCE_LANDMARKS.mean(axis=0)) * size / FACE_SIDE
    offsets[2, 0] += nose_offset
    center = np.array([x, 0.0])
    landmarks = center + (-offsets if is_inverted else offsets)
    return VerifiedDetection(RawDetection(0.8, center, size, landmarks), 0.0)


def test_no_candidates_give_no_faces():
    assert select_faces([], []) == []


@pytest.mark.parametrize(
    ("options", "logit", "expected_count"),
    [
        ({}, 0.5, 1),
        ({}, -0.5, 0),
        ({"is_inverted": True}, 0.5, 0),
        ({"is_inverted": True}, 2, 1),
        ({"size": 16}, 0.5, 0),
        ({"size": 16}, 2, 1),
    ],
)
def test_rotated_and_tiny_faces_need_a_higher_logit(options, logit, expected_count):
    assert len(select_faces([create_candidate(0, **options)], [logit])) == expected_count


@pytest.mark.parametrize(
    ("context_count", "logit", "is_accepted"),
    [(0, -1, False), (1, -1, True), (1, -3, False), (7, -3, True), (50, -5.5, False)],
)
def test_clear_faces_lower_the_threshold_by_a_bounded_amount(context_count, logit, is_accepted):
    candidates = [create_candidate(300 * index) for index in range(context_count + 1)]
    faces = select_faces(candidates, [math.inf] * context_count + [logit])
    assert len(faces) == context_count + is_accepted


@pytest.mark.parametrize(
    ("second", "logit", "expected_count"),
    [
        pytest.param(create_candidate(10), math.inf, 1, id="duplicate"),
        pytest.param(create_candidate(-65, size=40), 1, 1, id="ear"),
        pytest.param(create_candidate(65, size=40), 1, 2, id="small face on the nose side"),
        pytest.param(create_candidate(-50), 1, 2, id="adjacent head"),
        pytest.param(create_candidate(-65, size=40), 5, 2, id="clear small face"),
        pytest.param(create_candidate(-100, size=40), 1, 2, id="small face outside the head"),
    ],
)
def test_parts_of_a_better_face_are_removed(second, logit, expected_count):
    turned_face = create_candidate(0, nose_offset=12)
    assert len(select_faces([turned_face, second], [math.inf, logit])) == expected_count


def test_rejected_candidate_suppresses_no_face():
    (face,) = select_faces([create_candidate(0), create_candidate(10)], [-5, 1])
    assert face.center[0] == 10
