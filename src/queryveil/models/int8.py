"""Rounding a matrix to eight bits."""

import numpy as np
from numpy.typing import NDArray

from queryveil.types import Matrix


def to_int8(values: Matrix, peaks: Matrix | None = None) -> tuple[NDArray[np.int8], Matrix]:
    """Codes and steps, whose product is about `values`. A peak becomes 127, and is by default a row's largest."""
    peaks = np.abs(values).max(axis=1, keepdims=True) if peaks is None else peaks
    steps = np.maximum(peaks / np.float32(127), np.float32(1e-30))
    return np.rint(values / steps).astype(np.int8), steps
