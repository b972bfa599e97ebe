"""How well confidence matches accuracy. Shares and errors run from 0 to 1."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

BINS = 15
RESAMPLES = 1000

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]


def confidence_bin(confidence: ArrayLike, bins: int = BINS) -> Indices:
    """1 to `bins`: bin m is ((m - 1) / bins, m / bins]."""
    edges = np.arange(1, bins) / bins
    return np.asarray(np.searchsorted(edges, confidence, side="left") + 1)


def ece(confidence: ArrayLike, correct: ArrayLike, bins: int = BINS) -> float:
    """Expected calibration error: the gap between accuracy and confidence in each bin, weighted by its size."""
    return _binned_error(confidence_bin(confidence, bins), _gaps(confidence, correct))


def adaptive_ece(confidence: ArrayLike, correct: ArrayLike, bins: int = BINS) -> float:
    """ECE over bins that hold equally many images."""
    gaps = _gaps(confidence, correct)[np.argsort(confidence, kind="stable")]
    return float(sum(abs(part.sum()) for part in np.array_split(gaps, bins)) / len(gaps))


def ece_interval(confidence: ArrayLike, correct: ArrayLike, bins: int = BINS) -> tuple[float, float]:
    """A seeded 95% bootstrap interval.

    Resampling adds noise, which only raises ECE, so the percentiles are moved to put their median on the
    estimate. Left alone, they can lie wholly above it.
    """
    index, gaps, rng = confidence_bin(confidence, bins), _gaps(confidence, correct), np.random.default_rng(0)
    draws = (rng.integers(len(gaps), size=len(gaps)) for _ in range(RESAMPLES))
    low, median, high = np.quantile([_binned_error(index[d], gaps[d]) for d in draws], [0.025, 0.5, 0.975])
    shift = _binned_error(index, gaps) - median
    return float(max(0, low + shift)), float(min(1, high + shift))


def noise_floor(confidence: ArrayLike, bins: int = BINS) -> float:
    """The mean ECE of a perfectly calibrated model with these confidences, on this many images."""
    index, chance, rng = confidence_bin(confidence, bins), np.asarray(confidence), np.random.default_rng(0)
    draws = (rng.random(len(chance)) < chance for _ in range(RESAMPLES))
    return float(np.mean([_binned_error(index, correct - chance) for correct in draws]))


@dataclass(frozen=True)
class Bin:
    bin: int
    images: int
    confidence: float  # mean
    accuracy: float


def reliability(confidence: ArrayLike, correct: ArrayLike, bins: int = BINS) -> tuple[Bin, ...]:
    """The bins that hold an image."""
    index = confidence_bin(confidence, bins)
    sizes, said, right = (np.bincount(index, np.asarray(w, float)) for w in (index > 0, confidence, correct))
    return tuple(
        Bin(m, int(sizes[m]), float(said[m] / sizes[m]), float(right[m] / sizes[m]))
        for m in np.flatnonzero(sizes).tolist()
    )


def log_losses(log_probabilities: Floats, labels: Indices) -> Floats:
    """[N, K] -> each image's -log p(label), in nats."""
    return -log_probabilities[np.arange(len(labels)), labels]


def brier_scores(probabilities: Floats, labels: Indices) -> Floats:
    """[N, K] -> each image's squared distance from its one-hot label, from 0 to 2."""
    hot = labels[:, None] == np.arange(probabilities.shape[1])
    return np.asarray(np.square(probabilities - hot).sum(axis=1))


def _gaps(confidence: ArrayLike, correct: ArrayLike) -> Floats:
    return np.asarray(correct, dtype=np.float64) - np.asarray(confidence, dtype=np.float64)


def _binned_error(index: Indices, gaps: Floats) -> float:
    return float(np.abs(np.bincount(index, gaps)).sum() / len(gaps))
