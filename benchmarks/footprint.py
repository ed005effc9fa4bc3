"""Measure restart time and resident memory, with the ORL people enrolled."""

import tempfile
from pathlib import Path

from benchmarks.harness import (
    create_parser,
    measure_wall_ms,
    parse_arguments,
    print_header,
    print_row,
)
from benchmarks.services import label_photos, run_faceroll
from faceroll_core.model_registry import PROFILES


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("profile", choices=PROFILES)
    arguments, resources = parse_arguments(parser)
    people = list(resources.load_dataset("orl").values())
    with tempfile.TemporaryDirectory() as directory:
        with run_faceroll(resources, arguments.profile, data_dir=Path(directory)) as client:
            client.enroll_gallery(label_photos(path for photos in people for path in photos[:5]))
        with run_faceroll(resources, arguments.profile, data_dir=Path(directory)) as client:
            latency_s = measure_wall_ms(client.identify_image, people[0][5].read_bytes()) / 1e3
            client.enroll_gallery(label_photos(path for photos in people for path in photos[5:8]))
            client.retrain_model()
            resident_mb = client.get_resident_megabytes()
    print_header("Profile", "Ready, s", "First response, s", "Resident after a retrain, MB")
    print_row(
        arguments.profile,
        f"{client.startup_s:.2f}",
        f"{client.startup_s + latency_s:.2f}",
        round(resident_mb),
    )


if __name__ == "__main__":
    main()
