"""Measure what confirming and rejecting events does to TPIR and FPIR, at the default threshold.

People are enrolled from one web photo each, and probes come from simulated cameras. The constants
were tuned with the night camera on the other half of LFW.
"""

import pickle
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.harness import (
    LFW_HELD_OUT,
    Dataset,
    create_parser,
    parse_arguments,
    print_header,
    print_row,
)
from benchmarks.images import MAX_PIXELS
from benchmarks.simulated_cameras import CAMERAS
from faceroll_core.evaluation.open_set import ProbeFeatures, extract_probe_features, train_matcher
from faceroll_core.imaging.decoding import decode_image
from faceroll_core.matching.calibration import DEFAULT_FPIR
from faceroll_core.matching.gallery import GalleryView
from faceroll_core.matching.hyperparameters import Hyperparameters
from faceroll_core.matching.labeled_embeddings import LabeledEmbeddings
from faceroll_core.matching.matcher import Matcher
from faceroll_core.matching.model import MatcherModel
from faceroll_core.matching.rejections import RejectionFilter
from faceroll_core.matching.source_bias import SourceBiasModel
from faceroll_core.matching.validation import validate_gallery
from faceroll_core.model_registry import DEFAULT_PROFILE
from faceroll_core.pipeline import FacePipeline

PERSON_COUNT = 160
HOUSEHOLD_SIZE = 5
# Of each person's photos: one is enrolled, two may be confirmed, and up to four are probes.
CONFIRMED_PHOTOS, PROBE_PHOTOS = np.s_[1:3], np.s_[3:7]
WEB = "web"  # the unchanged photo
LOOSE_FPIR = 0.3  # at the default, too few impostors match twice to be counted
MAX_IMPOSTOR_SCORE = 0.6  # above it, LFW has one person under two names

LabeledPhotos = Sequence[tuple[int, Path]]


class Experiment:
    def __init__(self, pipeline: FacePipeline, cache: dict) -> None:
        self.pipeline, self.priors, self.cache = pipeline, pipeline.profile.priors, cache

    def get_features(self, camera: str, photo: Path) -> ProbeFeatures | None:
        if (camera, photo) not in self.cache:
            data = photo.read_bytes() if camera == WEB else CAMERAS[camera].capture_jpeg(photo)
            image = decode_image(data, MAX_PIXELS)
            self.cache[camera, photo] = extract_probe_features(image, self.pipeline)
        return self.cache[camera, photo]

    def detect_all(self, camera: str, photos: LabeledPhotos) -> list[tuple[int, ProbeFeatures]]:
        return [(label, f) for label, photo in photos if (f := self.get_features(camera, photo))]

    def build_samples(self, faces: Sequence[tuple[int, ProbeFeatures]]) -> LabeledEmbeddings:
        labels = np.array([label for label, _ in faces])
        templates = np.array([features.template for _, features in faces])
        return LabeledEmbeddings(np.arange(len(faces)), labels, templates)

    def train_naive(self, faces: Sequence[tuple[int, ProbeFeatures]]) -> Matcher:
        labels, features = zip(*faces, strict=True)
        return train_matcher(np.array(labels), features, self.priors)

    def train_confirmed(self, enrolled, confirmed, camera: str, *, uses_iknda=True) -> Matcher:
        """Train as the service does."""
        samples = self.build_samples(enrolled + confirmed)
        gallery = GalleryView.from_embeddings(samples)
        sources = dict.fromkeys(range(len(enrolled), len(samples)), camera)
        bias = SourceBiasModel(gallery, sources, self.priors)
        hyperparameters = Hyperparameters() if uses_iknda else None
        validation = validate_gallery(bias.unconfirmed_gallery, hyperparameters, self.priors)
        reranker = Hyperparameters().fit(samples) if validation.calibration.weights.rerank else None
        return Matcher(gallery, MatcherModel(reranker, validation.calibration), self.priors, bias)

    def identify_label(self, matcher, camera, photo, source=None, fpir=DEFAULT_FPIR) -> int | None:
        """Return None for no match, which includes an undetected face."""
        if not (features := self.get_features(camera, photo)):
            return None
        [result] = matcher.identify(replace(features.to_probes(), source=source), fpir)
        return result.labels[0] if result.decision == "match" else None

    def count_outcomes(self, matcher, camera, source, groups, impostors) -> np.ndarray:
        """Return (hits, probes) for each group of mated probes, then for the impostors."""
        counts = [
            [self.identify_label(matcher, camera, photo, source) == label for label, photo in group]
            for group in groups
        ]
        counts.append(
            [self.identify_label(matcher, camera, p, source) is not None for p in impostors]
        )
        return np.array([(sum(hits), len(hits)) for hits in counts])


