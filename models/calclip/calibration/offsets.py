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


def with_offsets(correction: Correction, held: HeldOut, folds: Sequence[Tensor]) -> tuple[Correction, Tensor]:
    """The correction with offsets, and the out-of-fold logits [N, K] of the clean views.

    So many numbers flatter the images they were fitted on, so cut-offs and statistics need the latter.
    """
    logits = correction.apply(*held.clean).double()
    served = logits.clone()
    for mask in folds:
        gain, offsets = _fit(logits[~mask], held.labels[~mask])
        served[mask] = gain * logits[mask] + offsets
    gain, offsets = _fit(logits, held.labels)
    scaled = replace(correction, gain=gain * correction.gain, blend=gain * correction.blend)
    return replace(scaled, offsets=tuple(offsets.tolist())), served


def _fit(logits: Tensor, labels: Tensor) -> tuple[float, Tensor]:
    """The most probable gain and offsets [K], with standard normal priors on log gain and the offsets.

    A class without images keeps 0 and the others sum to 0, so a class is not suppressed for being absent.
    """
    hot = F.one_hot(labels, logits.shape[1])
    present = hot.any(dim=0)

    def centred(values: Tensor) -> Tensor:
        return present * (values - values[present].mean())

    def objective(point: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        scaled = math.exp(point[0]) * logits
        served = scaled + centred(torch.from_numpy(point[1:]))
        errors = served.softmax(dim=1) - hot
        gradient = np.append(float((errors * scaled).sum()), centred(errors.sum(dim=0)).numpy())
        return float(F.cross_entropy(served, labels, reduction="sum") + point @ point / 2), gradient + point

    size = 1 + len(present)
    best = minimize(objective, np.zeros(size), jac=True, method="L-BFGS-B", bounds=[(-8, 8)] * size).x
    return math.exp(best[0]), centred(torch.from_numpy(best[1:]))
