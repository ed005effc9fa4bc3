"""Multi-lobe differential filters (Eq. 4), reduced to their signs.

Every lobe is the same 5 × 5 Gaussian, so an image is smoothed once and each filter is a sum of
shifted reads. Images are flattened with STRIDE values per row, so each step is one long loop that
the compiler vectorizes.
"""

import numpy as np

from faceroll_core.arrays import FloatArray, ImageArray
from faceroll_core.jit import compile_kernel

GOM_SIDE = 64
BORDER = 8  # the outer lobe is centered 6 pixels away, and its radius is 2
STRIDE = GOM_SIDE + 2 * BORDER
SPAN = (GOM_SIDE - 1) * STRIDE + GOM_SIDE  # from the first pixel inside the border to the last

# (down, right) from one lobe to the next, 4 pixels apart, at 0°, 45°, 90° and 135°.
LOBE_STEPS = ((0, 4), (3, 3), (4, 0), (3, -3))
FILTER_COUNT = 2 * len(LOBE_STEPS)  # at each angle a di-lobe (+ −) and a four-lobe (+ − − +)
LOBE_SIGMA = 1.0
INNER_TAP = np.float32(np.exp(-0.5 / LOBE_SIGMA**2))
OUTER_TAP = np.float32(np.exp(-2 / LOBE_SIGMA**2))


@compile_kernel(fastmath=True)
def _blur_axis(source: FloatArray, step: int, target: FloatArray) -> None:
    a, b, c = source, source[step:], source[2 * step :]
    d, e = source[3 * step :], source[4 * step :]
    for i in range(len(e)):
        target[i] = c[i] + INNER_TAP * (b[i] + d[i]) + OUTER_TAP * (a[i] + e[i])


@compile_kernel(fastmath=True)
def encode_signs(
    image: FloatArray, orientation: int, codes: ImageArray, scratch: FloatArray
) -> None:
    """Set the bit of `orientation` in (FILTER_COUNT, SPAN) `codes` where a filter is positive.

    `image` is (STRIDE²,) and `scratch` is (2, STRIDE²). Histograms discard the two lowest bits, so
    each angle assigns those to a different pair of orientations: the waves that run across its
    lobes, and therefore differ least between them.
    """
    _blur_axis(image, STRIDE, scratch[0])
    _blur_axis(scratch[0, : -4 * STRIDE], 1, scratch[1])
    smoothed = scratch[1]  # shifted 2 pixels up and 2 left
    for angle, (down, right) in enumerate(LOBE_STEPS):
        step = down * STRIDE + right
        start = (BORDER - 2 - int(1.5 * down)) * STRIDE + BORDER - 2 - int(1.5 * right)
        a, b = smoothed[start:], smoothed[start + step :]
        c, d = smoothed[start + 2 * step :], smoothed[start + 3 * step :]
        bit, zero = np.uint8(1 << (orientation + 4 - 2 * angle) % 8), np.uint8(0)
        di_lobe, four_lobe = codes[2 * angle], codes[2 * angle + 1]
        for i in range(SPAN):
            di_lobe[i] |= bit if b[i] > c[i] else zero
        for i in range(SPAN):
            four_lobe[i] |= bit if a[i] + d[i] > b[i] + c[i] else zero