def select_photos(people: Sequence[list[Path]], selection: slice, step: slice = np.s_[:]):
    return [
        (i, photo) for i, photos in list(enumerate(people))[step] for photo in photos[selection]
    ]


def format_rates(counts: np.ndarray) -> list[str]:
    return [f"{hits / total:.4f}" for hits, total in counts]


def report_confirmations(experiment: Experiment, people, impostors, camera: str) -> None:
    enrolled = experiment.detect_all(WEB, select_photos(people, np.s_[:1]))
    confirmed = experiment.detect_all(camera, select_photos(people, CONFIRMED_PHOTOS, np.s_[::2]))
    groups = [select_photos(people, PROBE_PHOTOS, np.s_[start::2]) for start in (0, 1)]
    before, naive = experiment.train_naive(enrolled), experiment.train_naive(enrolled + confirmed)
    after = experiment.train_confirmed(enrolled, confirmed, camera)
    without_iknda = experiment.train_confirmed(enrolled, confirmed, camera, uses_iknda=False)
    all_confirmed = experiment.detect_all(camera, select_photos(people, CONFIRMED_PHOTOS))
    only_confirmed = experiment.train_confirmed([], all_confirmed, camera)
    [other_camera] = CAMERAS.keys() - {camera}
    sizes = [f"{len(group)} probes" for group in (*groups, impostors)]
    print_header(f"Confirmed at {camera}", "Probes", "TPIR, confirmed", "TPIR, others", "FPIR")
    print_row("", "", *sizes)
    for label, matcher, probe_camera, source in (
        ("before", before, camera, None),
        ("as ordinary samples", naive, camera, None),
        ("after", after, camera, camera),
        ("after, without IKNDA", without_iknda, camera, camera),
        ("after, without a source", after, camera, None),
        ("after", after, other_camera, other_camera),
        ("before", before, WEB, None),
        ("after", after, WEB, None),
        ("all confirmed, no web photos", only_confirmed, camera, camera),
    ):
        counts = experiment.count_outcomes(matcher, probe_camera, source, groups, impostors)
        print_row(label, probe_camera, *format_rates(counts))


def report_households(experiment: Experiment, people, impostors) -> None:
    """Three members of each household have confirmations, and two have none."""
    print_header("Households of five", "Camera", "TPIR, confirmed", "TPIR, others", "FPIR")
    household_count = len(people) // HOUSEHOLD_SIZE
    for camera in (*CAMERAS, WEB):
        counts = np.zeros((2, 3, 2), int)
        for index in range(household_count):
            members, visitors = people[index::household_count], impostors[index::household_count]
            enrolled = experiment.detect_all(WEB, select_photos(members, np.s_[:1]))
            photos = select_photos(members, CONFIRMED_PHOTOS, np.s_[::2])
            after = experiment.train_confirmed(
                enrolled, experiment.detect_all(camera, photos), camera
            )
            groups = [select_photos(members, PROBE_PHOTOS, np.s_[start::2]) for start in (0, 1)]
            counts += [
                experiment.count_outcomes(matcher, camera, camera, groups, visitors)
                for matcher in (experiment.train_naive(enrolled), after)
            ]
        print_row("before", camera, *format_rates(counts[0]))
        print_row("after", camera, *format_rates(counts[1]))


