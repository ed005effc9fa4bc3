"""The duration of management operations on synthetic galleries."""

import statistics
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import Resources, measure_wall_ms, print_header, print_row
from benchmarks.services import ServiceClient
from benchmarks.synthetic import SyntheticPopulation, run_populated_faceroll

SAMPLE_COUNTS = (1000, 10_000)
READ_COUNT = 5


def measure_operations(client: ServiceClient, archive_path: Path) -> dict[str, float]:
    """Return milliseconds by operation. The operations modify the gallery, in order."""

    def measure_read_ms(path: str, **params: object) -> float:
        send_request = partial(client.get_json, path, **params)
        return statistics.median(measure_wall_ms(send_request) for _ in range(READ_COUNT))

    people = client.get_json("/v1/people", limit=3)["items"]
    source_id, target_id, deleted_id = (person["id"] for person in people)
    merge_people = partial(client.post_json, f"/v1/people/{source_id}/merge", into=target_id)
    return {
        "Startup": 1e3 * client.startup_s,
        "List 100 people": measure_read_ms("/v1/people"),
        "Search": measure_read_ms("/v1/people", q="s19"),
        "Model status": measure_read_ms("/v1/model"),
        "Map, up to 2,000 points": measure_read_ms("/v1/map"),
        "Review": measure_read_ms("/v1/review"),
        "List CompreFace subjects": measure_read_ms("/api/v1/recognition/subjects"),
        "Merge": measure_wall_ms(merge_people),
        "Merge, until trained and erased": measure_wall_ms(client.wait_until_idle),
        "Delete a person": measure_wall_ms(client.delete_person, deleted_id),
        "Delete, until erased": measure_wall_ms(client.wait_until_idle),
        "Retrain": measure_wall_ms(client.retrain_model),
        "faceroll people": measure_wall_ms(client.run_command, "people"),
        "faceroll export": measure_wall_ms(client.run_command, "export", archive_path),
        "faceroll import of that archive": measure_wall_ms(
            client.run_command, "import", archive_path, "--collection", "copy"
        ),
    }


def format_duration(time_ms: float) -> str:
    return f"{time_ms:.0f} ms" if time_ms < 1000 else f"{time_ms / 1000:.1f} s"


def report_management(resources: Resources) -> None:
    population, columns = SyntheticPopulation(resources), []
    for sample_count in SAMPLE_COUNTS:
        with (
            run_populated_faceroll(resources, population, sample_count) as client,
            tempfile.TemporaryDirectory() as directory,
        ):
            columns.append(measure_operations(client, Path(directory, "export.zip")))
    print_header("Operation", *(f"{sample_count:,} samples" for sample_count in SAMPLE_COUNTS))
    for operation in columns[0]:
        print_row(operation, *(format_duration(column[operation]) for column in columns))
