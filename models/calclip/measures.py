"""How well confidence matches accuracy."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

BINS = 15


def confidence_bin(confidence: ArrayLike, bins: int = BINS) -> NDArray[np.int64]:
    """1 to `bins`: bin m is ((m - 1) / bins, m / bins]."""
    edges = np.arange(1, bins) / bins
    return np.asarray(np.searchsorted(edges, confidence, side="left") + 1)


def ece(confidence: ArrayLike, correct: ArrayLike, bins: int = BINS) -> float:
    """Expected calibration error, from 0 to 1."""
    gaps = np.asarray(correct, dtype=np.float64) - np.asarray(confidence, dtype=np.float64)
    return float(np.abs(np.bincount(confidence_bin(confidence, bins), gaps)).sum() / len(gaps))
