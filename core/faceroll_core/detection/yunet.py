"""The fused profile's detector: multi-scale YuNet scans, then verification and classification."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

import cv2
import numpy as np

from faceroll_core.arrays import ImageArray
from faceroll_core.detection.face_classifier import FaceClassifier
from faceroll_core.detection.prescreen import Prescreen
from faceroll_core.detection.selection import select_faces
from faceroll_core.detection.verifier import (
    MIN_STANDALONE_SCORE,
    DetectionVerifier,
    VerifiedDetection,
)
from faceroll_core.detection.yunet_network import Heads, RawDetection, YuNet, decode_detections
from faceroll_core.embedding.sface_int8 import SFace
from faceroll_core.imaging.alignment import align_face
from faceroll_core.imaging.face import Box, Face, build_face, get_full_frame_face
from faceroll_core.imaging.geometry import make_scaling, make_translation, transform_points
from faceroll_core.imaging.illumination import normalize_illumination
from faceroll_core.imaging.pyramid import ImagePyramid, View

# YuNet detects faces of about 10 to 300 view pixels. Each *_SIDE is the long side of a view.
MAX_VIEW_FACE_SIZE = 300
THUMBNAIL_SIDE = 96  # for faces that fill the frame or extend past its border
THUMBNAIL_BORDER = 16
PRESCREEN_SIDE = 192  # of the coarse rotated views
MIN_ROTATED_SIDE = 320  # for estimating the orientation of the image
SCAN_SIDE = 640
FINE_SIDE = 960  # for a large image in which the first scan detects small faces, or none
CROWD_SIDE = 1920
MIN_CROWD_FACE_COUNT = 5
CROWD_SCAN_FACE_SIZE = 28  # a smaller face at FINE_SIDE triggers the scan at CROWD_SIDE
FINE_SCAN_FACE_SIZE = 20  # a smaller face at SCAN_SIDE triggers the scan at FINE_SIDE
MAX_DARK_LEVEL = 40  # mean gray level
# Scores required for verification, which may decode a large image at full resolution. The
# threshold is higher for the first face, so that empty frames rarely incur that cost.
MIN_FIRST_FACE_SCORE = 0.5
MIN_ADDITIONAL_FACE_SCORE = 0.3
# For video. A region is scaled so that its smallest face has this size, within this area.
MIN_TRACKED_FACE_SIZE, MAX_REGION_AREA = 13, 640 * 360
MIN_PROPOSAL_SCORE = 0.6
MAX_DUPLICATE_DISTANCE = 0.35  # distance between box centers, divided by the larger box size
MIN_DUPLICATE_SIZE_RATIO = 0.4  # smaller box size divided by the larger


class YuNetDetector:
    def __init__(self, model_path: Path, sface: SFace | None = None) -> None:
        """Without `sface`, uncertain detections are not classified, so animals are accepted."""
        self._yunet = YuNet(model_path)
        self._verifier = DetectionVerifier(self._yunet)
        self._prescreen = Prescreen(self._yunet, FINE_SIDE)
        self._classifier = FaceClassifier(model_path, sface) if sface else None

    def detect_faces(self, image: ImagePyramid) -> list[Face]:
        return self._select_faces(image, self.detect_candidates(image), self._classifier)

    def scan_region(self, image: ImagePyramid, box: Box, min_face_size: int) -> list[Face]:
        scale = min(1, MIN_TRACKED_FACE_SIZE / min_face_size, math.sqrt(MAX_REGION_AREA / box.area))
        view = _build_region_view(image, box, scale)
        if float(view.pixels[::8, ::8].mean()) < MAX_DARK_LEVEL:
            view = _normalize_view(view)
        detections = self._yunet(view.pixels, MIN_PROPOSAL_SCORE)
        if not detections and min(view.pixels.shape[:2]) > MAX_VIEW_FACE_SIZE / 2:
            view = _build_region_view(image, box, scale / 4)  # for a face that fills the region
            detections = self._yunet(view.pixels, MIN_STANDALONE_SCORE)
        return [
            build_face(image, transform_points(item.landmarks, view.to_image), item.score)
            for item in detections
        ]

    def verify_face(self, image: ImagePyramid, face: Face, is_known_face: bool) -> Face | None:
        x, y, width, height = face.box
        center, size = np.array([x + width / 2, y + height / 2]), max(width, height)
        proposal = RawDetection(face.confidence, center, size, face.landmarks)
        candidates = self._verifier.verify_detection(image, proposal, True, False)
        faces = self._select_faces(image, candidates, None if is_known_face else self._classifier)
        return next(iter(faces), None)

    def detect_candidates(self, image: ImagePyramid) -> list[VerifiedDetection]:
        """Return the verified detections of every scan, best first, before classification."""
        view = _build_view(image, SCAN_SIDE)
        # Detections in the unmodified image are trusted, which preserves plain YuNet's recall.
        heads = self._yunet.compute_heads(view.pixels)
        detections = self._merge_detections(image, view, heads, [], trusted=True)
        is_dark = float(view.pixels[::8, ::8].mean()) < MAX_DARK_LEVEL
        if is_dark:
            detections = self._scan_view(image, _normalize_view(view), detections)
        elif not detections and self._is_empty(image, view, heads):
            return []
        is_confident = bool(detections) and detections[0].is_confident
        if max(image.width, image.height) > MAX_VIEW_FACE_SIZE or not is_confident:
            detections = self._scan_rotations(image, detections, is_dark)
        if _get_min_face_size(detections, image, SCAN_SIDE) < FINE_SCAN_FACE_SIZE:
            detections = self._rescan_at_side(image, FINE_SIDE, detections)
        if (
            len(detections) >= MIN_CROWD_FACE_COUNT
            and _get_min_face_size(detections, image, FINE_SIDE) < CROWD_SCAN_FACE_SIZE
        ):
            detections = self._rescan_at_side(image, CROWD_SIDE, detections)
        return detections

    def get_full_frame_face(self, image: ImagePyramid) -> Face:
        return get_full_frame_face(image)

    def _select_faces(
        self,
        image: ImagePyramid,
        candidates: Sequence[VerifiedDetection],
        classifier: FaceClassifier | None,
    ) -> list[Face]:
        faces, logits = {}, []
        for candidate in candidates:
            face, logit = (
                build_face(image, candidate.face.landmarks, candidate.face.score),
                math.inf,
            )
            if classifier and not candidate.is_certain:
                chip = align_face(image, face)
                face, logit = replace(face, chip=chip), classifier.compute_logit(chip, candidate)
            faces[id(candidate.face)] = face
            logits.append(logit)
        selected_faces = (faces[id(detection)] for detection in select_faces(candidates, logits))
        return sorted(selected_faces, key=lambda face: -face.box.area)

    def _is_empty(self, image: ImagePyramid, view: View, heads: Heads) -> bool:
        """Return whether the scans after the first, which gave `heads`, can be skipped."""
        if max(image.width, image.height) <= SCAN_SIDE:
            return False  # those scans cost little more than the prescreen
        coarse_view = _build_view(image, PRESCREEN_SIDE)
        coarse_views = [_build_thumbnail(image), *map(coarse_view.rotate, (1, 2, 3))]
        return not self._prescreen.may_contain_face(image, view, heads, coarse_views)

    def _scan_rotations(
        self, image: ImagePyramid, detections: list[VerifiedDetection], is_dark: bool
    ) -> list[VerifiedDetection]:
        """Scan thumbnails and rotations, the latter at up to half resolution."""

        def build_rotated_view(side: int, quarter_turns: int) -> View:
            view = _build_view(image, side)
            return (_normalize_view(view) if is_dark else view).rotate(quarter_turns)

        long_side = max(image.width, image.height)
        side = min(SCAN_SIDE, max(MIN_ROTATED_SIDE, long_side // 2))
        thumbnail, remaining_rotations = _build_thumbnail(image), [0, 1, 3, 2]
        while (quarter_turns := _select_next_rotation(detections, remaining_rotations)) is not None:
            remaining_rotations.remove(quarter_turns)
            if quarter_turns:
                view = build_rotated_view(side, quarter_turns)
                detections = self._scan_view(image, view, detections)
            detections = self._scan_view(image, thumbnail.rotate(quarter_turns), detections)
        if detections and detections[0].face.quarter_turns and side < min(long_side, SCAN_SIDE):
            view = build_rotated_view(SCAN_SIDE, detections[0].face.quarter_turns)
            return self._scan_view(image, view, detections)
        return detections

    def _rescan_at_side(
        self, image: ImagePyramid, side: int, known_detections: Sequence[VerifiedDetection]
    ) -> list[VerifiedDetection]:
        quarter_turns = known_detections[0].face.quarter_turns if known_detections else 0
        view = _build_view(image, side).rotate(quarter_turns)
        return self._scan_view(image, view, known_detections)

    def _scan_view(
        self, image: ImagePyramid, view: View, known_detections: Sequence[VerifiedDetection]
    ) -> list[VerifiedDetection]:
        heads = self._yunet.compute_heads(view.pixels)
        return self._merge_detections(image, view, heads, known_detections)

    def _merge_detections(
        self,
        image: ImagePyramid,
        view: View,
        heads: Heads,
        known_detections: Sequence[VerifiedDetection],
        trusted: bool = False,
    ) -> list[VerifiedDetection]:
        """Merge the faces in `view` into `known_detections`, without duplicates, best first."""
        detections = list(known_detections)
        for view_detection in decode_detections(heads, MIN_ADDITIONAL_FACE_SCORE):
            if not detections and view_detection.score < MIN_FIRST_FACE_SCORE:
                break
            detection = view_detection.apply_transform(view.to_image)
            if not any(_is_already_verified(verified, detection) for verified in known_detections):
                # A confident face fixes the orientation of the image.
                is_oriented = any(
                    other.is_confident and other.face.quarter_turns == detection.quarter_turns
                    for other in detections
                )
                detections += self._verifier.verify_detection(
                    image, detection, trusted, not is_oriented
                )
        return _remove_duplicates(detections)


def _remove_duplicates(detections: Sequence[VerifiedDetection]) -> list[VerifiedDetection]:
    """Keep the best candidate for each face, preferring the most common confident orientation."""
    rotations = [verified.face.quarter_turns for verified in detections if verified.is_confident]
    quarter_turns = statistics.mode(rotations or [0])
    kept: list[VerifiedDetection] = []
    for verified in sorted(detections, key=lambda item: -item.compute_rank_score(quarter_turns)):
        if not any(_is_same_face(verified.face, other.face) for other in kept):
            kept.append(verified)
    return kept


def _select_next_rotation(
    detections: Sequence[VerifiedDetection], remaining_rotations: Sequence[int]
) -> int | None:
    """Return the next rotation to scan, or None once that of a high-scoring face is scanned."""
    if detections and detections[0].face.quarter_turns in remaining_rotations:
        return detections[0].face.quarter_turns
    if detections and detections[0].face.score >= MIN_STANDALONE_SCORE:
        return None
    return next(iter(remaining_rotations), None)


def _get_min_face_size(
    detections: Sequence[VerifiedDetection], image: ImagePyramid, side: int
) -> float:
    """Return the minimum face size in a view with long side `side`, or 0 without detections.

    Return infinity if that view is at full resolution, since a finer scan cannot add faces.
    """
    downscale = max(image.width, image.height) / side
    if downscale <= 1:
        return math.inf
    return min((verified.face.size for verified in detections), default=0) / downscale


def _is_already_verified(verified: VerifiedDetection, detection: RawDetection) -> bool:
    """Return whether `verified` makes verification of `detection` redundant."""
    face = verified.face
    if not _is_same_face(face, detection):
        return False
    return verified.is_confident or (
        face.score >= MIN_STANDALONE_SCORE and face.quarter_turns == detection.quarter_turns
    )


def _is_same_face(first: RawDetection, second: RawDetection) -> bool:
    smaller, larger = sorted((first.size, second.size))
    is_near = math.dist(first.center, second.center) < MAX_DUPLICATE_DISTANCE * larger
    return is_near and smaller > MIN_DUPLICATE_SIZE_RATIO * larger


def _build_view(image: ImagePyramid, side: int) -> View:
    pixels = image.get_pixels(min(1, side / max(image.width, image.height)))
    return View(pixels, image.get_transform_from(pixels))


def _build_region_view(image: ImagePyramid, box: Box, scale: float) -> View:
    level = image.get_level(scale)
    ratio = level.shape[1] / image.width
    left, top = (
        min(int(box.x * ratio), level.shape[1] - 1),
        min(int(box.y * ratio), level.shape[0] - 1),
    )
    crop = level[
        top : top + math.ceil(box.height * ratio), left : left + math.ceil(box.width * ratio)
    ]
    size = [max(1, round(length * scale / ratio)) for length in crop.shape[1::-1]]
    to_level = make_translation(left, top) @ make_scaling(
        crop.shape[1] / size[0], crop.shape[0] / size[1]
    )
    return View(
        cast(ImageArray, cv2.resize(crop, size)), image.get_transform_from(level) @ to_level
    )


def _normalize_view(view: View) -> View:
    return View(normalize_illumination(view.pixels, view.pixels[::4, ::4]), view.to_image)


def _build_thumbnail(image: ImagePyramid) -> View:
    pixels = image.get_pixels(THUMBNAIL_SIDE / max(image.width, image.height))
    pad = THUMBNAIL_BORDER
    padded = cv2.copyMakeBorder(
        normalize_illumination(pixels, pixels), pad, pad, pad, pad, cv2.BORDER_CONSTANT
    )
    to_image = image.get_transform_from(pixels) @ make_translation(-pad, -pad)
    return View(cast(ImageArray, padded), to_image)
