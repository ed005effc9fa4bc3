"""Time each hand-written fast path against the library call that it replaces.

python -m benchmarks.kernels MODELS_DIRECTORY LFW_DIRECTORY

Implementations are interleaved and timed in CPU time on one thread, so ratios hold under load.
"""

import argparse
import logging
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import onnx
from onnxruntime import quantization
from threadpoolctl import threadpool_limits

from faceroll_core.arrays import FloatArray, ImageArray, l2_normalize
from faceroll_core.detection import yunet_network
from faceroll_core.embedding import gabor, gom, ordinal, pca
from faceroll_core.embedding.gom_extractor import normalize_inner_face
from faceroll_core.embedding.sface_int8 import SFace, build_network_input
from faceroll_core.imaging import illumination
from faceroll_core.imaging.chip import Chip
from faceroll_core.imaging.decoding import decode_image
from faceroll_core.imaging.exposure import correct_exposure
from faceroll_core.inference import OnnxSession
from faceroll_core.model_registry import SFACE, YUNET, load_fused_profile
from faceroll_core.onnx_graph import load_dequantized_graph
from faceroll_core.pipeline import FacePipeline, select_center_face

SAMPLE_COUNT = 40  # inputs per comparison; as many others calibrate onnxruntime.quantization
ROUND_COUNT = 3
FRAME_SIZES = ((128, 128), (640, 480))  # a verification crop, and a scan
MIN_SCORE = 0.3


class Comparison(NamedTuple):
    name: str
    inputs: Sequence[Any]
    implementations: dict[str, Callable[[Any], Any]]  # the fast path first


def measure_cpu_ms(comparison: Comparison) -> dict[str, float]:
    """Return the median CPU milliseconds of each implementation."""
    durations: dict[str, list[float]] = {name: [] for name in comparison.implementations}
    for value in [*comparison.inputs] * ROUND_COUNT:
        for name, function in comparison.implementations.items():
            start = time.thread_time()
            function(value)
            durations[name].append(1e3 * (time.thread_time() - start))
    return {name: statistics.median(values) for name, values in durations.items()}


def compute_outputs(comparison: Comparison) -> dict[str, FloatArray]:
    return {
        name: np.concatenate([np.ravel(function(value)) for value in comparison.inputs])
        for name, function in comparison.implementations.items()
    }


def check_agreement(comparison: Comparison, max_error: float = 1e-5) -> Comparison:
    """Return `comparison`, or raise if a relative L1 difference exceeds `max_error`."""
    expected, *others = (output.astype(float) for output in compute_outputs(comparison).values())
    for output in others:
        error = np.abs(output - expected).sum() / np.abs(expected).sum()
        if error > max_error:
            raise ValueError(f"{comparison.name}: relative error {error:.2g} exceeds {max_error}")
    return comparison


def build_batch_with_opencv(pixels: ImageArray) -> FloatArray:
    bottom, right = (-side % yunet_network.STRIDES[-1] for side in pixels.shape[:2])
    padded = cv2.copyMakeBorder(pixels, 0, bottom, 0, right, cv2.BORDER_CONSTANT)
    return cv2.dnn.blobFromImage(padded)


def build_batch_with_numpy(pixels: ImageArray) -> FloatArray:
    height, width, step = *pixels.shape[:2], yunet_network.STRIDES[-1]
    batch = np.zeros((1, 3, height + -height % step, width + -width % step), np.float32)
    batch[0, :, :height, :width] = pixels.transpose(2, 0, 1)
    return batch


def decode_heads_with_numpy(heads: Sequence[FloatArray]) -> FloatArray:
    rows = []
    for (maps,), stride in zip(heads, yunet_network.STRIDES, strict=True):
        scores = ((1 + np.exp(-maps[0])) * (1 + np.exp(-maps[1]))) ** -0.5
        y, x = np.nonzero(scores >= MIN_SCORE)
        values = maps[2:, y, x].T
        cells = values + np.tile(np.column_stack([x, y]), 7)
        cells[:, 2:4] = np.exp(values[:, 2:4])
        rows.append(np.column_stack([scores[y, x], stride * cells]))
    return np.concatenate(rows)


def normalize_with_opencv(pixels: ImageArray, sample: ImageArray) -> ImageArray:
    counts = cv2.calcHist([sample.reshape(1, -1)], [0], None, [256], [0, 256]).ravel()
    median = int(counts.cumsum().searchsorted(sample.size / 2))
    white_level = max(int(counts.nonzero()[0][-1]), 255 / illumination.MAX_GAIN)
    target = illumination.TARGET_MEDIAN
    gamma = np.log(target) / np.log(min(max(median, 1) / white_level, target))
    curve = 255 * np.minimum(np.arange(256) / white_level, 1) ** max(illumination.MIN_GAMMA, gamma)
    return cv2.LUT(pixels, curve.astype(np.uint8))


