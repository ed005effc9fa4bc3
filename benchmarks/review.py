"""Score GET /v1/review on LFW: each mistake in small galleries, then label noise in large ones."""

import random
from collections import Counter
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from benchmarks.harness import (
    LFW_HELD_OUT,
    Dataset,
    create_parser,
    parse_arguments,
    print_header,
    print_row,
)
from benchmarks.protocol import SplitSizes, corrupt_labels, create_grouped_split
from benchmarks.services import Enrollment, Json, ServiceClient, run_faceroll

SHOT_COUNTS = (5, 3)
MAX_PEOPLE = 1000
MISLABELED_FRACTION = 0.03
CASE_COUNT = 20
UNINVOLVED_PERSON_COUNT = 3
MIN_PHOTO_COUNT = 5
MISTAKES = (
    "None",
    "A person under two names",
    "Eight people under four names each",
    "A misfiled photo",
    "A misfiled photo, under a person with one other",
    "One right and one wrong photo",
    "Two non-faces",
)

# The kind, the names, and the photos. A same_person finding has no photos.
FindingKey = tuple[str, frozenset[str], frozenset[Path]]


@dataclass(frozen=True)
class Case:
    gallery: list[Enrollment]
    expected_findings: set[FindingKey]
    non_faces: list[Enrollment]  # enrolled with face=whole


def create_case(mistake: str, lfw: Dataset, non_face_photos: list[Path], seed: int) -> Case:
    """Draw a gallery of a few people with three photos each, and add `mistake` to it."""
    rng = random.Random(seed)
    eligible = [photos for photos in lfw.values() if len(photos) >= MIN_PHOTO_COUNT]
    people = [
        rng.sample(photos, MIN_PHOTO_COUNT)
        for photos in rng.sample(eligible, UNINVOLVED_PERSON_COUNT + 8)
    ]
    case = Case([], set(), [])

    def add_photos(name: str, *photos: Path) -> None:
        case.gallery.extend((name, photo) for photo in photos)

    def expect_finding(kind: str, names: tuple[str, ...], *photos: Path) -> None:
        case.expected_findings.add((kind, frozenset(names), frozenset(photos)))

    for index in range(UNINVOLVED_PERSON_COUNT):
        add_photos(f"uninvolved {index}", *people.pop()[:3])
    first, second = people[:2]
    match mistake:
        case "A person under two names":
            add_photos("A", *first[:3])
            add_photos("B", *first[3:])
            expect_finding("same_person", ("A", "B"))
        case "Eight people under four names each":
            for person_index, photos in enumerate(people):
                names = [f"{person_index}.{index}" for index in range(4)]
                case.gallery.extend(zip(names, photos, strict=False))
                for pair in combinations(names, 2):
                    expect_finding("same_person", pair)
        case "A misfiled photo" | "A misfiled photo, under a person with one other":
            add_photos("A", *first[:3])
            add_photos("B", *second[: 3 if mistake == "A misfiled photo" else 1], first[3])
            expect_finding("mislabelled", ("A", "B"), first[3])
        case "One right and one wrong photo":
            add_photos("A", first[0], second[0])
            expect_finding("conflict", ("A",), first[0], second[0])
        case "Two non-faces":
            names = ["uninvolved 0", "A"]
            case.non_faces.extend(zip(names, rng.sample(non_face_photos, 2), strict=True))
            for name, photo in case.non_faces:
                expect_finding("no_face", (name,), photo)
    return case


def review_case(client: ServiceClient, case: Case) -> set[FindingKey]:
    """Enroll `case`, and return its findings. Those of poor photos are not label errors."""
    responses = client.enroll_gallery(case.gallery) + [
        client.post_image("/v1/enroll", photo.read_bytes(), person=name, face="whole")
        for name, photo in case.non_faces
    ]
    client.wait_until_idle()
    photos = {
        response.json()["samples"][0]["id"]: photo
        for response, (_, photo) in zip(responses, case.gallery + case.non_faces, strict=True)
        if response.is_success
    }
    keys = set()
    for finding in client.get_json("/v1/review", limit=1000)["items"]:
        kind = finding["kind"]
        names = (person["name"] for person in (finding["person"], finding["suggested"]) if person)
        ids = () if kind == "same_person" else (finding["sample_id"], finding["other_sample_id"])
        if kind != "poor_photo":
            keys.add((kind, frozenset(names), frozenset(photos[id_] for id_ in ids if id_)))
    return keys


