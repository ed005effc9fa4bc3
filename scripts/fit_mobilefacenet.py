"""Refit w600k_mbf's bundled activation ranges on the background half of LFW.

python -m scripts.fit_mobilefacenet LFW MODELS
"""

import sys
from itertools import islice
from pathlib import Path

import numpy as np
import onnx

from faceroll_core.embedding.mobilefacenet_int8 import BUNDLED_RANGES_PATH
from faceroll_core.embedding.sface_int8 import build_network_input
from faceroll_core.imaging.exposure import correct_exposure
from faceroll_core.inference import OnnxSession
from faceroll_core.model_registry import SFACE, W600K_MBF, YUNET, load_fused_profile
from faceroll_core.pipeline import FacePipeline
from scripts.fit_sface import augment_color_chip
from scripts.lfw_chips import iter_lfw_chips

CHIP_COUNT = 200  # every second one is augmented


def fit_ranges(model_path, chips):
    """Return the (3, channels) minimum, mean and maximum input of each matrix product."""
    model, rng = onnx.load(model_path), np.random.default_rng(0)
    shapes = {tensor.name: list(tensor.dims) for tensor in model.graph.initializer}
    for node in model.graph.node:
        is_pointwise = node.op_type == "Conv" and shapes[node.input[1]][2:] == [1, 1]
        if is_pointwise or node.op_type == "Flatten":
            model.graph.output.append(onnx.ValueInfoProto(name=node.input[0]))
    session, statistics = OnnxSession(model.SerializeToString()), []
    for index, chip in enumerate(chips):
        chip = correct_exposure(augment_color_chip(chip, rng) if index % 2 else chip)
        feature_maps = session.compute_outputs(build_network_input(chip) / 127.5 - 1)[1:]
        statistics.append(
            np.hstack(
                [
                    [reduce(x, axis=(0, 2, 3)) for reduce in (np.min, np.mean, np.max)]
                    for x in feature_maps
                ]
            )
        )
    minima, means, maxima = np.stack(statistics, axis=1)
    return np.stack(
        [minima.min(axis=0).clip(max=0), means.mean(axis=0), maxima.max(axis=0).clip(0)]
    )


def main(lfw_directory, models_directory):
    profile = load_fused_profile(models_directory / YUNET.name, models_directory / SFACE.name)
    pairs = iter_lfw_chips(lfw_directory, FacePipeline(profile), background=True)
    chips = [chip for _, chip in islice(pairs, CHIP_COUNT)]
    np.save(BUNDLED_RANGES_PATH, fit_ranges(models_directory / W600K_MBF.name, chips))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
