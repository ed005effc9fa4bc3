"""Writes clusters as PERSON/PHOTO directories for `faceroll import`. No file is overwritten."""

import hashlib
import itertools
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from faceroll.cli.cluster.face_crops import create_crop_candidates, select_importable_crop
from faceroll.cli.cluster.scanning import DetectedFace, PhotoScanner
from faceroll.cli.failure import ExitCode, exit_with_error
from faceroll.transfer.directories import SkippedFile

MAX_STEM_LENGTH = 56  # characters; at 4 bytes each, a suffix still fits in 255 bytes
NO_CROP_REASON = "a face was not written, because it is not detected alone in a crop"


def create_empty_directory(directory: Path) -> None:
    with _report_write_errors(directory):
        if os.path.lexists(directory) and (not directory.is_dir() or any(directory.iterdir())):
            exit_with_error(
                f"--output must be a new or empty directory; got {str(directory)!r}", ExitCode.USAGE
            )
        directory.mkdir(parents=True, exist_ok=True)


def write_clusters(
    clusters: list[list[DetectedFace]], output_directory: Path, scanner: PhotoScanner
) -> list[SkippedFile]:
    """Link each photo of one face, and crop each face of a group photo. Return the omissions."""
    directories: dict[DetectedFace, Path] = {}
    group_photos: dict[Path, list[DetectedFace]] = defaultdict(list)
    skipped = []

    def crop_faces(path: Path) -> list[tuple[DetectedFace, bytes | None]]:
        with scanner.open_photo(path) as image:
            candidates = {face: create_crop_candidates(image, face) for face in group_photos[path]}
        return [
            (face, select_importable_crop(crops, scanner)) for face, crops in candidates.items()
        ]

    with _report_write_errors(output_directory):
        for number, faces in enumerate(clusters, 1):
            directory = output_directory / _build_directory_name(number, len(clusters), faces[0])
            directory.mkdir()
            for face in faces:
                if face.other_boxes:
                    directories[face] = directory
                    group_photos[face.path].append(face)
                else:
                    _link_photo(face.path, directory)
        for result in scanner.map_photos(crop_faces, list(group_photos), "Cropping group photos"):
            if isinstance(result, SkippedFile):
                skipped.append(result)
                continue
            for face, jpeg in result:
                if jpeg:
                    _write_new_file(directories[face], Path(f"{face.path.stem}.face.jpg"), jpeg)
                else:
                    skipped.append(SkippedFile(face.path, NO_CROP_REASON))
    return skipped


def _build_directory_name(number: int, cluster_count: int, first_face: DetectedFace) -> str:
    """The hash keeps `import` from merging the clusters of two runs that have the same number."""
    digest = hashlib.sha256(first_face.template.tobytes()).hexdigest()[:6]
    return f"person-{number:0{len(str(cluster_count))}}-{digest}"


def _link_photo(photo: Path, directory: Path) -> None:
    for path in _iter_candidate_paths(directory, photo):
        try:
            path.symlink_to(photo.resolve())
        except FileExistsError:
            continue
        except OSError:  # no symbolic links, as on FAT, or on Windows without the privilege
            _write_new_file(directory, photo, photo.read_bytes())
        return


def _write_new_file(directory: Path, source: Path, content: bytes) -> None:
    for path in _iter_candidate_paths(directory, source):
        with suppress(FileExistsError), path.open("xb") as file:
            file.write(content)
            return


def _iter_candidate_paths(directory: Path, source: Path) -> Iterator[Path]:
    stem = source.stem[:MAX_STEM_LENGTH]
    yield directory / f"{stem}{source.suffix}"
    for number in itertools.count(2):
        yield directory / f"{stem} ({number}){source.suffix}"


@contextmanager
def _report_write_errors(directory: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        exit_with_error(f"cannot write to {str(directory)!r}: {error.strerror}")