def add_implied_merges(keys: set[FindingKey]) -> set[FindingKey]:
    """Add the transitive closure of the merges: merging A with B and B with C merges A with C."""
    groups: list[frozenset[str]] = []
    for names in (names for kind, names, _ in keys if kind == "same_person"):
        merged = names.union(*(group for group in groups if group & names))
        groups = [*(group for group in groups if not group & names), merged]
    pairs = (frozenset(pair) for group in groups for pair in combinations(group, 2))
    return keys | {("same_person", pair, frozenset()) for pair in pairs}


def print_mistake_row(mistake: str, cases: list[Case], results: list[set[FindingKey]]) -> None:
    pairs = list(zip(cases, map(add_implied_merges, results), strict=True))
    found_count = sum(len(case.expected_findings & keys) for case, keys in pairs)
    print_row(
        mistake,
        sum(case.expected_findings == keys for case, keys in pairs),
        f"{found_count} of {sum(len(case.expected_findings) for case in cases)}",
        dict(Counter(key[0] for case, keys in pairs for key in keys - case.expected_findings)),
    )


def measure_mistakes(service: ServiceClient, lfw: Dataset, non_face_photos: list[Path]) -> None:
    print_header(
        "Mistake", f"Cases with exactly the expected list, of {CASE_COUNT}", "Found", "Unexpected"
    )
    for mistake in MISTAKES:
        cases = [create_case(mistake, lfw, non_face_photos, seed) for seed in range(CASE_COUNT)]
        results = [
            review_case(service.create_collection(f"{mistake} {seed}"), case)
            for seed, case in enumerate(cases)
        ]
        print_mistake_row(mistake, cases, results)


def review_gallery(
    client: ServiceClient, gallery: list[Enrollment]
) -> tuple[list[Json], dict[str, str]]:
    """Enroll `gallery`. Return the findings, and the true name of each mislabeled sample id."""
    true_names = {
        response.raise_for_status().json()["samples"][0]["id"]: photo.parent.name
        for response, (name, photo) in zip(client.enroll_gallery(gallery), gallery, strict=True)
        if not name.startswith(photo.parent.name)
    }
    return client.get_json("/v1/review", limit=1000)["items"], true_names


def measure_label_noise(service: ServiceClient, lfw: Dataset) -> None:
    print_header(
        "Photos per person",
        "Samples",
        "Findings, clean gallery",
        "Mislabeled",
        "Ranked first, with the true name",
        "Duplicate identity found",
    )
    for shot_count in SHOT_COUNTS:
        clean = create_grouped_split(lfw, SplitSizes(shot_count, MAX_PEOPLE), seed=0)
        noisy, _ = corrupt_labels(clean, MISLABELED_FRACTION, seed=0)
        clean_findings, _ = review_gallery(
            service.create_collection(f"clean {shot_count}"), clean.gallery
        )
        findings, true_names = review_gallery(
            service.create_collection(f"noisy {shot_count}"), noisy.gallery
        )
        corrected_count = sum(
            true_names.get(finding["sample_id"], "") == (finding["suggested"] or {}).get("name")
            for finding in findings[: len(true_names)]
        )
        duplicate_name = noisy.gallery[0][0]
        is_duplicate_found = any(
            duplicate_name in (finding["person"]["name"], finding["suggested"]["name"])
            for finding in findings
            if finding["kind"] == "same_person"
        )
        print_row(
            shot_count,
            len(clean.gallery),
            dict(Counter(finding["kind"] for finding in clean_findings)),
            len(true_names),
            corrected_count,
            is_duplicate_found,
        )


def main() -> None:
    _, resources = parse_arguments(create_parser(__doc__))
    lfw = resources.load_dataset(LFW_HELD_OUT)
    non_face_photos = sorted(resources.require_path("no-face").glob("*.jpg"))
    with run_faceroll(resources) as service:
        measure_mistakes(service, lfw, non_face_photos)
        measure_label_noise(service, lfw)


if __name__ == "__main__":
    main()
