"""Refit SFace's bundled activation ranges and whitening on the background half of LFW.

python -m scripts.fit_sface LFW MODELS
"""

import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import onnx

from faceroll_core.arrays import l2_normalize
from faceroll_core.embedding.fused import BUNDLED_WHITENING_PATH
from faceroll_core.embedding.sface_int8 import BUNDLED_RANGES_PATH, SFace, build_network_input
from faceroll_core.imaging.exposure import correct_exposure
from faceroll_core.inference import OnnxSession
from faceroll_core.model_registry import SFACE, YUNET, load_fused_profile
from faceroll_core.onnx_graph import load_dequantized_graph
from faceroll_core.pipeline import FacePipeline
from scripts.chip_augmentation import augment_chip
from scripts.lfw_chips import iter_lfw_chips

CALIBRATION_STRIDE = 10  # every tenth chip calibrates the activation ranges
RIDGE = 1.0  # added to the within-person scatter, in units of its mean variance


def fit_ranges(sface_path, chips):
    """Return the (3, channels) minimum, mean and maximum of each quantized activation."""
    graph = load_dequantized_graph(sface_path)
    activations = [node.output[0] for node in graph.graph.node if node.op_type == "PRelu"]
    for name in activations[1::2] + activations[-1:]:
        graph.graph.output.append(onnx.ValueInfoProto(name=name))
    session = OnnxSession(graph.SerializeToString())

    def measure_activations(chip):
        feature_maps = session.compute_outputs(build_network_input(chip))[1:]
        return np.hstack(
            [
                [reduce(x, axis=(0, 2, 3)) for reduce in (np.min, np.mean, np.max)]
                for x in feature_maps
            ]
        )

    minima, means, maxima = np.stack([measure_activations(chip) for chip in chips], axis=1)
    return np.stack(
        [minima.min(axis=0).clip(max=0), means.mean(axis=0), maxima.max(axis=0).clip(0)]
    )


def fit_whitening(names, embeddings, augmented):
    """Return a (128,) mean and (128, 128) axes, from (n, 128) plain and augmented embeddings."""
    people, labels = np.unique(names, return_inverse=True)
    means = np.array([embeddings[labels == label].mean(axis=0) for label in range(len(people))])
    image_residuals, view_residuals = embeddings - means[labels], augmented - embeddings
    within = image_residuals.T @ image_residuals / (len(embeddings) - len(people))
    within += view_residuals.T @ view_residuals / (2 * len(embeddings))
    variances, axes = np.linalg.eigh(within)
    return means.mean(axis=0), axes / np.sqrt(variances / variances.mean() + RIDGE) @ axes.T


def augment_color_chip(chip, rng):
    gray = augment_chip(cv2.cvtColor(chip.pixels, cv2.COLOR_BGR2GRAY), rng)
    return replace(chip, pixels=cv2.cvtColor(gray, cv2.COLOR_GRAY2BGR))


def main(lfw_directory, models_directory):
    rng, sface_path = np.random.default_rng(0), models_directory / SFACE.name
    pipeline = FacePipeline(load_fused_profile(models_directory / YUNET.name, sface_path))
    pairs = iter_lfw_chips(lfw_directory, pipeline, background=True)
    names, chips = zip(*pairs, strict=True)
    augmented = [correct_exposure(augment_color_chip(chip, rng)) for chip in chips]
    chips = [correct_exposure(chip) for chip in chips]
    calibration_chips = (
        chips[::CALIBRATION_STRIDE] + augmented[CALIBRATION_STRIDE // 2 :: CALIBRATION_STRIDE]
    )
    np.save(BUNDLED_RANGES_PATH, fit_ranges(sface_path, calibration_chips))
    sface = SFace(sface_path)
    mean, axes = fit_whitening(names, l2_normalize(sface(chips)), l2_normalize(sface(augmented)))
    np.savez(BUNDLED_WHITENING_PATH, mean=mean, axes=axes)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
