"""Refit the bundled means of each profile's population mixture.

python -m scripts.fit_background DATA MODELS [w600k_mbf]

With the embedder's name, its means and penalties are fitted instead.
DATA holds lfw, lfw-gender.csv, fgnet, bollywood, mfr2 and no-face, as docs/benchmarks.md describes.
"""

import csv
import re
import sys
from collections import Counter
from dataclasses import replace
from itertools import chain
from pathlib import Path

import cv2
import numpy as np
from sklearn.cluster import KMeans

from faceroll_core.embedder import load_embedder
from faceroll_core.embedder_spec import EmbedderSpec
from faceroll_core.imaging.decoding import decode_image
from faceroll_core.matching.background import Background, get_bundled_path
from faceroll_core.model_registry import DEFAULT_PROFILE, EMBEDDER_FILES, PROFILES
from faceroll_core.pipeline import FacePipeline, select_center_face
from scripts.lfw_split import is_background

COMPONENT_COUNT = 9
MAX_CHILD_AGE = 16
DEGRADATION_STRIDE = 6  # every sixth LFW image also contributes a degraded copy
# Each population's fraction of the fit, which is what decides whether it gets a component.
POPULATION_WEIGHTS = {
    "men": 0.4,
    "women": 0.35,
    "children": 0.15,
    "bollywood": 0.08,
    "degraded": 0.05,
    "masked": 0.03,
    "non-faces": 0.03,
}
# A component's penalty is this gain times the relative excess of its impostors' spread.
PENALTY_GAIN, SPREAD_TOLERANCE = 2.0, 0.05


def fit_background(populations):
    """Fit from {population: [(person name, primary embedding), ...]}."""
    embeddings, weights = [], []
    for population, samples in populations.items():
        counts = Counter(name for name, _ in samples)
        sample_weights = np.array([counts[name] ** -0.5 for name, _ in samples])
        weights.extend(POPULATION_WEIGHTS[population] * sample_weights / sample_weights.sum())
        embeddings.extend(embedding for _, embedding in samples)
    kmeans = KMeans(COMPONENT_COUNT, n_init=5, random_state=0)
    kmeans.fit(np.array(embeddings), sample_weight=weights)
    return Background(kmeans.cluster_centers_.astype(np.float32))


def fit_penalties(populations, background, prior_std):
    """Return the (K,) penalties of `background`'s components, in units of `prior_std`."""
    names, embeddings = map(np.array, zip(*chain(*populations.values()), strict=True))
    normalized, is_impostor = background.normalize(embeddings), names[:, None] != names
    squared_cosines = is_impostor * (normalized @ normalized.T) ** 2
    spreads = np.sqrt(
        [
            (weights @ squared_cosines @ weights) / (weights @ is_impostor @ weights)
            for weights in background.compute_posteriors(embeddings).T
        ]
    )
    return (PENALTY_GAIN * (spreads / prior_std - 1 - SPREAD_TOLERANCE).clip(0)).astype(np.float32)


def save_embedder_background(name, populations, priors):
    background = replace(priors.background, means=fit_background(populations).means)
    np.save(get_bundled_path(name), background.means)
    np.save(get_bundled_path(name, "penalties"), fit_penalties(populations, background, priors.std))


def list_population_images(data_directory):
    """Return {population: [path, ...]}. From LFW, only its background half is used."""
    with (data_directory / "lfw-gender.csv").open() as file:
        genders = {row["image"]: row["label"] for row in csv.DictReader(file)}
    lfw = [p for p in sorted(data_directory.glob("lfw/*/*")) if is_background(p.parent.name)]
    return {
        "men": [path for path in lfw if genders.get(path.name) != "female"],
        "women": [path for path in lfw if genders.get(path.name) == "female"],
        "children": [
            path
            for path in sorted(data_directory.glob("fgnet/*/*"))
            if parse_age(path) <= MAX_CHILD_AGE
        ],
        "bollywood": sorted(data_directory.glob("bollywood/*/*")),
        "degraded": lfw[::DEGRADATION_STRIDE],
        "masked": sorted(data_directory.glob("mfr2/*/*")),
        "non-faces": sorted(data_directory.glob("no-face/*")),
    }


def parse_age(fgnet_path):
    return int(re.search(r"A(\d\d)", fgnet_path.name, re.IGNORECASE)[1])


def degrade_chip(chip, rng):
    """Simulate a night camera: gray, low resolution, lit from one side, and noisy."""
    gray = cv2.cvtColor(chip.pixels, cv2.COLOR_BGR2GRAY).astype(np.float32)
    side = int(rng.integers(30, 80))
    gray = cv2.resize(gray, (side, side), interpolation=cv2.INTER_AREA)
    gray *= np.clip(0.5 + np.linspace(-1, 1, side) * rng.uniform(-2, 2), 0.05, 1)
    gray = cv2.resize(gray + rng.normal(0, 4, gray.shape), chip.pixels.shape[:2])
    pixels = cv2.cvtColor(gray.clip(0, 255).astype(np.uint8), cv2.COLOR_GRAY2BGR)
    return replace(chip, pixels=pixels)


def embed_populations(data_directory, pipeline):
    """Return the input of `fit_background`."""
    rng, profile = np.random.default_rng(0), pipeline.profile
    populations = {}
    for population, paths in list_population_images(data_directory).items():
        populations[population] = []
        for path in paths:
            image = decode_image(path.read_bytes(), 2**28)
            if faces := pipeline.detect_faces(image, whole=population == "non-faces"):
                encoded_chip, _ = pipeline.encode_face(image, select_center_face(image, faces))
                chip = pipeline.load_chip(encoded_chip)
                chip = degrade_chip(chip, rng) if population == "degraded" else chip
                template = profile.priors.get_primary(profile.extractor.extract_templates([chip]))
                name = path.name if population == "non-faces" else path.parent.name
                populations[population].append((name, template[0]))
    return populations


def main(data_directory, models_directory):
    for spec in PROFILES.values():
        profile = spec.load(*(models_directory / file.name for file in spec.model_files))
        populations = embed_populations(data_directory, FacePipeline(profile))
        np.save(get_bundled_path(spec.name), fit_background(populations).means)


def fit_embedder(data_directory, models_directory, name):
    embedder = load_embedder(EmbedderSpec(name), models_directory / EMBEDDER_FILES[name].name)
    paths = [models_directory / file.name for file in DEFAULT_PROFILE.model_files]
    pipeline = FacePipeline(embedder.build_profile(DEFAULT_PROFILE.load(*paths)))
    save_embedder_background(name, embed_populations(data_directory, pipeline), embedder.priors)


if __name__ == "__main__":
    (fit_embedder if sys.argv[3:] else main)(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
