"""Latency and throughput of several services over HTTP, interleaved in one run."""

import io
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import batched
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import Image

from benchmarks.harness import (
    LFW_HELD_OUT,
    Dataset,
    Resources,
    measure_interleaved_ms,
    measure_wall_ms,
    print_header,
    print_row,
)
from benchmarks.images import (
    JPEG_QUALITY,
    PHOTO_SIDES,
    Size,
    create_frame,
    encode_image,
    format_size,
    list_mated_pairs,
    sample_photos,
)
from benchmarks.services import (
    CLIENT_COUNT,
    ServiceClient,
    create_temporary_collection,
    enroll_standard_gallery,
    label_photos,
    map_concurrently,
    open_service,
    run_faceroll,
    run_peer,
)

DEFAULT_SERVICES = ("fused", "classic", "opencv", "dlib")
REFERENCE_SERVICE = "opencv"
# Per frame size and round, each service gets one sequential batch and one concurrent batch.
ROUND_COUNT = 3
BATCH_SIZE = 12
LATENCY = "Latency, ms"
THROUGHPUT = f"Requests per second, {CLIENT_COUNT} clients"
TPIR = "TPIR"
IMAGES_PER_TYPE = 9
LARGE_IMAGES_PER_TYPE = 3

Probe = tuple[str, bytes]  # the expected name, and the image


def measure_enroll_latency(client: ServiceClient, photos: Sequence[Path]) -> float:
    times_ms = [
        measure_wall_ms(client.enroll_image, name, photo.read_bytes())
        for name, photo in label_photos(photos)
    ]
    client.wait_until_idle()
    return statistics.median(times_ms)


