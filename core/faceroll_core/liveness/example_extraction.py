"""Turns a detected face into a calibration example."""

from faceroll_core.imaging.face import Face
from faceroll_core.imaging.pyramid import ImagePyramid
from faceroll_core.liveness.checker import LivenessChecker
from faceroll_core.liveness.examples import Identity, LivenessExample, build_feature_vector
from faceroll_core.pipeline import FacePipeline

SAME_PERSON_SCORE = 4.5  # in units of the profile's impostor std


def extract_example(
    pipeline: FacePipeline,
    checker: LivenessChecker,
    image: ImagePyramid,
    face: Face,
    *,
    is_live: bool,
) -> LivenessExample | None:
    """Return None for a face that `checker` cannot judge."""
    [observation] = pipeline.extract_features(image, [face])
    if (features := checker.extract_features(image, face, observation.quality)) is None:
        return None
    profile = pipeline.profile
    identity = Identity(
        profile.extractor.fingerprint, observation.embedding, SAME_PERSON_SCORE * profile.priors.std
    )
    return LivenessExample(is_live, build_feature_vector(features, observation.chip), identity)
