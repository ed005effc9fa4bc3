"""The classic profile's detector: a Haar cascade proposes faces and the refiner verifies them.

The image is scanned from coarse to fine. Fine scales cost the most, so the search stops once it
is well below the size of the faces already detected. No model download is needed.
"""

import math
from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import cast
from xml.etree import ElementTree

import cv2
import numpy as np

from faceroll_core.arrays import FloatArray, ImageArray
from faceroll_core.detection.landmark_refiner import PATCH_LANDMARKS, LandmarkRefiner
from faceroll_core.imaging.face import Box, Face, build_face, get_full_frame_face, measure_face_size
from faceroll_core.imaging.geometry import (
    estimate_similarity_transform,
    make_translation,
    transform_points,
)
from faceroll_core.imaging.pyramid import ImagePyramid, View

CASCADE_FILE_NAME = "haarcascade_frontalface_alt2.xml"
STAGE_COUNT = 15  # of 20
WINDOW_SIDE = 20  # the cascade's detection window, in view pixels
SCALE_STEP = 1.22
MAX_SCANNED_SIZE = WINDOW_SIDE * SCALE_STEP**2  # the largest face that one scan covers
# Mean landmarks in a cascade window, as fractions of its side.
WINDOW_LANDMARKS = np.array([[0.31, 0.39], [0.69, 0.39], [0.5, 0.6], [0.34, 0.78], [0.66, 0.78]])
# Typical portrait landmarks, relative to the image center, as fractions of the short side:
# head and shoulders, a tight crop, and tight crops with yaw to either side.
UPRIGHT_PORTRAIT_LANDMARKS = np.array(
    [
        (WINDOW_LANDMARKS - (0.5 - offset, 0.5)) * fraction
        for fraction, offset in ((0.47, 0), (0.95, 0), (0.95, 0.28), (0.95, -0.28))
    ]
)
ROTATED_PORTRAIT_LANDMARKS = UPRIGHT_PORTRAIT_LANDMARKS[0] @ [
    [[0, 1], [-1, 0]],
    [[0, -1], [1, 0]],
    [[-1, 0], [0, -1]],
]

# Refiner logits required to continue refining, and to accept a face.
MIN_REFINEMENT_LOGIT = -1.0
MIN_PORTRAIT_LOGIT = 4.0
MIN_SCAN_LOGIT = 5.5  # higher, because a scan tests many proposals
MAX_PASSES = 4
CONVERGENCE_TOLERANCE = 1.5  # patch pixels; a smaller shift ends the refinement

# Face sizes as in measure_face_size. Each pair is (pixels, fraction of the image's long side),
# and the larger of the two applies.
MIN_FACE_SIZE = 48, 1 / 42  # 91 pixels in a 4K frame
MIN_ROTATED_FACE_SIZE = 84, 1 / 12  # higher, because every empty frame is scanned in all rotations
EXHAUSTIVE_FACE_SIZE = 80, 1 / 10  # the search reaches this size even after detecting a face
MIN_RELATIVE_SIZE = 0.65  # it also reaches this fraction of the smallest detected face
SMALL_IMAGE_FACE_FRACTION = 0.4  # of the long side; lowers the minimum size in small images
ABSOLUTE_MIN_FACE_SIZE = 24  # pixels
TIGHT_CROP_FRACTION = 0.5  # of the short side; a larger face may extend past the border
PADDING_FRACTION = 0.25  # of the face size
MAX_GAIN = 12.0
MAX_OVERLAP = 0.4  # of the smaller box