def compute_histograms_with_numba(responses: FloatArray) -> FloatArray:
    histograms = np.empty(gom.DESCRIPTOR_SHAPE[1:], np.float32)
    gom._compute_scale_histograms(responses, histograms)
    return histograms


def compute_histograms_with_numpy(responses: FloatArray) -> FloatArray:
    real, imaginary = responses[:, 0], responses[:, 1]
    magnitude = np.sqrt(real * real + imaginary * imaginary)
    images = np.stack([magnitude, np.arctan2(imaginary, real), real, imaginary])
    smoothed = cv2.GaussianBlur(images.reshape(-1, ordinal.STRIDE), (5, 5), ordinal.LOBE_SIGMA)
    smoothed = smoothed.reshape(*images.shape[:2], ordinal.STRIDE, ordinal.STRIDE)
    side, codes = ordinal.GOM_SIDE, []
    for angle, (down, right) in enumerate(ordinal.LOBE_STEPS):
        top, left = ordinal.BORDER - int(1.5 * down), ordinal.BORDER - int(1.5 * right)
        a, b, c, d = (
            smoothed[..., top + lobe * down :, left + lobe * right :][..., :side, :side]
            for lobe in range(4)
        )
        bits = (1 << (np.arange(8) + 4 - 2 * angle) % 8).astype(np.uint8)[:, None, None]
        codes += [(signs * bits).sum(axis=1, dtype=np.uint8) for signs in (b > c, a + d > b + c)]
    grid = (gom.GRID_SIDE, gom.BLOCK_SIDE)
    blocks = np.reshape(codes, (ordinal.FILTER_COUNT, -1, *grid, *grid)).transpose(1, 2, 4, 0, 3, 5)
    bins = blocks.reshape(-1, gom.BLOCK_SIDE**2) >> 2
    indices = bins + gom.BIN_COUNT * np.arange(len(bins))[:, None]
    counts = np.bincount(indices.ravel(), minlength=len(bins) * gom.BIN_COUNT)
    return np.sqrt(counts.astype(np.float32) / gom.BLOCK_SIDE**2)


def iter_detection_comparisons(
    yunet_path: Path, images: Sequence[ImageArray]
) -> Iterator[Comparison]:
    graph = load_dequantized_graph(yunet_path)
    joined, plain = (
        OnnxSession(model.SerializeToString(), use_memory_arena=True)
        for model in (yunet_network.join_heads(graph), graph)
    )
    for width, height in FRAME_SIZES:
        size = f"{width}×{height}"
        frames = [cv2.resize(image, (width, height)) for image in images]
        batches = [build_batch_with_numpy(frame) for frame in frames]
        graphs = {"joined heads": joined.compute_outputs, "plain graph": plain.compute_outputs}
        yield Comparison(f"YuNet network, {size}", batches, graphs)
        builders = {
            "numba": yunet_network._build_input_batch,
            "NumPy": build_batch_with_numpy,
            "OpenCV": build_batch_with_opencv,
        }
        yield check_agreement(Comparison(f"YuNet input, {size}", frames, builders))
        decoders = {
            "numba": lambda heads: yunet_network._decode_heads(heads, MIN_SCORE),
            "NumPy": decode_heads_with_numpy,
        }
        outputs = [tuple(joined.compute_outputs(batch)) for batch in batches]
        yield check_agreement(Comparison(f"YuNet decoding, {size}", outputs, decoders))
        normalizers = {
            "numba": lambda frame: illumination.normalize_illumination(frame, frame[::4, ::4]),
            "OpenCV": lambda frame: normalize_with_opencv(frame, frame[::4, ::4]),
        }
        yield check_agreement(Comparison(f"Illumination, {size}", frames, normalizers))


def iter_gom_comparisons(chips: Sequence[Chip]) -> Iterator[Comparison]:
    faces = [normalize_inner_face(cv2.cvtColor(chip.pixels, cv2.COLOR_BGR2GRAY)) for chip in chips]
    wavelets = gabor.GaborScale(1, ordinal.GOM_SIDE, ordinal.BORDER)
    responses = [wavelets.compute_responses(face) for face in faces]
    encoders = {"numba": compute_histograms_with_numba, "NumPy": compute_histograms_with_numpy}
    # Rounding flips the signs of near-zero filter responses.
    yield check_agreement(Comparison("GOM histograms, one scale", responses, encoders), 0.01)

    reduction = pca.GomPca.load(pca.BUNDLED_PCA_PATH)
    bases, float_axes = reduction.block_bases, reduction.axes.astype(np.float32)

    descriptors = list(map(gom.Gom(), faces))
    projectors = {
        "numba, int8": lambda vector: pca._project_int8(reduction.axes, vector),
        "BLAS, float32": lambda vector: float_axes @ vector,
    }
    vectors = [pca.reduce_blocks(descriptor, bases) - reduction.mean for descriptor in descriptors]
    yield check_agreement(Comparison("GOM projection", vectors, projectors))


