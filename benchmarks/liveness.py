"""Measure the uncalibrated liveness check: error rates, their change in poor frames, and CPU time.

Each camera is liveness/CAMERA/{live,attack}/GROUP/PHOTO. The videos hold live people only.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import av
import cv2

from benchmarks.harness import (
    Resources,
    create_parser,
    measure_cpu_ms,
    measure_interleaved_ms,
    parse_arguments,
    print_header,
    print_row,
)
from benchmarks.images import load_image
from faceroll.runtime import model_store
from faceroll_core.arrays import ImageArray
from faceroll_core.imaging.face import Box, Face, measure_face_size
from faceroll_core.imaging.pyramid import ImagePyramid
from faceroll_core.liveness.checker import MIN_FACE_SIZE, LivenessChecker
from faceroll_core.liveness.networks import LivenessNetworks, measure_square_box
from faceroll_core.model_registry import DEFAULT_PROFILE, LIVENESS_MODEL_FILES
from faceroll_core.pipeline import FacePipeline

RESULTS = "live", "undetermined", "spoof"
VIDEOS = "video/chokepoint/video.mp4", "video/intel-walking.mp4"
VIDEO_FRAME_STEP = 6
DEGRADED_PHOTO_STEP = 4
TIMED_PHOTO_STEP = 10


def resize_face(size: int, pixels: ImageArray, face: Face) -> ImageArray:
    scale = size / measure_face_size(face.landmarks)
    return cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def blur_face(pixels: ImageArray, face: Face) -> ImageArray:
    return cv2.GaussianBlur(pixels, (0, 0), 0.03 * measure_face_size(face.landmarks))


def crop_to_face(pixels: ImageArray, face: Face) -> ImageArray:
    center, side = measure_square_box(face)
    (left, top), (right, bottom) = ((center + k * side).clip(0).astype(int) for k in (-0.6, 0.6))
    return pixels[top:bottom, left:right].copy()


DEGRADATIONS: dict[str, Callable[[ImageArray, Face], ImageArray]] = {
    "JPEG quality 25": lambda pixels, _: cv2.imdecode(
        cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 25])[1], cv2.IMREAD_COLOR
    ),
    "Face of 60 pixels": partial(resize_face, 60),
    "Face of 32 pixels": partial(resize_face, 32),
    "Blurred": blur_face,
    "Face fills the frame": crop_to_face,
    "Cut off at one eye": lambda pixels, face: pixels[:, : int(face.landmarks[1, 0])].copy(),
    "Monochrome": lambda pixels, _: cv2.cvtColor(
        cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR
    ),
}


def check_largest_faces(
    pipeline: FacePipeline, checker: LivenessChecker, images: Iterable[ImagePyramid]
) -> Iterator[str]:
    """A photo without a detected face counts as undetermined."""
    for image in images:
        faces = pipeline.detect_faces(image)
        yield pipeline.check_liveness(image, faces[0], checker).result if faces else "undetermined"


def check_video_faces(
    pipeline: FacePipeline, checker: LivenessChecker, path: Path
) -> Iterator[str]:
    with av.open(path) as container:
        for frame in islice(container.decode(video=0), 0, None, VIDEO_FRAME_STEP):
            image = ImagePyramid.from_pixels(frame.to_ndarray(format="bgr24"))
            for face in pipeline.scan_region(
                image, Box(0, 0, image.width, image.height), MIN_FACE_SIZE
            ):
                if measure_face_size(face.landmarks) >= MIN_FACE_SIZE:
                    yield pipeline.check_liveness(image, face, checker).result


def print_shares(label: str, kind: str, results: Iterable[str]) -> None:
    counts = Counter(results)
    shares = (f"{counts[result] / counts.total():.3f}" for result in RESULTS)
    print_row(label, kind, counts.total(), *shares)


def process_photo(pipeline: FacePipeline, checker: LivenessChecker | None, photo: Path) -> None:
    image = load_image(photo)
    pipeline.extract_features(image, pipeline.detect_faces(image), checker)


def create_checker(resources: Resources) -> LivenessChecker:
    get_models = (
        model_store.find_models
        if resources.requested_models_directory
        else model_store.fetch_models
    )
    networks = LivenessNetworks(*get_models(resources.models_directory, LIVENESS_MODEL_FILES))
    return LivenessChecker("require_live", networks)


def main() -> None:
    _, resources = parse_arguments(create_parser(__doc__))
    pipeline = resources.create_pipeline(DEFAULT_PROFILE.name)
    checker, directory = create_checker(resources), resources.require_path("liveness")
    check_images = partial(check_largest_faces, pipeline, checker)

    print_header("Camera", "Kind", "Faces", *RESULTS)
    for path in sorted(directory.glob("*/*/")):
        images = map(load_image, sorted(path.glob("*/*")))
        print_shares(path.parent.name, path.name, check_images(images))
    for name in VIDEOS:
        print_shares(
            name, "live", check_video_faces(pipeline, checker, resources.require_path(name))
        )

    print_header("Degradation", "Kind", "Faces", *RESULTS)
    for kind in ("live", "attack"):
        images = map(load_image, sorted(directory.glob(f"*/{kind}/*/*"))[::DEGRADED_PHOTO_STEP])
        originals = [
            (image.get_pixels(), face)
            for image in images
            for face in pipeline.detect_faces(image)[:1]
        ]
        for label, degrade in DEGRADATIONS.items():
            images = (ImagePyramid.from_pixels(degrade(*original)) for original in originals)
            print_shares(label, kind, check_images(images))

    print_header("CPU ms to decode, detect and embed", "With liveness")
    functions = [partial(process_photo, pipeline, value) for value in (None, checker)]
    photos = sorted(directory.glob("*/live/*/*"))[::TIMED_PHOTO_STEP]
    print_row(*measure_interleaved_ms(functions, photos, measure_cpu_ms))


if __name__ == "__main__":
    main()