class CascadeDetector:
    def __init__(self) -> None:
        self._cascade = _load_truncated_cascade()
        self._refiner = LandmarkRefiner()

    def detect_faces(self, image: ImagePyramid) -> list[Face]:
        portrait_faces = self._detect_portrait(image, UPRIGHT_PORTRAIT_LANDMARKS)
        faces = self._search_pyramid(image, portrait_faces)
        return faces or self._detect_portrait(image, ROTATED_PORTRAIT_LANDMARKS)

    def scan_region(self, image: ImagePyramid, box: Box, min_face_size: int) -> list[Face]:
        crop = image.get_level(1)[box.y : box.y + box.height, box.x : box.x + box.width]
        faces = self.detect_faces(ImagePyramid.from_pixels(np.ascontiguousarray(crop)))
        return [build_face(image, face.landmarks + box[:2], face.confidence) for face in faces]

    def verify_face(self, image: ImagePyramid, face: Face, is_known_face: bool) -> Face | None:
        return face

    def get_full_frame_face(self, image: ImagePyramid) -> Face:
        return get_full_frame_face(image)

    def _search_pyramid(self, image: ImagePyramid, known_faces: Sequence[Face]) -> list[Face]:
        """Return the faces of the first rotation that has any, upright first, sorted by size."""
        short_side, long_side = sorted((image.width, image.height))
        min_size, min_rotated_size, exhaustive_size = (
            max(pixels, long_side * fraction)
            for pixels, fraction in (MIN_FACE_SIZE, MIN_ROTATED_FACE_SIZE, EXHAUSTIVE_FACE_SIZE)
        )
        gain = _compute_gain(image)
        for quarter_turns in (0, 1, 3, 2):
            faces = list(known_faces)
            size_limit = min(
                min_rotated_size if quarter_turns else min_size,
                max(long_side * SMALL_IMAGE_FACE_FRACTION, ABSOLUTE_MIN_FACE_SIZE),
            )
            for size, next_size in _iter_size_bands(size_limit, short_side):
                view = _build_view(image, WINDOW_SIDE / size, gain, quarter_turns, next_size)
                faces = suppress_non_maxima(faces + self._scan_view(image, view, faces))
                relative_limits = (
                    MIN_RELATIVE_SIZE * measure_face_size(face.landmarks) for face in faces
                )
                if faces and size <= min(exhaustive_size, *relative_limits):
                    break
            if faces:
                return sorted(faces, key=lambda face: -face.box.area)
        return []

    def _scan_view(
        self, image: ImagePyramid, view: View, known_faces: Sequence[Face]
    ) -> list[Face]:
        """Return the upright faces in `view`, in image coordinates, except `known_faces`."""
        faces: list[Face] = []
        for proposal in self._propose_landmarks(view):
            if _is_inside_any_face(proposal, [*known_faces, *faces]):
                continue
            if face := self._verify_proposal(image, proposal, MIN_SCAN_LOGIT):
                faces.append(face)
        return faces

    def _propose_landmarks(self, view: View) -> list[FloatArray]:
        """Return approximate (5, 2) landmarks, in image coordinates, for each accepted window."""
        side = round(WINDOW_SIDE * SCALE_STEP)
        windows = self._cascade.detectMultiScale(view.pixels, SCALE_STEP, 0, maxSize=(side, side))
        return [
            transform_points(WINDOW_LANDMARKS * width + (x, y), view.to_image)
            for x, y, width, _ in windows
        ]

    def _detect_portrait(self, image: ImagePyramid, layouts: FloatArray) -> list[Face]:
        """Test typical portrait positions, for poses and shadows that the cascade misses."""
        center = np.array([image.width - 1, image.height - 1]) / 2
        short_side = min(image.width, image.height)
        for layout in layouts if short_side >= 2 * WINDOW_SIDE else ():
            proposal = layout * short_side + center
            if face := self._verify_proposal(image, proposal, MIN_PORTRAIT_LOGIT):
                return [face]
        return []

    def _verify_proposal(
        self, image: ImagePyramid, proposal: FloatArray, min_logit: float
    ) -> Face | None:
        """Refine `proposal` until it converges, then average it with a mirrored pass."""
        for _ in range(MAX_PASSES):
            landmarks, logit = self._refiner.refine_landmarks(image, proposal)
            if logit < MIN_REFINEMENT_LOGIT:
                return None
            shift = _measure_patch_shift(proposal, landmarks)
            proposal = landmarks
            if shift < CONVERGENCE_TOLERANCE:
                break
        mirrored, mirrored_logit = self._refiner.refine_landmarks(image, proposal, mirror=True)
        logit = (logit + mirrored_logit) / 2
        if logit < min_logit:
            return None
        return build_face(image, (proposal + mirrored) / 2, 1 / (1 + math.exp(-logit)))


def _load_truncated_cascade() -> cv2.CascadeClassifier:
    """Load the first STAGE_COUNT stages. Later ones reject faces that the refiner accepts."""
    document = ElementTree.fromstring((files("cv2") / "data" / CASCADE_FILE_NAME).read_bytes())
    for stages in document.iter("stages"):
        del stages[STAGE_COUNT:]
    text = ElementTree.tostring(document, "unicode", xml_declaration=True)
    storage = cv2.FileStorage(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
    cascade = cv2.CascadeClassifier()
    cascade.read(storage.getFirstTopLevelNode())
    return cascade


def _measure_patch_shift(before: FloatArray, after: FloatArray) -> float:
    """Return the maximum displacement of the patch between two landmark sets, in patch pixels."""
    to_patch = estimate_similarity_transform(before, PATCH_LANDMARKS)
    change = to_patch @ estimate_similarity_transform(PATCH_LANDMARKS, after)
    return float(np.abs(transform_points(PATCH_LANDMARKS, change) - PATCH_LANDMARKS).max())


def _is_inside_any_face(proposal: FloatArray, faces: Sequence[Face]) -> bool:
    x, y = proposal[2].tolist()
    boxes = (face.box for face in faces)
    return any(0 <= x - box.x <= box.width and 0 <= y - box.y <= box.height for box in boxes)


def suppress_non_maxima(faces: Sequence[Face]) -> list[Face]:
    """Keep the most confident face of each overlapping group."""
    kept: list[Face] = []
    for face in sorted(faces, key=lambda face: -face.confidence):
        if all(face.box.get_overlap(other.box) <= MAX_OVERLAP for other in kept):
            kept.append(face)
    return kept


def _iter_size_bands(min_size: float, short_side: int) -> Iterator[tuple[float, float]]:
    """Yield the (minimum, maximum) face size of each scan, largest first."""
    ratio = MAX_SCANNED_SIZE / WINDOW_SIDE
    band_count = math.ceil(math.log(short_side * (1 + PADDING_FRACTION) / min_size, ratio))
    for band in reversed(range(band_count)):
        yield min_size * ratio**band, min_size * ratio ** (band + 1)


def _compute_gain(image: ImagePyramid) -> float:
    """Return the gain that maps a thumbnail's maximum to 255, up to MAX_GAIN."""
    thumbnail = image.get_level(32 / max(image.width, image.height))
    return min(MAX_GAIN, 255 / max(1, int(thumbnail.max())))


def _build_view(
    image: ImagePyramid, scale: float, gain: float, quarter_turns: int, max_face_size: float
) -> View:
    pixels = image.get_pixels(scale)
    to_image = image.get_transform_from(pixels)
    pixels = cast(ImageArray, cv2.convertScaleAbs(pixels, alpha=gain))
    short_side = min(image.width, image.height)
    if max_face_size > TIGHT_CROP_FRACTION * short_side:
        pad = round(PADDING_FRACTION * min(max_face_size, short_side) * scale)
        pixels = cast(
            ImageArray, cv2.copyMakeBorder(pixels, pad, pad, pad, pad, cv2.BORDER_REPLICATE)
        )
        to_image = to_image @ make_translation(-pad, -pad)
    return View(pixels, to_image).rotate(quarter_turns)
