"""Simulated cameras, which degrade a photo reproducibly."""

import zlib
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np


@dataclass(frozen=True)
class Camera:
    scale: float
    blur_sigma: tuple[float, float]  # horizontal and vertical, in pixels after scaling
    channel_weights: tuple[float, float, float] | None  # blue, green, red; None keeps color
    gamma: float
    gain: float
    noise_std: float  # in gray levels
    jpeg_quality: int

    def capture_jpeg(self, photo: Path) -> bytes:
        pixels = cv2.imread(str(photo)).astype(np.float32)
        pixels = cv2.resize(pixels, None, None, self.scale, self.scale, cv2.INTER_AREA)
        if self.channel_weights:
            pixels = pixels @ np.float32(self.channel_weights)
        pixels = cv2.GaussianBlur(pixels, (0, 0), self.blur_sigma[0], None, self.blur_sigma[1])
        pixels = 255 * self.gain * (pixels / 255) ** self.gamma
        rng = np.random.default_rng(zlib.crc32(photo.name.encode()))
        pixels = (pixels + rng.normal(0, self.noise_std, pixels.shape)).clip(0, 255)
        options = [cv2.IMWRITE_JPEG_QUALITY, self.jpeg_quality]
        return cv2.imencode(".jpg", pixels.astype(np.uint8), options)[1].tobytes()


CAMERAS = {
    "night": Camera(0.4, (1.0, 1.0), (0.11, 0.59, 0.30), 1.0, 0.6, 6, 60),
    # Red-sensitive, with motion blur and strong compression.
    "infrared": Camera(0.5, (1.9, 0.6), (0.0, 0.1, 0.9), 0.7, 0.9, 5, 20),
}
