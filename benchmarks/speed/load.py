"""Latency with a large gallery and during background work, and the rate of bulk import."""

import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np

from benchmarks.harness import (
    LFW_HELD_OUT,
    Dataset,
    Resources,
    measure_interleaved_ms,
    measure_wall_ms,
    print_header,
    print_row,
)
from benchmarks.images import list_mated_pairs, list_photos
from benchmarks.services import (
    ServiceClient,
    enroll_standard_gallery,
    map_concurrently,
    run_faceroll,
)

GALLERY_SIZES = (100, 2800)
PROBE_COUNT = 300
IDENTIFY_COUNT = 100
ENROLL_COUNT = 60
REQUEST_INTERVAL_S = 0.02
IDLE_DURATION_S = 20


def measure_latency_during(
    client: ServiceClient, probes: list[bytes], background_task: Callable[[], object]
) -> tuple[float, float, int]:
    """Return identify's median and 99th percentile in ms, and the request count."""
    times_ms, images = [], cycle(probes)
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(background_task)
        while not future.done():
            times_ms.append(measure_wall_ms(client.identify_image, next(images)))
            time.sleep(REQUEST_INTERVAL_S)
        future.result()
    return *np.percentile(times_ms, [50, 99]).round(1), len(times_ms)


def enroll_new_person(client: ServiceClient, image: bytes) -> None:
    client.enroll_image(str(hash(image)), image).raise_for_status()


@contextmanager
def link_dataset(dataset: Dataset) -> Iterator[Path]:
    """Yield a temporary PERSON/PHOTO directory of symbolic links to the people of `dataset`."""
    with tempfile.TemporaryDirectory() as directory:
        for name, photos in dataset.items():
            if photos:
                Path(directory, name).symlink_to(photos[0].parent.resolve())
        yield Path(directory)


def report_load(resources: Resources) -> None:
    lfw, held_out = resources.load_dataset("lfw"), resources.load_dataset(LFW_HELD_OUT)
    probes = [photo.read_bytes() for _, photo in list_mated_pairs(held_out)[:PROBE_COUNT]]
    with run_faceroll(resources) as service, link_dataset(held_out) as import_directory:
        clients = [service.create_collection(f"{size} people") for size in GALLERY_SIZES]
        for client, size in zip(clients, GALLERY_SIZES, strict=True):
            enroll_standard_gallery(client, lfw, size)
        print_header("Operation", *(f"{size:,} people, ms" for size in GALLERY_SIZES))
        functions = [client.identify_image for client in clients]
        print_row("Identify", *measure_interleaved_ms(functions, probes[:IDENTIFY_COUNT]))
        functions = [partial(enroll_new_person, client) for client in clients]
        print_row("Enroll", *measure_interleaved_ms(functions, probes[:ENROLL_COUNT]))
        for client in clients:
            client.wait_until_idle()

        bulk_client = service.create_collection("bulk")

        def import_photos() -> None:
            options = "--face", "center", "--collection", bulk_client.collection
            service.run_command("import", import_directory, *options, check=False)
            bulk_client.wait_until_idle()

        background_tasks = {
            "Idle": partial(time.sleep, IDLE_DURATION_S),
            "During a bulk import": import_photos,
            "During a retrain": bulk_client.retrain_model,
        }
        print_header("Identify", "Median, ms", "99th percentile, ms", "Requests")
        for label, task in background_tasks.items():
            print_row(label, *measure_latency_during(clients[-1], probes, task))


def report_import_rate(resources: Resources) -> None:
    """Compare `faceroll import` of all LFW with concurrent HTTP clients that hold it in memory."""
    photos = list_photos(resources.load_dataset("lfw"))
    enrollments = [(photo.parent.name, photo.read_bytes()) for photo in photos]
    with run_faceroll(resources) as client:
        http_ms = measure_wall_ms(
            map_concurrently, lambda enrollment: client.enroll_image(*enrollment), enrollments
        )
    with run_faceroll(resources) as client:
        start = time.perf_counter()
        summary = client.run_command(
            "import", resources.require_path("lfw"), "--face", "center", check=False
        )
        command_ms = 1e3 * (time.perf_counter() - start)
    print(summary, end="")
    print_header("HTTP clients, photos per second", "faceroll import", "Ratio")
    rates = (round(1e3 * len(photos) / time_ms) for time_ms in (http_ms, command_ms))
    print_row(*rates, f"{http_ms / command_ms:.0%}")