def measure_identify(clients: Sequence[ServiceClient], probes: list[Probe]) -> dict[str, list]:
    """Return each metric's value for each client. No client gets the same image twice."""
    times_ms, throughputs, match_flags = (defaultdict(list) for _ in range(3))

    def identify_probe(index: int, expected_name: str, image: bytes) -> None:
        match_flags[index].append(clients[index].identify_name(image) == expected_name)

    for round_probes in batched(probes, 2 * BATCH_SIZE, strict=False):
        if not (middle := len(round_probes) // 2):
            break
        concurrent_images = [image for _, image in round_probes[middle:]]
        for index, client in enumerate(clients):
            for probe in round_probes[:middle]:
                times_ms[index].append(measure_wall_ms(identify_probe, index, *probe))
            batch_ms = measure_wall_ms(map_concurrently, client.identify_name, concurrent_images)
            throughputs[index].append(1e3 * len(concurrent_images) / batch_ms)
    return {
        LATENCY: list(map(statistics.median, times_ms.values())),
        THROUGHPUT: list(map(statistics.median, throughputs.values())),
        TPIR: list(map(statistics.fmean, match_flags.values())),
    }


def measure_run(
    services: Sequence[ServiceClient], pairs: list[list[Path]]
) -> Iterator[tuple[tuple[str, str], list[float]]]:
    """Enroll the first photo of each pair and probe with the second.

    Yield each (operation, metric) with one value per service.
    """
    gallery_photos, probe_photos = zip(*pairs, strict=True)
    rng = np.random.default_rng(0)
    with ExitStack() as stack:
        clients = [
            stack.enter_context(create_temporary_collection(service)) for service in services
        ]
        latencies_ms = [measure_enroll_latency(client, gallery_photos) for client in clients]
        yield ("Enroll", LATENCY), latencies_ms
        for size in PHOTO_SIDES:
            probes = [
                (name, create_frame(size, photo, rng))
                for name, photo in label_photos(probe_photos[: 2 * BATCH_SIZE * ROUND_COUNT])
            ]
            for metric, values in measure_identify(clients, probes).items():
                yield (f"Identify {format_size(size)}", metric), values


def report_side_by_side(
    resources: Resources,
    service_names: Sequence[str],
    api_key: str | None,
    run_count: int,
    person_count: int,
) -> None:
    """Print the median over the runs, and the first service's speedup in each run.

    The speedup is relative to REFERENCE_SERVICE if it is measured, and to the last otherwise.
    """
    pairs = list_mated_pairs(resources.load_dataset(LFW_HELD_OUT))[:person_count]
    with ExitStack() as stack:
        services = [
            stack.enter_context(open_service(resources, name, api_key)) for name in service_names
        ]
        runs = [dict(measure_run(services, pairs)) for _ in range(run_count)]
    reference = service_names.index(REFERENCE_SERVICE) if REFERENCE_SERVICE in service_names else -1
    speedup_heading = f"Speedup of {service_names[0]} over {service_names[reference]}, per run"
    print_header("Operation", "Metric", *service_names, speedup_heading)
    for operation, metric in runs[0]:
        values = np.array([run[operation, metric] for run in runs])
        speedups = ""
        if metric != TPIR:
            ratios = values[:, 0] / values[:, reference]
            speedups = (1 / ratios if metric == LATENCY else ratios).round(2)
        print_row(operation, metric, *np.median(values, axis=0).round(2), speedups)


def generate_image_types(dataset: Dataset) -> Iterator[tuple[str, list[bytes]]]:
    rng, photos = np.random.default_rng(1), iter(sample_photos(dataset, 2000))

    def create_face_grid(column_count: int, row_count: int, side: int = 400) -> bytes:
        grid = Image.new("RGB", (column_count * side, row_count * side))
        for column, row in np.ndindex(column_count, row_count):
            face = Image.open(next(photos)).crop((50, 50, 200, 200)).resize((side, side))
            grid.paste(face, (column * side, row * side))
        return encode_image(grid, quality=JPEG_QUALITY)

    def open_frames(size: Size, count: int) -> Iterator[Image.Image]:
        for _ in range(count):
            yield Image.open(io.BytesIO(create_frame(size, next(photos), rng)))

    yield "6 faces, 1200×800", [create_face_grid(3, 2) for _ in range(IMAGES_PER_TYPE)]
    yield "50 faces, 4000×2000", [create_face_grid(10, 5) for _ in range(LARGE_IMAGES_PER_TYPE)]
    for size in ((640, 480), (1920, 1080), (4000, 3000)):
        frames = [create_frame(size, None, rng) for _ in range(IMAGES_PER_TYPE)]
        yield f"No face, {format_size(size)}", frames
    for image_format in ("PNG", "WEBP"):
        frames = open_frames((1920, 1080), IMAGES_PER_TYPE)
        yield f"{image_format}, 1920×1080", [encode_image(frame, image_format) for frame in frames]
    frames = open_frames((4000, 3000), LARGE_IMAGES_PER_TYPE)
    yield "48 megapixels", [encode_image(frame.resize((8000, 6000))) for frame in frames]
    pillow_heif.register_heif_opener()
    gradient = Image.linear_gradient("L").resize((128, 128))
    yield "HEIC, 128×128, no face", [encode_image(gradient, "HEIF")] * IMAGES_PER_TYPE


def report_image_types(resources: Resources) -> None:
    """Print identify latency by content and file format, beside the OpenCV peer."""
    lfw = resources.load_dataset(LFW_HELD_OUT)
    with run_faceroll(resources) as faceroll, run_peer(resources, REFERENCE_SERVICE) as peer:
        enroll_standard_gallery(faceroll, lfw)
        enroll_standard_gallery(peer, lfw)
        print_header("Image", "faceroll, ms", "OpenCV peer, ms")
        for label, images in generate_image_types(lfw):
            faceroll.identify_image(images[0])
            if peer.post_image("/v1/identify", images[0]).is_success:
                functions = [faceroll.identify_image, peer.identify_image]
                print_row(label, *measure_interleaved_ms(functions, images))
            else:
                [latency_ms] = measure_interleaved_ms([faceroll.identify_image], images)
                print_row(label, latency_ms, "unsupported")
