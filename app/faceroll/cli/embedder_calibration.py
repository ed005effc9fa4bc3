"""`faceroll models calibrate`: fits an embedder's impostor statistics to a PERSON/PHOTO tree."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import typer

from faceroll.cli.cluster.scanning import PhotoScanner
from faceroll.cli.failure import exit_with_error
from faceroll.cli.local_profile import load_uncalibrated_profile
from faceroll.cli.output import print_escaped, print_grouped_warnings
from faceroll.runtime.embedder_files import save_calibration
from faceroll.settings import Settings
from faceroll.transfer.directories import NamedPhoto, SkippedFile, list_photos
from faceroll_core.arrays import FloatArray, l2_normalize
from faceroll_core.embedder_spec import MIN_CALIBRATION_PEOPLE, EmbedderError
from faceroll_core.embedding.network import OnnxNetwork
from faceroll_core.imaging.alignment import align_face
from faceroll_core.matching.prior_fitting import fit_statistics, is_clearly_better
from faceroll_core.pipeline import select_center_face

MAX_PEOPLE = 1000
MAX_PHOTOS_PER_PERSON = 4
MAX_SKIP_EXAMPLES = 3


def calibrate_from_directory(directory: Path, settings: Settings) -> None:
    photos, skipped = _select_photos(directory)
    _require_people({name for name, _ in photos}, skipped)
    profile, embedder = load_uncalibrated_profile(settings)
    scanner, network = PhotoScanner(profile, settings), embedder.extractor.network
    results = scanner.map_photos(
        partial(_embed_photo, scanner, network), [path for _, path in photos], "Reading photos"
    )
    names, outputs = [], []
    for (name, _), result in zip(photos, results, strict=True):
        if isinstance(result, SkippedFile):
            skipped.append(result)
        else:
            names.append(name)
            outputs.append(result)
    _require_people(set(names), skipped)
    print_grouped_warnings("Skipped", skipped, MAX_SKIP_EXAMPLES)

    labels = np.unique(names, return_inverse=True)[1]
    plain, mirrored, swapped = np.stack(outputs, axis=1)
    if embedder.spec.input_format and is_clearly_better(swapped, plain, labels):
        order = network.input_format.channel_order
        exit_with_error(
            f"channel_order is {order}, but the model distinguishes these people better with "
            f"{order[::-1]}. Correct the manifest."
        )
    try:
        fit = fit_statistics(l2_normalize(plain + mirrored), labels)
    except EmbedderError as error:
        exit_with_error(f"{error}.")
    path = save_calibration(settings, embedder, fit.statistics)
    print_escaped(
        f"Calibrated {embedder.spec.name} on {len(names)} photos of {len(set(names))} people. "
        f"The threshold for up to 100 people is {fit.threshold:.3f}."
    )
    if count := fit.mislabeled_pair_count:
        typer.echo(f"Pairs that were ignored as one person under two names: {count}.")
    print_escaped(f"Wrote {path}")
    typer.echo("Restart the server to apply it. Collections are then re-embedded.")


def _select_photos(directory: Path) -> tuple[list[NamedPhoto], list[SkippedFile]]:
    try:
        photos, skipped = list_photos(directory)
    except OSError as error:
        exit_with_error(f"cannot list {str(directory)!r}: {error.strerror}")
    photos_by_name: dict[str, list[NamedPhoto]] = {}
    for photo in photos:
        photos_by_name.setdefault(photo[0], []).append(photo)
    groups = _select_evenly(list(photos_by_name.values()), MAX_PEOPLE)
    return [p for group in groups for p in _select_evenly(group, MAX_PHOTOS_PER_PERSON)], skipped


def _select_evenly[T](items: list[T], max_count: int) -> list[T]:
    count = min(len(items), max_count)
    return [items[index * len(items) // count] for index in range(count)]


def _require_people(names: set[str], skipped: list[SkippedFile]) -> None:
    if len(names) < MIN_CALIBRATION_PEOPLE:
        print_grouped_warnings("Skipped", skipped, MAX_SKIP_EXAMPLES)
        exit_with_error(
            f"calibration needs a face of at least {MIN_CALIBRATION_PEOPLE} people, laid out as "
            f"DIR/PERSON/PHOTO; found {len(names)}."
        )


def _embed_photo(
    scanner: PhotoScanner, network: OnnxNetwork, path: Path
) -> FloatArray | SkippedFile:
    """Return (3, D) unit outputs: for the center face, its mirror image, and its channel swap."""
    with scanner.open_photo(path) as image:
        if not (faces := scanner.get_pipeline().detect_faces(image)):
            return SkippedFile(path, "no face found")
        chip = align_face(image, select_center_face(image, faces))
    views = chip.pixels, chip.pixels[:, ::-1], chip.pixels[..., ::-1]
    return l2_normalize(network.embed_exposed([replace(chip, pixels=v.copy()) for v in views]))
