"""Random augmentation of chips. The fitted whitening suppresses the variation that it adds."""

import cv2
import numpy as np

from faceroll_core.imaging.chip import CHIP_SIDE, REFERENCE_LANDMARKS

CENTER = REFERENCE_LANDMARKS.mean(axis=0)
SIZE = (CHIP_SIDE, CHIP_SIDE)


def augment_chip(gray, rng):
    """Misalign a grayscale chip, and at random also crop, relight or degrade it."""
    image = gray.astype(np.float32)
    augmentations = (
        (_crop_tightly, 0.2),
        (_add_shading, 0.4),
        (_add_misalignment, 1),
        (_add_cast_shadow, 0.35),
        (_add_blur_and_noise, 0.5),
    )
    for augment, probability in augmentations:
        if rng.random() < probability:
            image = augment(image, rng)
    return np.clip(image, 0, 255).astype(np.uint8)


def _add_misalignment(image, rng):
    """Simulate landmark error, and the parallax that yaw and pitch give the center of a face."""
    y, x = np.indices(SIZE, np.float32) - CENTER[::-1, None, None]
    depth = np.exp(-((x / 34) ** 2) - (y / 60) ** 2) + 0.4 * np.exp(-(x**2 + y**2) / 150) - 0.8
    maps = []
    for position, center in ((x, CENTER[0]), (y, CENTER[1])):
        shift, x_gain, y_gain, parallax = rng.normal(0, (1.2, 0.025, 0.025, 3.5)).tolist()
        maps.append(center + position + shift + x_gain * x + y_gain * y + parallax * depth)
    return cv2.remap(image, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _add_shading(image, rng):
    """Apply Lambertian shading from one light to a coarse height map of a head."""
    y, x = np.indices((CHIP_SIDE // 2,) * 2, np.float32) * 2 - CENTER[::-1, None, None]
    height = -(x**2) / rng.uniform(70, 110) - y**2 / 260
    height += 15 * np.exp(-(x**2) / 70 - (y - 1) ** 2 / np.where(y < 1, 380, 35))
    height -= 6 * np.exp(-((np.abs(x) - 15) ** 2) / 150 - (y + 19) ** 2 / 70)
    light_x, light_y = rng.uniform(-2.5, 2.5), rng.normal(-0.3, 0.7)
    slope_y, slope_x = np.gradient(height, 2)
    lambertian = (1 - light_x * slope_x - light_y * slope_y) / np.sqrt(1 + slope_x**2 + slope_y**2)
    light = np.maximum(lambertian, 0).astype(np.float32) / float(
        np.hypot(1, np.hypot(light_x, light_y))
    )
    return image * (rng.uniform(0.04, 0.4) + 0.9 * cv2.resize(light, SIZE))


def _add_cast_shadow(image, rng):
    """Apply a random gamma and a soft- or hard-edged shadow, mostly from the side."""
    y, x = np.indices(SIZE, np.float32) - CENTER[::-1, None, None]
    angle = rng.normal(0, 0.6) + np.pi * rng.integers(2)
    distance = float(np.cos(angle)) * x + float(np.sin(angle)) * y + rng.normal(0, 12)
    light_mask = 0.5 + 0.5 * np.tanh(distance / rng.uniform(3, 30))
    shadow_gain = rng.uniform(0.05, 0.7)
    return (
        255
        * (image / 255) ** rng.uniform(0.6, 1.6)
        * (shadow_gain + (1 - shadow_gain) * light_mask)
    )


def _crop_tightly(image, rng):
    """Crop tightly, and pad back to SIZE by replicating the border."""
    left, right, top, bottom = rng.integers((45, 45, 45, 36), (67, 67, 75, 54))
    cropped = image[top:-bottom, left:-right]
    return cv2.copyMakeBorder(cropped, top, bottom, left, right, cv2.BORDER_REPLICATE)


def _add_blur_and_noise(image, rng):
    """Blur or sharpen, then add sensor noise."""
    blurred = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.6, 1.8))
    image = blurred if rng.random() < 0.6 else image + rng.uniform(0.5, 2) * (image - blurred)
    return image + rng.uniform(0, 3) * rng.standard_normal(SIZE, np.float32)
