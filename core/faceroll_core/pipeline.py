"""Detection, alignment and embedding: the one path from an image to features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from faceroll_core.arrays import FloatArray, IntArray
from faceroll_core.imaging.alignment import align_face, decode_chip, encode_chip
from faceroll_core.imaging.chip import CHIP_SIDE, Chip
from faceroll_core.imaging.face import Box, Face
from faceroll_core.imaging.png import compile_png_kernel
from faceroll_core.imaging.pyramid import ImagePyramid
from faceroll_core.imaging.quality import Quality, measure_quality
from faceroll_core.liveness.checker import LivenessChecker
from faceroll_core.liveness.decision import Liveness
from faceroll_core.matching.calibration import DEFAULT_FPIR
from faceroll_core.matching.matcher import compare_faces
from faceroll_core.matching.probes import Probes
from faceroll_core.model_registry import Profile

# Mean landmark distances, in chip pixels. Below the first, resampling a chip costs more accuracy
# than realignment gains. Beyond the second, the detection is of another face.
MIN_REALIGNMENT_SHIFT, MAX_REALIGNMENT_SHIFT = 3, 20


@dataclass(frozen=True)
class FaceObservation:
    face: Face
    chip: Chip
    quality: Quality
    embedding: FloatArray  # (D,)
    liveness: Liveness | None = None


@dataclass(frozen=True)
class EncodedChip:
    """A chip as it is stored and exported."""

    jpeg: bytes
    landmarks: FloatArray  # (5, 2), in chip pixels
    aligned_by: str  # the name of the profile whose detector placed the landmarks


class FacePipeline:
    """Not thread-safe, because detectors are not: create one per thread."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self._detector = profile.create_detector()

    def detect_faces(self, image: ImagePyramid, *, whole: bool = False) -> list[Face]:
        """Return every face, largest first. With `whole`, the image is itself one face crop."""
        if whole:
            return [self._detector.get_full_frame_face(image)]
        return self._detector.detect_faces(image)

    def scan_region(self, image: ImagePyramid, box: Box, min_face_size: int) -> list[Face]:
        """Return the unverified faces within `box` of a video frame."""
        return self._detector.scan_region(image, box, min_face_size)

    def observe_face(
        self, image: ImagePyramid, proposal: Face, *, is_known_face: bool
    ) -> FaceObservation | None:
        """Verify and embed a face of `scan_region`. `is_known_face` skips the non-face check."""
        face = self._detector.verify_face(image, proposal, is_known_face)
        return self.extract_features(image, [face])[0] if face else None

    def extract_features(
        self,
        image: ImagePyramid,
        faces: Sequence[Face],
        checker: LivenessChecker | None = None,
        *,
        primary_only: bool = False,
    ) -> list[FaceObservation]:
        """Align and embed probe faces. `checker` also judges their liveness.

        With `primary_only`, the auxiliary dimensions may be 0, so the embeddings cannot be stored.
        """
        extractor = self.profile.extractor
        embed = (
            extractor.extract_primary_embeddings if primary_only else extractor.extract_embeddings
        )
        aligned_faces = [align_and_measure(image, face) for face in faces]
        embeddings = embed([chip for chip, _ in aligned_faces])
        return [
            FaceObservation(
                face,
                chip,
                quality,
                embedding,
                checker.check_face(image, face, chip, quality) if checker else None,
            )
            for face, (chip, quality), embedding in zip(
                faces, aligned_faces, embeddings, strict=True
            )
        ]

    def check_liveness(self, image: ImagePyramid, face: Face, checker: LivenessChecker) -> Liveness:
        """Judge a face that is not embedded."""
        return checker.check_face(image, face, *align_and_measure(image, face))

    def build_probes(self, observations: Sequence[FaceObservation]) -> Probes:
        embeddings = np.array([observation.embedding for observation in observations])
        penalties = np.array([observation.quality.penalty for observation in observations])
        chips = [observation.chip for observation in observations]

        def refine_embeddings(rows: IntArray) -> FloatArray:
            selected_chips = [chips[row] for row in rows]
            return self.profile.extractor.refine_embeddings(selected_chips, embeddings[rows])

        return Probes(embeddings, penalties, chips, refine_embeddings)

    def encode_face(self, image: ImagePyramid, face: Face) -> tuple[EncodedChip, Quality]:
        """Align a face for enrollment."""
        chip, quality = align_and_measure(image, face)
        return EncodedChip(encode_chip(chip), chip.landmarks, self.profile.name), quality

    def extract_templates(self, chips: Sequence[EncodedChip]) -> tuple[FloatArray, list[Chip]]:
        """Return the (n, D) templates of stored chips, and the decoded chips.

        Templates always come from the JPEG, so that re-embedding reproduces them.
        """
        decoded_chips = [self.load_chip(chip) for chip in chips]
        return self.profile.extractor.extract_templates(decoded_chips), decoded_chips

    def warm_up(self) -> None:
        """Run every stage once, so that no request waits for compilation."""
        compile_png_kernel()
        image = ImagePyramid.from_pixels(np.zeros((CHIP_SIDE, CHIP_SIDE, 3), np.uint8))
        self.detect_faces(image)
        probes = self.build_probes(
            self.extract_features(image, self.detect_faces(image, whole=True))
        )
        compare_faces(probes, probes, self.profile.priors, DEFAULT_FPIR)

    def load_chip(self, encoded: EncodedChip) -> Chip:
        """Decode a chip, and realign it if another profile's detector aligned it."""
        chip = decode_chip(encoded.jpeg, encoded.landmarks)
        if encoded.aligned_by != self.profile.name:
            image = ImagePyramid.from_pixels(chip.pixels)
            for face in self.detect_faces(image):
                shift = np.linalg.norm(face.landmarks - chip.landmarks, axis=1).mean()
                if shift < MAX_REALIGNMENT_SHIFT:
                    return align_face(image, face) if shift > MIN_REALIGNMENT_SHIFT else chip
        return chip


def select_center_face(image: ImagePyramid, faces: Sequence[Face]) -> Face:
    return min(faces, key=lambda face: face.box.get_center_distance(image.width, image.height))


def align_and_measure(image: ImagePyramid, face: Face) -> tuple[Chip, Quality]:
    chip = align_face(image, face)
    return chip, measure_quality(face, chip)
