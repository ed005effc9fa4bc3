"""The open-set identification protocol: gallery and probe splits, and the rates."""

import random
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from math import inf, nan
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from benchmarks.harness import Dataset
from benchmarks.services import Enrollment, ServiceClient, label_photos, map_concurrently


@dataclass(frozen=True)
class SplitSizes:
    shot_count: int = 1  # photos enrolled per person
    max_people: int = 500  # enrolled
    max_probes_per_person: int = 5
    max_impostor_probes: int = 1000


@dataclass(frozen=True)
class Split:
    gallery: list[Enrollment]
    mated_probes: list[Path]
    impostor_probes: list[Path]


@dataclass(frozen=True)
class ProbeResult:
    """The top candidate of one search. The defaults represent a failure to detect a face."""

    photo: Path
    candidate_name: str | None = None
    score: float = -inf
    is_match: bool = False

    @property
    def is_correct(self) -> bool:
        return self.candidate_name == self.photo.parent.name


class Rates(NamedTuple):
    """Fractions of the mated probes, except `fpir`. A fraction of no probes is NaN."""

    rank1: float  # the top candidate is correct
    tpir_at_1pct_fpir: float  # correct, and scored above all but 1% of the impostor probes
    tpir: float  # correct, and the decision is "match"
    misidentification_rate: float  # incorrect, and the decision is "match"
    fpir: float  # impostor probes whose decision is "match"


RATE_HEADINGS = ("Rank 1", "TPIR at 1% FPIR", "TPIR", "Misidentified", "FPIR")


def partition_photos(photos_by_person: Iterable[list[Path]], sizes: SplitSizes) -> Split:
    """Enroll the first `max_people` who have a photo left for probing. The rest are impostors."""
    gallery, mated_probes, impostor_probes, enrolled_count = [], [], [], 0
    for photos in photos_by_person:
        if enrolled_count < sizes.max_people and len(photos) > sizes.shot_count:
            enrolled_count += 1
            probe_end = sizes.shot_count + sizes.max_probes_per_person
            gallery.extend(label_photos(photos[: sizes.shot_count]))
            mated_probes.extend(photos[sizes.shot_count : probe_end])
        else:
            impostor_probes.extend(photos[: sizes.max_probes_per_person])
    return Split(gallery, mated_probes, impostor_probes[: sizes.max_impostor_probes])


def create_split(
    dataset: Dataset,
    sizes: SplitSizes,
    seed: int,
    *,
    pattern: str = "",
    background: Dataset | None = None,
    background_count: int = 100,
) -> Split:
    """Draw a random split, with the gallery in random order.

    Only file names of `dataset` that match the regular expression `pattern` are used.
    `background_count` people of `background` are enrolled as distractors, and never probed.
    """
    rng = random.Random(seed)

    def shuffle_copy[T](values: Iterable[T]) -> list[T]:
        rng.shuffle(copy := list(values))
        return copy

    matches_pattern = re.compile(pattern).search
    photos_by_person = [
        shuffle_copy(photo for photo in photos if matches_pattern(photo.name))
        for photos in shuffle_copy(dataset.values())
    ]
    split, distractors = partition_photos(photos_by_person, sizes), []
    if background is not None:
        eligible = [photos for name, photos in background.items() if name not in dataset]
        if len(eligible) < background_count:
            raise ValueError(
                f"background_count is {background_count}, but only {len(eligible)} background "
                "people are absent from the probed data set."
            )
        for photos in rng.sample(eligible, background_count):
            distractors.extend(label_photos(photos[: sizes.shot_count]))
    return replace(split, gallery=shuffle_copy(split.gallery + distractors))


def create_grouped_split(dataset: Dataset, sizes: SplitSizes, seed: int) -> Split:
    """Draw a random split in which each person's gallery photos are consecutive."""
    rng = random.Random(seed)
    photos_by_person = [rng.sample(photos, len(photos)) for photos in dataset.values()]
    return partition_photos(rng.sample(photos_by_person, len(photos_by_person)), sizes)


def corrupt_labels(split: Split, fraction: float, seed: int) -> tuple[Split, set[str]]:
    """Mislabel `fraction` of a grouped split's gallery, and duplicate its first identity.

    Return the new split and the names of the affected people.
    """
    rng = random.Random(seed)
    gallery = list(split.gallery)
    duplicated_name = gallery[0][0]
    gallery[:2] = [(f"{duplicated_name} duplicate", photo) for _, photo in gallery[:2]]
    affected_names = {duplicated_name}
    other_names = sorted({name for name, _ in split.gallery} - affected_names)
    indices = [index for index, (name, _) in enumerate(gallery) if name in other_names]
    for index in rng.sample(indices, round(fraction * len(gallery))):
        true_name, photo = gallery[index]
        false_name = rng.choice([name for name in other_names if name != true_name])
        gallery[index] = false_name, photo
        affected_names |= {true_name, false_name}
    return replace(split, gallery=gallery), affected_names


def search_probes(client: ServiceClient, probes: Sequence[Path]) -> list[ProbeResult]:
    """Identify the center face of each probe over HTTP."""

    def search_probe(photo: Path) -> ProbeResult:
        face = client.identify_center_face(photo.read_bytes())
        if face is None or not face["candidates"]:
            return ProbeResult(photo)
        candidate, is_match = face["candidates"][0], face["decision"] == "match"
        return ProbeResult(photo, candidate["person"]["name"], candidate["score"], is_match)

    return map_concurrently(search_probe, probes)


def compute_fraction(flags: Iterable[bool]) -> float:
    flags = list(flags)
    return fmean(flags) if flags else nan


def compute_rates(mated: Sequence[ProbeResult], impostors: Sequence[ProbeResult]) -> Rates:
    impostor_scores = sorted((result.score for result in impostors), reverse=True)
    threshold = impostor_scores[len(impostors) // 100] if impostors else inf
    return Rates(
        compute_fraction(result.is_correct for result in mated),
        compute_fraction(result.is_correct and result.score > threshold for result in mated),
        compute_fraction(result.is_correct and result.is_match for result in mated),
        compute_fraction(not result.is_correct and result.is_match for result in mated),
        compute_fraction(result.is_match for result in impostors),
    )


def average_rates(runs: Iterable[Rates]) -> Rates:
    return Rates(*(round(fmean(column), 4) for column in zip(*runs, strict=True)))