def report_rejections(experiment: Experiment, dataset: Dataset, people) -> None:
    """Reject one matched photo, and count the other matched photos that keep the name."""
    priors, everyone = experiment.priors, list(dataset.values())
    templates = experiment.detect_all(WEB, select_photos(everyone, np.s_[:1]))
    normalized = priors.normalize(experiment.build_samples(templates).embeddings)

    def count_kept(template, camera, rejected_photo, photos, fpir=DEFAULT_FPIR) -> tuple[int, int]:
        gallery = GalleryView.from_embeddings(experiment.build_samples([(0, template)]))
        before = Matcher(gallery, None, priors)
        if experiment.identify_label(before, camera, rejected_photo, fpir=fpir) is None:
            return 0, 0
        face = experiment.build_samples([(0, experiment.get_features(camera, rejected_photo))])
        face = LabeledEmbeddings(face.ids, face.labels, priors.normalize(face.embeddings))
        after = Matcher(gallery, None, priors, rejections=RejectionFilter(gallery, face, priors))

        def list_matches(matcher: Matcher, photos: Sequence[Path]) -> list[Path]:
            others = (photo for photo in photos if photo != rejected_photo)
            return [
                p for p in others if experiment.identify_label(matcher, camera, p, None, fpir) == 0
            ]

        matches = list_matches(before, photos)
        return len(list_matches(after, matches)), len(matches)

    print_header("Rejected face", "Counted photos", "Keep the name", "Had the name")
    counts = np.zeros((3, 2), int)
    for owner, features, photo in (
        (owner, features, photo)
        for owner, photos in enumerate(everyone)
        for photo in photos
        if len(photos) > 1 and (features := experiment.get_features(WEB, photo))
    ):
        cosines = normalized @ priors.normalize(features.template[None])[0]
        for row in np.flatnonzero((cosines > 3 * priors.std) & (cosines < MAX_IMPOSTOR_SCORE)):
            label, template = templates[row]
            if label != owner:
                counts[0] += count_kept(template, WEB, photo, everyone[owner])
                counts[1] += count_kept(template, WEB, photo, everyone[owner], LOOSE_FPIR)
                counts[2] += count_kept(template, WEB, photo, everyone[label][1:])
    print_row("An impostor", "the impostor's", *counts[0])
    print_row(f"An impostor, at FPIR {LOOSE_FPIR}", "the impostor's", *counts[1])
    print_row("An impostor", "the person's", *counts[2])
    for camera in (WEB, *CAMERAS):
        mistakes = [
            count_kept(template, camera, photo, photos[1:7])
            for photos in people
            if (template := experiment.get_features(WEB, photos[0]))
            for photo in photos[CONFIRMED_PHOTOS]
        ]
        print_row(f"The person, by mistake ({camera})", "the person's", *np.sum(mistakes, axis=0))


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--cache", type=Path, help="file that keeps embeddings between runs")
    arguments, resources = parse_arguments(parser)
    cache_path = arguments.cache
    cache = pickle.loads(cache_path.read_bytes()) if cache_path and cache_path.exists() else {}
    experiment = Experiment(resources.create_pipeline(DEFAULT_PROFILE.name), cache)
    dataset = resources.load_dataset(LFW_HELD_OUT)
    by_photo_count = sorted(dataset.values(), key=len, reverse=True)
    people = by_photo_count[:PERSON_COUNT]
    impostors = [photos[0] for photos in by_photo_count[PERSON_COUNT:]]
    for camera in CAMERAS:
        report_confirmations(experiment, people, impostors, camera)
    report_households(experiment, people, impostors)
    report_rejections(experiment, dataset, people)
    if cache_path:
        cache_path.write_bytes(pickle.dumps(cache))


if __name__ == "__main__":
    main()
