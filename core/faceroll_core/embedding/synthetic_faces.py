"""Drawn faces, on which a model's settings are checked before any real face is available."""

from functools import cache

import cv2
import numpy as np

from faceroll_core.imaging.chip import CHIP_SIDE, REFERENCE_LANDMARKS, Chip

LIGHT_SKIN, DARK_SKIN = np.array([165, 185, 230]), np.array([55, 80, 125])  # BGR
# The scale in pixels, and the amplitude, of each octave of shading and of distortion.
SHADING_OCTAVES = (32, 0.12), (12, 0.07), (5, 0.04), (2, 0.02)
DISTORTION_SCALE, DISTORTION_PIXELS = 24, 2.5


def draw_faces(count: int) -> list[Chip]:
    """Return chips of different faces, which are the same on every call."""
    return [_draw_face(seed) for seed in range(count)]


@cache
def _draw_face(seed: int) -> Chip:
    rng = np.random.default_rng(seed)
    canvas = np.full((CHIP_SIDE, CHIP_SIDE, 3), rng.uniform(40, 220, 3), np.float32)
    skin = DARK_SKIN + rng.uniform() * (LIGHT_SKIN - DARK_SKIN)
    hair = skin * rng.uniform(0.1, 0.6)

    def draw_ellipse(center: np.ndarray, axes: np.ndarray, color: np.ndarray, blur: float) -> None:
        mask = np.zeros((CHIP_SIDE, CHIP_SIDE), np.float32)
        cv2.ellipse(mask, (center.tolist(), (2 * axes).tolist(), 0), 1, -1)
        canvas[:] += cv2.GaussianBlur(mask, (0, 0), blur)[..., None] * (color - canvas)

    def perturb_sizes(*sizes: float) -> np.ndarray:
        return sizes * rng.uniform(0.7, 1.3, len(sizes))

    left_eye, right_eye, nose, *mouth_corners = REFERENCE_LANDMARKS.astype(float)
    draw_ellipse(nose - (0, 30), rng.uniform(48, 62, 2), hair, 3)
    draw_ellipse(nose - (0, 8), rng.uniform((36, 46), (46, 56)), skin, 2)
    brow_height, brow, eye, iris = (
        perturb_sizes(10)[0],
        perturb_sizes(11, 2.2),
        perturb_sizes(7, 2.8),
        hair * perturb_sizes(1, 1, 1),
    )
    for center in left_eye, right_eye:
        draw_ellipse(center - (0, 2), perturb_sizes(11, 7), 0.75 * skin, 3)
        draw_ellipse(center - (0, brow_height), brow, hair, 1.2)
        draw_ellipse(center - (0, 1), eye + 0.7, 0.3 * skin, 0.7)
        draw_ellipse(center, eye, np.full(3, 0.85 * skin.max()), 0.7)
        draw_ellipse(center, np.full(2, 3.2), iris, 0.7)
    draw_ellipse(np.add(nose, (0, 4)), perturb_sizes(10, 4), 0.55 * skin, 1.5)
    draw_ellipse(nose - (0, 6), perturb_sizes(5, 10), 1.08 * skin, 2)
    mouth, lips = np.mean(mouth_corners, axis=0), perturb_sizes(15, 4.5)
    draw_ellipse(mouth, lips, skin * (0.65, 0.6, 0.82), 1)
    draw_ellipse(mouth, lips * (1, 0.2), 0.3 * skin, 0.7)

    def draw_noise(scale: int) -> np.ndarray:
        coarse = rng.normal(size=(CHIP_SIDE // scale,) * 2).astype(np.float32)
        return cv2.resize(coarse, (CHIP_SIDE, CHIP_SIDE), interpolation=cv2.INTER_CUBIC)

    canvas *= 1 + np.sum([gain * draw_noise(s) for s, gain in SHADING_OCTAVES], 0)[..., None]
    y, x = (
        axis + DISTORTION_PIXELS * draw_noise(DISTORTION_SCALE)
        for axis in np.indices(canvas.shape[:2], np.float32)
    )
    pixels = cv2.remap(canvas, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return Chip(pixels.clip(0, 255).astype(np.uint8), REFERENCE_LANDMARKS)
