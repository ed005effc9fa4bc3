"""Measure each detector's detection rate, false detections, recall and time per frame.

On `cfp` and `umist`, an extra box is an ear, a second box on one face, or an object. On `wider`,
it is a box that overlaps a labeled face which another box already matches.

Times are median CPU time on one thread, interleaved. They cover decoding, detection and, for
faceroll's detectors, alignment.
"""

import csv
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean

import cv2
import numpy as np

from benchmarks.harness import (
    LFW_HELD_OUT,
    Resources,
    create_parser,
    measure_cpu_ms,
    measure_interleaved_ms,
    parse_arguments,
    print_header,
    print_row,
)
from benchmarks.images import MAX_PIXELS, PHOTO_SIDES, create_frame, format_size, sample_photos
from benchmarks.peer import OpenCvDetector, decode_bgr, downscale_image
from faceroll_core.imaging.alignment import align_face
from faceroll_core.imaging.decoding import decode_image
from faceroll_core.imaging.face import Box
from faceroll_core.pipeline import FacePipeline

DATASET_NAMES = (LFW_HELD_OUT, "cfp", "umist", "yaleb", "orl", "fgnet", "bollywood", "mfr2")
SINGLE_FACE_DATASET_NAMES = ("cfp", "umist")
PHOTOS_PER_DATASET = 300
FRAMES_PER_SIZE = 12
MIN_LABEL_SIDE = 32  # pixels, of a label's shorter side
MIN_IOU = 0.3  # lower than usual, since our boxes derive from landmarks

BoxDetector = Callable[[bytes], list[Box]]


def detect_boxes(pipeline: FacePipeline, data: bytes) -> list[Box]:
    image = decode_image(data, MAX_PIXELS)
    faces = pipeline.detect_faces(image)
    for face in faces:
        align_face(image, face)  # included in the measured time
    return [face.box for face in faces]


def detect_peer_boxes(detector: OpenCvDetector, data: bytes) -> list[Box]:
    original = decode_bgr(data)
    image, _ = downscale_image(original)
    scale = original.shape[1] / image.shape[1]
    return [Box(*(round(scale * x) for x in row[:4])) for row in detector.detect_faces(image)]


def compute_iou(first: Box, second: Box) -> float:
    intersection = first.get_overlap(second) * min(first.area, second.area)
    return intersection / (first.area + second.area - intersection)


def read_wider_labels(resources: Resources) -> dict[str, list[Box]]:
    labels = defaultdict(list)
    with resources.require_path("wider-labels.csv").open() as file:
        for row in csv.DictReader(file):
            labels[row["image"]].append(Box(*(int(row[field]) for field in Box._fields)))
    return labels


def count_boxes_per_label(boxes: Sequence[Box], labels: Sequence[Box]) -> list[int]:
    """Assign each box to the label with the highest IoU, if that is at least MIN_IOU."""
    counts = [0] * len(labels)
    for box in boxes:
        ious = [compute_iou(box, label) for label in labels]
        if max(ious) >= MIN_IOU:
            counts[ious.index(max(ious))] += 1
    return counts


def measure_wider(resources: Resources, detect: BoxDetector) -> tuple[float, int, int]:
    """Return the recall from MIN_LABEL_SIDE up, and the counts of extra and unmatched boxes."""
    is_detected, extra_count, unmatched_count = [], 0, 0
    for name, labels in read_wider_labels(resources).items():
        boxes = detect((resources.require_path("wider") / name).read_bytes())
        counts = count_boxes_per_label(boxes, labels)
        is_detected += [
            count > 0
            for count, label in zip(counts, labels, strict=True)
            if min(label.width, label.height) >= MIN_LABEL_SIDE
        ]
        extra_count += sum(max(0, count - 1) for count in counts)
        unmatched_count += len(boxes) - sum(counts)
    return fmean(is_detected), extra_count, unmatched_count


def print_accuracy(resources: Resources, detectors: dict[str, BoxDetector]) -> None:
    print_header("Detection rate", *detectors)
    extra_counts = {}
    for name in DATASET_NAMES:
        photos = sample_photos(resources.load_dataset(name), PHOTOS_PER_DATASET)
        images = [photo.read_bytes() for photo in photos]
        counts = np.array([[len(detect(x)) for x in images] for detect in detectors.values()])
        print_row(name, *(f"{rate:.3f}" for rate in (counts > 0).mean(axis=1)))
        extra_counts[name] = (counts - 1).clip(0).sum(axis=1)
    recalls, wider_extra_counts, unmatched_counts = zip(
        *(measure_wider(resources, detect) for detect in detectors.values()), strict=True
    )
    print_row(f"wider, faces from {MIN_LABEL_SIDE} px", *(f"{recall:.3f}" for recall in recalls))

    print_header("False detections", *detectors)
    images = [path.read_bytes() for path in sorted(resources.require_path("no-face").iterdir())]
    print_row(
        f"no-face, photos of {len(images)}",
        *(sum(bool(detect(image)) for image in images) for detect in detectors.values()),
    )
    for name in SINGLE_FACE_DATASET_NAMES:
        print_row(f"{name}, extra boxes", *extra_counts[name])
    print_row("wider, extra boxes", *wider_extra_counts)
    print_row("wider, unmatched boxes", *unmatched_counts)


def main() -> None:
    _, resources = parse_arguments(create_parser(__doc__))
    cv2.setNumThreads(1)
    detectors: dict[str, BoxDetector] = {
        "fused": partial(detect_boxes, resources.create_pipeline("fused")),
        "classic": partial(detect_boxes, resources.create_pipeline("classic")),
        "opencv": partial(detect_peer_boxes, OpenCvDetector(resources.models_directory)),
    }
    print_accuracy(resources, detectors)

    print_header("Time per frame, ms", *detectors)
    rng = np.random.default_rng(0)
    insets = {
        "one photo": sample_photos(resources.load_dataset(LFW_HELD_OUT), FRAMES_PER_SIZE),
        "empty": [None] * FRAMES_PER_SIZE,
    }
    for size in PHOTO_SIDES:
        for label, photos in insets.items():
            frames = [create_frame(size, photo, rng) for photo in photos]
            times_ms = measure_interleaved_ms(list(detectors.values()), frames, measure_cpu_ms)
            print_row(f"{format_size(size)}, {label}", *times_ms)


if __name__ == "__main__":
    main()
