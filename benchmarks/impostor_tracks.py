"""Measure how many strangers' tracks get a name, when each frame is another view of the stranger.

A track has 100 frames, drawn from one person's photos, each as it is or small and mirrored. Those
vary more than a video's frames, so each embedding is a fresh chance of a false match.
"""

import cv2
import numpy as np

from benchmarks.harness import LFW_HELD_OUT, create_parser, parse_arguments, print_header, print_row
from benchmarks.images import load_image
from faceroll_core.imaging.pyramid import ImagePyramid
from faceroll_core.matching.calibration import DEFAULT_FPIR
from faceroll_core.matching.gallery import GalleryView
from faceroll_core.matching.labeled_embeddings import LabeledEmbeddings
from faceroll_core.matching.matcher import Matcher
from faceroll_core.matching.model import MatcherModel
from faceroll_core.matching.validation import validate_gallery
from faceroll_core.model_registry import DEFAULT_PROFILE
from faceroll_core.pipeline import FaceObservation, FacePipeline, select_center_face
from faceroll_core.tracking.association import Position
from faceroll_core.tracking.decision import TrackMatcher
from faceroll_core.tracking.track import Track
from faceroll_core.tracking.tracker import DEFAULT_FPS

TRACK_COUNT, FRAME_COUNT = 1000, 100
GALLERY_SIZES = (12, 100, 500)
MAX_IMPOSTORS, MAX_PHOTOS = 350, 4
SMALL_SCALE = 0.4


def observe_center_face(pipeline: FacePipeline, image: ImagePyramid) -> list[FaceObservation]:
    faces = pipeline.detect_faces(image)
    return pipeline.extract_features(image, [select_center_face(image, faces)]) if faces else []


def observe_views(pipeline: FacePipeline, photos: list) -> list[FaceObservation]:
    images = [load_image(photo) for photo in photos]
    images += [
        ImagePyramid.from_pixels(cv2.flip(image.get_pixels(SMALL_SCALE), 1)) for image in images
    ]
    return [view for image in images for view in observe_center_face(pipeline, image)]


def simulate_track(
    matcher: TrackMatcher, views: list[FaceObservation], rng: np.random.Generator
) -> Track:
    track = None
    for index in range(FRAME_COUNT):
        view = views[rng.integers(len(views))]
        position = Position(index / DEFAULT_FPS, 0j, view.quality.size, np.zeros(1))
        is_due = track is None or track.is_embedding_due(position, view.face)
        track = track or Track(0, 0.0, position, view.face)
        track.add_detection(position, view.face)
        if is_due:
            track.add_attempt(view)
            matcher.decide_track(track, ())
    return track


def print_rates(pipeline: FacePipeline, templates: np.ndarray, impostors: list) -> None:
    priors, rng = pipeline.profile.priors, np.random.default_rng(0)
    print_header("People enrolled", "Tracks", "Named", "Unknown", "Embeddings per track")
    for size in GALLERY_SIZES:
        labels = np.arange(size)
        gallery = GalleryView.from_embeddings(LabeledEmbeddings(labels, labels, templates[:size]))
        model = MatcherModel(None, validate_gallery(gallery, None, priors).calibration)
        matcher = TrackMatcher(Matcher(gallery, model, priors), DEFAULT_FPIR)
        tracks = [
            simulate_track(matcher, impostors[i % len(impostors)], rng) for i in range(TRACK_COUNT)
        ]
        counts = [sum(track.decision == d for track in tracks) for d in ("match", "unknown")]
        print_row(
            size, TRACK_COUNT, *counts, round(np.mean([t.embedding_count for t in tracks]), 1)
        )


def extract_people(pipeline: FacePipeline, dataset: dict) -> tuple[np.ndarray, list]:
    """Return the gallery's templates, and each impostor's views."""
    by_photo_count = sorted(dataset.values(), key=len)
    enrolled_photos = [photos[0] for photos in by_photo_count[: max(GALLERY_SIZES) + 10]]
    chips = [
        view.chip
        for photo in enrolled_photos
        for view in observe_center_face(pipeline, load_image(photo))
    ]
    impostors = [
        observe_views(pipeline, photos[:MAX_PHOTOS]) for photos in by_photo_count[-MAX_IMPOSTORS:]
    ]
    return pipeline.profile.extractor.extract_templates(chips), impostors


def main() -> None:
    _, resources = parse_arguments(create_parser(__doc__))
    pipeline = resources.create_pipeline(DEFAULT_PROFILE.name)
    print_rates(pipeline, *extract_people(pipeline, resources.load_dataset(LFW_HELD_OUT)))


if __name__ == "__main__":
    main()
