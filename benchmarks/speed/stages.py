"""The time of each stage of one identify request, and its arithmetic lower bound."""

import statistics
from collections import defaultdict

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness import LFW_HELD_OUT, Resources, measure_wall_ms, print_header, print_row
from benchmarks.images import MAX_PIXELS, create_frame, sample_photos
from benchmarks.services import enroll_standard_gallery, run_faceroll
from faceroll_core.embedding import sface_int8
from faceroll_core.imaging.alignment import align_face
from faceroll_core.imaging.decoding import decode_image
from faceroll_core.imaging.quality import measure_quality
from faceroll_core.pipeline import FacePipeline

PHOTO_COUNT = 150
MATRIX_SIDE = 512
TOTAL = "Total request"
# Multiply-accumulate operations (MACs), counted from the layer shapes.
YUNET_MACS_PER_PIXEL = 840
SFACE_INT8_MACS = 546e6
SFACE_FLOAT_MACS = 28e6
GOM_MACS = 20e6
SCANNED_PIXEL_COUNT = 640 * 480 + 128**2  # the frame and its thumbnail


def measure_peak_mac_rates() -> tuple[float, float]:
    """Return the MACs per millisecond of a float32 and of an int8 matrix product."""
    floats = np.ones((MATRIX_SIDE, MATRIX_SIDE), np.float32)
    integers = floats.astype(np.int8)
    multiply_integers = sface_int8.create_matmul_session(integers)
    float_ms = min(measure_wall_ms(np.matmul, floats, floats) for _ in range(50))
    int8_ms = min(measure_wall_ms(multiply_integers, integers.view(np.uint8)) for _ in range(50))
    return MATRIX_SIDE**3 / float_ms, MATRIX_SIDE**3 / int8_ms


def measure_stages(pipeline: FacePipeline, data: bytes) -> dict[str, float] | None:
    """Return milliseconds by stage, or None unless the image has exactly one face."""
    image, extractor = decode_image(data, MAX_PIXELS), pipeline.profile.extractor
    if len(faces := pipeline.detect_faces(image)) != 1:
        return None
    chip = align_face(image, faces[0])
    return {
        "Decode": measure_wall_ms(decode_image, data, MAX_PIXELS),
        "Detect": measure_wall_ms(pipeline.detect_faces, image),
        "Align and measure quality": measure_wall_ms(align_face, image, faces[0])
        + measure_wall_ms(measure_quality, faces[0], chip),
        "SFace": measure_wall_ms(extractor.sface, [chip]),
        "GOM": measure_wall_ms(extractor._gom.extract_embeddings, [chip]),
    }


def report_stages(resources: Resources) -> None:
    cv2.setNumThreads(1)
    lfw, pipeline = resources.load_dataset(LFW_HELD_OUT), resources.create_pipeline("fused")
    rng, times_by_stage = np.random.default_rng(0), defaultdict(list)
    with threadpool_limits(1), run_faceroll(resources, "fused") as client:
        enroll_standard_gallery(client, lfw)
        for photo in sample_photos(lfw, PHOTO_COUNT):
            frame = create_frame((640, 480), photo, rng)
            if stage_ms := measure_stages(pipeline, frame):
                total_ms = measure_wall_ms(client.identify_image, frame)
                overhead_ms = total_ms - sum(stage_ms.values())
                stage_ms |= {"HTTP, authentication, database, matching": overhead_ms}
                for stage, time_ms in (stage_ms | {TOTAL: total_ms}).items():
                    times_by_stage[stage].append(time_ms)
        float_rate, int8_rate = measure_peak_mac_rates()
    lower_bounds_ms = {
        "Detect": YUNET_MACS_PER_PIXEL * SCANNED_PIXEL_COUNT / float_rate,
        "SFace": SFACE_INT8_MACS / int8_rate + SFACE_FLOAT_MACS / float_rate,
        "GOM": GOM_MACS / float_rate,
    }
    lower_bounds_ms[TOTAL] = sum(lower_bounds_ms.values())
    print_header("Stage", "Median, ms", "Lower bound, ms")
    for stage, times_ms in times_by_stage.items():
        lower_bound = f"{lower_bounds_ms[stage]:.1f}" if stage in lower_bounds_ms else ""
        print_row(stage, f"{statistics.median(times_ms):.1f}", lower_bound)
