"""Train the landmark refiner on the background half of LFW, and write its weights.

Requires torch, which is not a project dependency: python -m scripts.train_refiner LFW YUNET
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from faceroll_core.detection.landmark_refiner import (
    BUNDLED_REFINER_PATH,
    MIN_CONTRAST,
    PATCH_LANDMARKS,
    PATCH_SIDE,
)
from faceroll_core.imaging.geometry import estimate_similarity_transform, transform_points
from scripts.lfw_split import list_person_directories
from scripts.refiner_examples import (
    LabeledImage,
    label_images,
    sample_negative_patch,
    sample_positive_patch,
)

POSITIVE_COUNT, NEGATIVE_COUNT = 64, 32  # patches per step
STEP_COUNT = 10_000


def build_network() -> nn.Sequential:
    layers: list[nn.Module] = []
    shapes = ((1, 16, 5, 2), (16, 32, 3, 2), (32, 32, 3, 1), (32, 64, 3, 2), (64, 64, 3, 1))
    for inputs, outputs, kernel, stride in shapes:
        convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
        layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
    head = [nn.Linear(64 * 6 * 6, 112, bias=False), nn.BatchNorm1d(112), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), *head, nn.Linear(112, 11))


def augment_patches(patches: Tensor) -> Tensor:
    """Augment (n, 1, 48, 48) patches with lighting, blur, occlusion and noise, and standardize."""

    def draw_uniform(low: float, high: float, probability: float = 1.0) -> Tensor:
        values = torch.empty(len(patches), 1, 1, 1).uniform_(low, high)
        return values * (torch.rand_like(values) < probability)

    x = torch.linspace(-1, 1, PATCH_SIDE)
    y = x[:, None]
    is_occluded = ((x - draw_uniform(-1, 1)).abs() < draw_uniform(0.1, 0.5, 0.2)) & (
        (y - draw_uniform(-1, 1)).abs() < draw_uniform(0.1, 0.3)
    )
    levels = torch.where(is_occluded, draw_uniform(0.01, 1), (patches + 1) / 256)
    levels = (levels.log() * draw_uniform(-0.6, 0.8, 0.6).exp()).exp()
    angle = (
        draw_uniform(-0.7, 0.7)
        + draw_uniform(0, 2 * torch.pi, 0.3)
        + draw_uniform(torch.pi, torch.pi, 0.5)
    )
    slope = draw_uniform(2, 14)
    shadow = torch.sigmoid(
        slope * (x * angle.cos() + draw_uniform(-0.3, 0.3)) + slope * y * angle.sin()
    )
    gain_field = functional.interpolate(
        (torch.randn(len(patches), 1, 6, 6) * draw_uniform(0, 0.6, 0.4)).exp(),
        PATCH_SIDE,
        mode="bilinear",
    )
    levels = levels * (1 - shadow * draw_uniform(0.3, 0.98, 0.35)) * gain_field
    blur_matrix = torch.exp(-(((x - y) * PATCH_SIDE / 2.4) ** 2) / 2)
    blur_matrix /= blur_matrix.sum(dim=1, keepdim=True)
    levels = levels + draw_uniform(-0.5, 1, 0.5) * (blur_matrix @ levels @ blur_matrix.T - levels)
    levels = levels + draw_uniform(0, 0.06, 0.3) * (torch.rand_like(levels) - 0.5)
    levels = (levels * (1 + draw_uniform(0, 0.8, 0.15))).clamp(0, 1) * 255
    centered = levels - levels.mean(dim=(2, 3), keepdim=True)
    return centered / (centered.square().mean(dim=(2, 3), keepdim=True).sqrt() + MIN_CONTRAST)


def train_network(
    examples: list[LabeledImage], step_count: int, rng: np.random.Generator
) -> nn.Sequential:
    model = build_network().to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, step_count, pct_start=0.08)
    # Large yaw is rare in LFW, so those examples are oversampled.
    noses = np.array(
        [
            transform_points(
                example.landmarks[2],
                estimate_similarity_transform(example.landmarks, PATCH_LANDMARKS),
            )
            for example in examples
        ]
    )
    weights = 1 + ((noses[:, 0] - PATCH_LANDMARKS[2, 0]) / 3) ** 2
    is_face = (torch.arange(POSITIVE_COUNT + NEGATIVE_COUNT) < POSITIVE_COUNT).float()
    for step in range(step_count):
        indices = rng.choice(len(examples), POSITIVE_COUNT, p=weights / weights.sum())
        positives, offsets = zip(
            *(sample_positive_patch(examples[i], rng) for i in indices), strict=True
        )
        negatives = [
            sample_negative_patch(examples[i], rng)
            for i in rng.integers(len(examples), size=NEGATIVE_COUNT)
        ]
        patches = augment_patches(
            torch.from_numpy(np.stack([*positives, *negatives]))[:, None].float()
        )
        with torch.autocast("cpu", torch.bfloat16):
            hidden = model[:-1](patches.contiguous(memory_format=torch.channels_last))
        output = model[-1](hidden.float())
        errors = (
            output[:POSITIVE_COUNT, :10].reshape(-1, 5, 2) - torch.tensor(np.stack(offsets)).float()
        )
        landmark_loss = errors.norm(dim=2).mean()
        classification_loss = functional.binary_cross_entropy_with_logits(output[:, 10], is_face)
        optimizer.zero_grad()
        (landmark_loss + 2 * classification_loss).backward()
        optimizer.step()
        schedule.step()
        if step % 500 == 0:
            print(
                f"{step}: {landmark_loss.item():.2f} px, loss {classification_loss.item():.3f}",
                flush=True,
            )
    return model.eval().to(memory_format=torch.contiguous_format)


def export_network(model: nn.Module, path: Path) -> None:
    torch.onnx.export(model, (torch.zeros(1, 1, PATCH_SIDE, PATCH_SIDE),), path, dynamo=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lfw_directory", type=Path, help="the full data set, as PERSON/IMAGE")
    parser.add_argument("yunet_path", type=Path, help="YuNet's ONNX file")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    person_directories = list_person_directories(options.lfw_directory, background=True)
    paths = [path for directory in person_directories for path in sorted(directory.iterdir())]
    examples = label_images(paths, options.yunet_path, np.random.default_rng(0))
    export_network(
        train_network(examples, STEP_COUNT, np.random.default_rng(1)), BUNDLED_REFINER_PATH
    )


if __name__ == "__main__":
    main()
