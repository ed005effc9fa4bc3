"""Measure cost against gallery size in the default profile, on synthetic embeddings.

Ratios are against a gallery of 1,000 samples, whose requests are interleaved.
"""

from collections.abc import Callable
from functools import partial
from itertools import batched
from pathlib import Path

import numpy as np
import psutil

from benchmarks.harness import (
    LFW_HELD_OUT,
    Resources,
    create_parser,
    measure_cpu_ms,
    measure_interleaved_ms,
    measure_wall_ms,
    parse_arguments,
    print_header,
    print_row,
)
from benchmarks.images import list_first_photos, load_image
from benchmarks.services import ServiceClient
from benchmarks.synthetic import SAMPLES_PER_PERSON, SyntheticPopulation, run_populated_faceroll
from faceroll.runtime.worker_pool import configure_threading
from faceroll_core.matching.calibration import DEFAULT_FPIR, ImpostorPriors
from faceroll_core.matching.gallery import Gallery, GalleryView
from faceroll_core.matching.matcher import Matcher
from faceroll_core.matching.scoring import CANDIDATE_COUNT
from faceroll_core.matching.search import search_top_k
from faceroll_core.model_registry import DEFAULT_PROFILE, Profile
from faceroll_core.pipeline import FacePipeline

BASELINE_SAMPLE_COUNT = 1000
DEFAULT_SAMPLE_COUNTS = (1000, 10_000, 100_000, 1_000_000)
REQUEST_COUNT = 50
MATED_PROBE_COUNT = 500
IMPOSTOR_PROBE_COUNT = 3000


def build_gallery(
    population: SyntheticPopulation, profile: Profile, sample_count: int
) -> GalleryView:
    gallery = Gallery(profile.extractor.dimensions, profile.priors.auxiliary_dimensions)
    gallery.reserve(sample_count)
    for batch in population.generate_batches(sample_count):
        gallery.add(batch)
    return gallery.get_view()


def measure_top_k_recall(
    population: SyntheticPopulation, gallery: GalleryView, priors: ImpostorPriors
) -> list[str]:
    """Count the mated and the impostor probes whose exact nearest person is a candidate."""
    sample_count = len(gallery.ids)
    mated_batch = next(population.generate_batches(sample_count, seed=1))
    mated_probes = mated_batch.embeddings[::SAMPLES_PER_PERSON][:MATED_PROBE_COUNT]
    impostor_probes = population.generate_impostors(IMPOSTOR_PROBE_COUNT)
    probes = priors.get_primary(np.vstack([mated_probes, impostor_probes]))
    max_cosines, nearest_labels = np.full(len(probes), -1.0), np.zeros(len(probes))
    for batch in population.generate_batches(sample_count):
        cosines = probes @ batch.embeddings[:, : probes.shape[1]].T
        is_nearer = cosines.max(axis=1) > max_cosines
        nearest_labels[is_nearer] = batch.labels[cosines.argmax(axis=1)][is_nearer]
        max_cosines = np.maximum(max_cosines, cosines.max(axis=1))
    candidate_labels = search_top_k(gallery, probes, CANDIDATE_COUNT)[0]
    is_found = (candidate_labels == nearest_labels[:, None]).any(axis=1)
    return [f"{part.sum()} of {len(part)}" for part in np.split(is_found, [len(mated_probes)])]


def compare_cpu_time(
    pipeline: FacePipeline, baseline: GalleryView, gallery: GalleryView, photos: list[Path]
) -> list[str]:
    """Return the median CPU ms from a photo to its identification, and to its verification."""

    def match_photo(view: GalleryView, label: int | None, photo: Path) -> None:
        image = load_image(photo)
        faces = pipeline.detect_faces(image)[:1]
        probes = pipeline.build_probes(pipeline.extract_features(image, faces))
        matcher = Matcher(view, None, pipeline.profile.priors)
        if label is None:
            matcher.identify(probes, DEFAULT_FPIR)
        else:
            matcher.verify(probes, label, DEFAULT_FPIR)

    cells = []
    for label in (None, 1):
        functions = [partial(match_photo, view, label) for view in (baseline, gallery)]
        baseline_ms, cpu_ms = measure_interleaved_ms(functions, photos, measure_cpu_ms)
        cells += [str(cpu_ms), f"{cpu_ms / baseline_ms:.2f}x"]
    return cells


