"""The FPIR and TPIR at default settings, on real embeddings, in clean and corrupted galleries."""

import numpy as np
import pytest

from faceroll_core.evaluation.open_set import extract_probe_features, train_matcher
from faceroll_core.imaging.decoding import decode_image
from faceroll_core.matching.calibration import DEFAULT_FPIR
from faceroll_core.model_registry import DEFAULT_PROFILE
from faceroll_core.pipeline import FacePipeline
from scripts.fit_background import parse_age
from scripts.lfw_split import list_person_directories
from tests.models import require_models_directory
from tests.photos import require_shared_path

pytestmark = pytest.mark.xdist_group("real_galleries")  # the embeddings are computed once

PERSON_COUNT, IMPOSTOR_COUNT, SPARE_COUNT = 300, 500, 12


@pytest.fixture(scope="module")
def pipeline():
    directory = require_models_directory()
    return FacePipeline(
        DEFAULT_PROFILE.load(*(directory / f.name for f in DEFAULT_PROFILE.model_files))
    )


def embed_photos(pipeline, paths, whole=False):
    images = (decode_image(path.read_bytes(), 2**24) for path in paths)
    return [extract_probe_features(image, pipeline, whole=whole) for image in images]


@pytest.fixture(scope="module")
def lfw(pipeline):
    """People with two photos, others with four, and impostors. No bundled statistic saw them."""
    directories = list_person_directories(require_shared_path("data/lfw"), background=False)
    photo_lists = [sorted(directory.iterdir()) for directory in directories]
    spare_photo_lists = [photos for photos in photo_lists if len(photos) >= 4][:SPARE_COUNT]
    pairs = [
        photos[:2] for photos in photo_lists if len(photos) > 1 and photos not in spare_photo_lists
    ]
    singles = [photos[0] for photos in photo_lists if len(photos) == 1]
    return (
        [embed_photos(pipeline, pair) for pair in pairs[:PERSON_COUNT]],
        [embed_photos(pipeline, photos[:4]) for photos in spare_photo_lists],
        embed_photos(pipeline, singles[:IMPOSTOR_COUNT]),
    )


@pytest.fixture(scope="module")
def non_faces(pipeline):
    paths = sorted(require_shared_path("data/no-face").iterdir())[::6]
    return embed_photos(pipeline, paths, whole=True)


def identify_labels(samples, probes, priors):
    labels, features = zip(*samples, strict=True)
    matcher = train_matcher(np.array(labels), features, priors)
    results = [matcher.identify(probe.to_probes(), DEFAULT_FPIR)[0] for probe in probes]
    return np.array([result.labels[0] if result.decision == "match" else -1 for result in results])


def draw_mistakes(rng, spare_people, non_faces):
    """Return (label, features) pairs with duplicate identities, a misfiled photo and non-faces."""
    labels = iter(range(1000, 2000))
    first, second, *duplicated = rng.permutation(len(spare_people))[: rng.integers(3, 11)]
    samples = [
        (next(labels), features)
        for index in duplicated
        for features in spare_people[index][: rng.integers(2, 5)]
    ]
    owner, other = next(labels), next(labels)
    samples += [(owner, features) for features in spare_people[first][:3]]
    samples += [(other, spare_people[second][0]), (other, spare_people[first][3])]
    return samples + [(next(labels), non_faces[i]) for i in rng.permutation(len(non_faces))[:4]]


@pytest.mark.parametrize("person_count", [2, 5, 30, 300])
def test_gallery_mistakes_do_not_affect_other_people_or_the_fpir(
    pipeline, lfw, non_faces, person_count
):
    people, spare_people, impostors = lfw
    rng, priors = np.random.default_rng(person_count), pipeline.profile.priors
    clean_hits, noisy_hits, false_matches = [], [], []
    for trial in range(max(4, PERSON_COUNT // person_count)):
        labels, shot = rng.permutation(PERSON_COUNT)[:person_count], trial % 2
        samples = [(label, people[label][shot]) for label in labels]
        probes = [people[label][1 - shot] for label in labels]
        clean_hits.extend(identify_labels(samples, probes, priors) == labels)
        probes += impostors if trial < 4 else []
        results = identify_labels(
            samples + draw_mistakes(rng, spare_people, non_faces), probes, priors
        )
        noisy_hits.extend(results[:person_count] == labels)
        false_matches.extend(results[person_count:] >= 0)
    assert np.mean(clean_hits) >= 0.93
    assert np.mean(noisy_hits) >= np.mean(clean_hits) - 0.02
    assert np.mean(false_matches) <= 0.004


def test_children_among_adults_are_not_confused_with_other_children(pipeline, lfw):
    """The bundled background includes these children; benchmarks.populations holds them out."""
    rng = np.random.default_rng(0)
    photo_lists = [
        rng.permutation([path for path in sorted(directory.iterdir()) if parse_age(path) <= 12])[:3]
        for directory in sorted(require_shared_path("data/fgnet").iterdir())
    ]
    children = [embed_photos(pipeline, photos) for photos in photo_lists if len(photos) == 3]
    adults = [(1000 + index, pair[0]) for index, pair in enumerate(lfw[0][:100])]
    hits, false_matches = [], []
    for _ in range(20):
        order = rng.permutation(len(children))
        enrolled, others = order[:10], order[10:]
        samples = adults + [(i, features) for i in enrolled for features in children[i][::2]]
        probes = [children[i][1] for i in enrolled] + [f for i in others for f in children[i]]
        results = identify_labels(samples, probes, pipeline.profile.priors)
        hits.extend(results[:10] == enrolled)
        false_matches.extend(results[10:] >= 0)
    assert np.mean(false_matches) <= 0.01
    assert np.mean(hits) >= 0.62