class CalibrationReader(quantization.CalibrationDataReader):
    def __init__(self, input_name: str, chips: Sequence[Chip]) -> None:
        self._inputs = ({input_name: build_network_input(chip)} for chip in chips)

    def get_next(self) -> dict[str, FloatArray] | None:
        return next(self._inputs, None)


def build_sface_comparison(
    sface_path: Path, chips: Sequence[Chip], calibration_chips: Sequence[Chip]
) -> Comparison:
    graph = load_dequantized_graph(sface_path)
    models = {"float32": graph.SerializeToString()}
    with tempfile.TemporaryDirectory() as directory:
        source, folded, target = (Path(directory, name) for name in ("source", "folded", "target"))
        onnx.save(graph, source)
        quantization.quant_pre_process(source, folded, skip_symbolic_shape=True)
        # Without VNNI, full-range weights saturate the 16-bit sums; hence reduce_range.
        quantization.quantize_static(
            folded,
            target,
            CalibrationReader(graph.graph.input[0].name, calibration_chips),
            quant_format=quantization.QuantFormat.QOperator,
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
        )
        models["onnxruntime.quantization, static"] = target.read_bytes()
        quantization.quantize_dynamic(folded, target, weight_type=quantization.QuantType.QUInt8)
        models["onnxruntime.quantization, dynamic"] = target.read_bytes()

    def load_embedder(model: bytes) -> Callable[[Chip], FloatArray]:
        session = OnnxSession(model, use_memory_arena=True)
        return lambda chip: session(build_network_input(chip))

    sface = SFace(sface_path)
    embedders = {name: load_embedder(model) for name, model in models.items()}
    return Comparison("SFace", chips, {"int8 engine": lambda chip: sface([chip]), **embedders})


def print_timings(comparison: Comparison) -> None:
    timings = measure_cpu_ms(comparison)
    fast_path_ms = next(iter(timings.values()))
    for name, ms in timings.items():
        print(f"| {comparison.name} | {name} | {ms:.3f} | {ms / fast_path_ms:.2f} |", flush=True)


def print_sface_accuracy(comparison: Comparison) -> None:
    embeddings = {
        name: l2_normalize(output.reshape(len(comparison.inputs), -1))
        for name, output in compute_outputs(comparison).items()
    }
    print("\n| SFace | Mean cosine to float32 | Minimum |\n|---|---|---|")
    for name, values in embeddings.items():
        cosines = (values * embeddings["float32"]).sum(axis=1)
        print(f"| {name} | {cosines.mean():.4f} | {cosines.min():.4f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models_directory", type=Path, help="holds the YuNet and SFace files")
    parser.add_argument("lfw_directory", type=Path, help="holds PERSON/IMAGE.jpg")
    options = parser.parse_args()
    threadpool_limits(1)
    cv2.setNumThreads(1)
    logging.disable(logging.WARNING)  # onnxruntime.quantization warns about each unquantized node

    yunet_path, sface_path = (options.models_directory / file.name for file in (YUNET, SFACE))
    pipeline = FacePipeline(load_fused_profile(yunet_path, sface_path))
    paths = (min(person.iterdir()) for person in sorted(options.lfw_directory.glob("*/")))
    images = [decode_image(path.read_bytes(), 2**24) for path in islice(paths, 2 * SAMPLE_COUNT)]
    chips = [
        correct_exposure(observation.chip)
        for image in images
        if (faces := pipeline.detect_faces(image))
        for observation in pipeline.extract_features(image, [select_center_face(image, faces)])
    ]
    chips, calibration_chips = chips[:SAMPLE_COUNT], chips[SAMPLE_COUNT:]
    frames = [image.get_pixels() for image in images[:SAMPLE_COUNT]]

    print("| Step | Implementation | CPU ms | Relative |\n|---|---|---|---|")
    for comparison in iter_detection_comparisons(yunet_path, frames):
        print_timings(comparison)
    for comparison in iter_gom_comparisons(chips):
        print_timings(comparison)
    sface_comparison = build_sface_comparison(sface_path, chips, calibration_chips)
    print_timings(sface_comparison)
    print_sface_accuracy(sface_comparison)


if __name__ == "__main__":
    main()