def print_in_process_table(
    resources: Resources,
    population: SyntheticPopulation,
    sample_counts: list[int],
    photos: list[Path],
) -> None:
    configure_threading()
    pipeline = resources.create_pipeline(DEFAULT_PROFILE.name)
    baseline = build_gallery(population, pipeline.profile, BASELINE_SAMPLE_COUNT)
    print_header(
        "Samples",
        *("Identify, CPU ms", "Ratio", "Verify, CPU ms", "Ratio"),
        *("Top-k recall, mated", "Top-k recall, impostors"),
    )
    for sample_count in sample_counts:
        gallery = build_gallery(population, pipeline.profile, sample_count)
        print_row(
            f"{sample_count:,}",
            *compare_cpu_time(pipeline, baseline, gallery, photos),
            *measure_top_k_recall(population, gallery, pipeline.profile.priors),
        )


def identify_photo(client: ServiceClient, photo: Path) -> None:
    client.identify_image(photo.read_bytes())


def enroll_photo(client: ServiceClient, photo: Path) -> None:
    client.enroll_image(photo.name, photo.read_bytes()).raise_for_status()


def compare_latency(
    operation: Callable[[ServiceClient, Path], None],
    baseline: ServiceClient,
    client: ServiceClient,
    photos: tuple[Path, ...],
) -> tuple[float, str]:
    """Return the median latency of `client` in ms, and its ratio to that of `baseline`."""
    functions = [partial(operation, baseline), partial(operation, client)]
    baseline_ms, latency_ms = measure_interleaved_ms(functions, photos)
    return latency_ms, f"{latency_ms / baseline_ms:.2f}x"


def measure_erasure(client: ServiceClient) -> tuple[str, str]:
    """Return the seconds until one person is erased, and the megabytes written."""
    client.wait_until_idle()
    process = psutil.Process(client.process_id)
    start_byte_count = process.io_counters().write_bytes
    client.delete_person(client.get_json("/v1/people", limit=1)["items"][0]["id"])
    duration_ms = measure_wall_ms(partial(client.wait_until_idle, interval_s=0.3))
    byte_count = process.io_counters().write_bytes - start_byte_count
    return f"{duration_ms / 1e3:.1f}", f"{byte_count / 1e6:.1f}"


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument(
        "sample_counts", type=int, nargs="*", default=DEFAULT_SAMPLE_COUNTS, help="multiples of 5"
    )
    parser.add_argument(
        "--in-process",
        action="store_true",
        help="measure CPU time and top-k recall, with no server or database",
    )
    arguments, resources = parse_arguments(parser)
    population = SyntheticPopulation(resources)
    photos = list_first_photos(resources.load_dataset(LFW_HELD_OUT))
    if arguments.in_process:
        print_in_process_table(
            resources, population, arguments.sample_counts, photos[:REQUEST_COUNT]
        )
        return
    photo_batches = batched(photos, REQUEST_COUNT, strict=False)
    print_header(
        "Samples",
        *("Identify, ms", "Ratio", "Enroll, ms", "Ratio"),
        *("Startup, s", "Erasure, s", "Erasure, MB written", "Resident, MB"),
    )
    with run_populated_faceroll(resources, population, BASELINE_SAMPLE_COUNT) as baseline:
        for sample_count in arguments.sample_counts:
            with run_populated_faceroll(resources, population, sample_count) as client:
                batch = next(photo_batches)
                cells = (
                    *compare_latency(identify_photo, baseline, client, batch),
                    *compare_latency(enroll_photo, baseline, client, batch),
                    f"{client.startup_s:.1f}",
                    *measure_erasure(client),
                    round(client.get_resident_megabytes()),
                )
            print_row(f"{sample_count:,}", *cells)


if __name__ == "__main__":
    main()
