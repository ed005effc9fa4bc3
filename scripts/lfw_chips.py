"""The aligned faces of one half of LFW."""

import numpy as np

from faceroll_core.imaging.alignment import align_face
from faceroll_core.imaging.decoding import decode_image
from scripts.lfw_split import list_person_directories

LFW_SIDE = 250
MAX_CENTER_DISTANCE = LFW_SIDE / 6  # a face farther out is not the labeled person's


def iter_lfw_chips(lfw_directory, pipeline, *, background):
    """Yield (person name, Chip) for each image in which `pipeline` detects the central face."""
    for person_directory in list_person_directories(lfw_directory, background=background):
        for path in sorted(person_directory.iterdir()):
            image = decode_image(path.read_bytes(), LFW_SIDE**2)
            face = min(pipeline.detect_faces(image), key=_measure_center_distance, default=None)
            if face is not None and _measure_center_distance(face) < MAX_CENTER_DISTANCE:
                # Not extract_features: embedding needs the statistics that are being fitted.
                yield person_directory.name, align_face(image, face)


def _measure_center_distance(face):
    return np.linalg.norm(face.landmarks.mean(axis=0) - LFW_SIDE / 2)
