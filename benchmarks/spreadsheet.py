"""Throughput of a spreadsheet import, against plain enroll requests at the same concurrency.

Both enroll the same LFW photos, one person each, on a new server. The import's time includes
starting the command and reading the workbook. The target ratio is 0.8.
"""

import tempfile
from datetime import date
from pathlib import Path

from openpyxl import Workbook

from benchmarks.harness import (
    Resources,
    create_parser,
    measure_wall_ms,
    parse_arguments,
    print_header,
    print_row,
)
from benchmarks.images import list_photos
from benchmarks.services import CLIENT_COUNT, map_concurrently, run_faceroll
from faceroll_core.model_registry import DEFAULT_PROFILE, PROFILES


def write_workbook(directory: Path, photos: list[Path]) -> None:
    """Write `staff.xlsx`, and link each row's photo as `photos/ID.jpg`."""
    (directory / "photos").mkdir()
    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet()
    sheet.append(["Employee ID", "First name", "Last name", "Department", "Consent date"])
    for index, photo in enumerate(photos):
        sheet.append([f"{index:05}", "Person", str(index), "Sales", date(2026, 3, 2)])
        (directory / "photos" / f"{index:05}.jpg").symlink_to(photo.resolve())
    workbook.save(directory / "staff.xlsx")


def measure_enroll(resources: Resources, profile: str, photos: list[Path]) -> tuple[float, int]:
    """Return the seconds and the number of people enrolled."""
    with run_faceroll(resources, profile) as client:
        duration_ms = measure_wall_ms(
            map_concurrently,
            lambda index: client.enroll_image(f"Person {index}", photos[index].read_bytes()),
            range(len(photos)),
        )
        return duration_ms / 1e3, client.get_json("/v1/people", limit=1)["total"]


def measure_import(resources: Resources, profile: str, photos: list[Path]) -> tuple[float, int]:
    with tempfile.TemporaryDirectory() as name, run_faceroll(resources, profile) as client:
        write_workbook(directory := Path(name), photos)
        duration_ms = measure_wall_ms(
            client.run_command,
            *("import", directory / "staff.xlsx", "--photos", directory / "photos"),
            *("--face", "center", "--jobs", CLIENT_COUNT),
        )
        return duration_ms / 1e3, client.get_json("/v1/people", limit=1)["total"]


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--rows", type=int, default=5000)
    parser.add_argument("--profile", choices=PROFILES, default=DEFAULT_PROFILE.name)
    arguments, resources = parse_arguments(parser)
    photos = list_photos(resources.load_dataset("lfw"))[: arguments.rows]
    results = {
        "POST /v1/enroll": measure_enroll(resources, arguments.profile, photos),
        "faceroll import": measure_import(resources, arguments.profile, photos),
    }
    enroll_s, _ = results["POST /v1/enroll"]
    print_header("Method", "Rows", "Enrolled", "Time, s", "Rows/s", "Ratio")
    for method, (duration_s, person_count) in results.items():
        rate, ratio = len(photos) / duration_s, enroll_s / duration_s
        print_row(
            method, len(photos), person_count, f"{duration_s:.1f}", f"{rate:.1f}", f"{ratio:.2f}"
        )


if __name__ == "__main__":
    main()
