"""Array type aliases, and array functions that several packages share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]
ImageArray = NDArray[np.uint8]

# Checkpoint contents: named arrays only, so that loading needs no pickle.
ArrayDict = dict[str, NDArray[Any]]


def l2_normalize(vectors: FloatArray) -> FloatArray:
    """Scale each row of (..., D) `vectors` to unit length. Zero rows stay zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)


def hash_ids(ids: IntArray) -> IntArray:
    """Return Fibonacci hashes of (n,) `ids`, whose order is unrelated to enrollment order."""
    return ids.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
