"""Measure the CPU time of GOM and its PCA per face, on one thread."""

import statistics

import cv2
from threadpoolctl import threadpool_limits

from benchmarks.harness import create_parser, measure_cpu_ms, parse_arguments
from benchmarks.images import list_photos, load_image
from faceroll_core.imaging.alignment import align_face


def main() -> None:
    _, resources = parse_arguments(create_parser(__doc__))
    threadpool_limits(1)
    cv2.setNumThreads(1)
    pipeline, times_ms = resources.create_pipeline("classic"), []
    for image in map(load_image, list_photos(resources.load_dataset("orl"))):
        chips = [align_face(image, face) for face in pipeline.detect_faces(image, whole=True)]
        times_ms.append(measure_cpu_ms(pipeline.profile.extractor.extract_embeddings, chips))
    print(f"GOM and PCA: median {statistics.median(times_ms):.1f} ms per face")


if __name__ == "__main__":
    main()
