"""Split LFW by person: bundled statistics are fitted on one half and evaluated on the other.

To link each half into a PERSON/IMAGE directory: python -m scripts.lfw_split LFW OUTPUT
"""

import hashlib
import sys
from pathlib import Path


def is_background(person_name: str) -> bool:
    return hashlib.sha256(person_name.encode()).digest()[0] % 2 == 0


def list_person_directories(lfw_directory: Path, *, background: bool) -> list[Path]:
    directories = sorted(path for path in lfw_directory.iterdir() if path.is_dir())
    return [directory for directory in directories if is_background(directory.name) == background]


def link_half(lfw_directory: Path, output_directory: Path, *, background: bool) -> Path:
    output_directory.mkdir(parents=True)
    for person_directory in list_person_directories(lfw_directory, background=background):
        (output_directory / person_directory.name).symlink_to(person_directory.resolve())
    return output_directory


if __name__ == "__main__":
    lfw_directory, output_directory = map(Path, sys.argv[1:])
    link_half(lfw_directory, output_directory / "lfw-background", background=True)
    link_half(lfw_directory, output_directory / "lfw-held-out", background=False)
