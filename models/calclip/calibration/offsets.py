"""An offset for each class. A shift pulls images toward some classes, which no gain can undo."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from scipy.optimize import minimize
from torch import Tensor

from calclip.calibration.correction import Correction
from calclip.calibration.held_out import HeldOut

SHOWN_IMAGES, SHOWN_SHARE = 5, 0.25


def shown_classes(labels: Tensor, classes: int) -> Tensor:
    """A mask [K] of the classes that labels [N] can speak for: with five images, or a quarter of an even share.

    Real traffic's counts tail off with no gap, and it lacks about as many classes as it shows once (Good-Turing).
    Such a sample speaks for the rare classes too: it says that they are rare.
    """
    counts = labels.bincount(minlength=classes)
    shown = counts >= min(SHOWN_IMAGES, SHOWN_SHARE * len(labels) / classes)
    if shown.all():
        return shown
    gapless = counts[shown].min() <= 3 * (counts[~shown].max() + 1)
    return shown | (gapless & ((counts == 0).sum() <= 2 * (counts == 1).sum()))


def with_offsets(
    correction: Correction, held: HeldOut, folds: Sequence[Tensor], shown: Tensor
) -> tuple[Correction, Tensor]:
    """The correction with offsets, and the out-of-fold logits [N, K] of the clean views.

    So many numbers flatter the images they were fitted on, so cut-offs and statistics need the latter.
    """
    logits = correction.apply(*held.clean).double()
    served = logits.clone()
    for mask in folds:
        gain, offsets = _fit(logits[~mask], held.labels[~mask], shown)
        served[mask] = gain * logits[mask] + offsets
    gain, offsets = _fit(logits, held.labels, shown)
    if correction.offsets:
        offsets += gain * offsets.new_tensor(correction.offsets)
    return replace(correction.scaled(gain), offsets=tuple(offsets.tolist())), served


def _fit(logits: Tensor, labels: Tensor, shown: Tensor) -> tuple[float, Tensor]:
    """The most probable gain and offsets [K], with standard normal priors on log gain and the offsets.

    The sample cannot tell what an offset would take from a class that is not `shown`. So such a class keeps 0,
    and while there is one, no other may rise above 0.
    """
    hot = F.one_hot(labels, logits.shape[1])

    def objective(point: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        scaled = math.exp(point[0]) * logits
        served = scaled + torch.from_numpy(point[1:])
        errors = served.softmax(dim=1) - hot
        gradient = np.append(float((errors * scaled).sum()), errors.sum(dim=0).numpy())
        return float(F.cross_entropy(served, labels, reduction="sum") + point @ point / 2), gradient + point

    highest = 8 if shown.all() else 0
    bounds = [(-8, 8), *((-8, highest) if free else (0, 0) for free in shown.tolist())]
    best = minimize(objective, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds).x
    return math.exp(best[0]), torch.from_numpy(best[1:])
