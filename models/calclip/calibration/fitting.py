"""Fit the correction, the prediction set and the unfamiliar cut-off to held-out images."""

import math
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import stdtrit
from torch import Tensor

from calclip.calibration.correction import FAR, Correction, Fitted, skill, spread
from calclip.calibration.held_out import HeldOut

FALSE_ALARMS = 0.025  # the share of ordinary images that may be called unfamiliar
FITTED_LOGITS = 500_000  # five numbers need no more, and the time to fit them stays bounded
FITTED_IMAGES = 256  # at least, however many classes there are
HUMILITY = 2.5  # how far the log gain is lowered for each unit of its variance; by measurement
COOLING = 0.95  # of far images, where zero-shot has no skill to fall back on; by measurement

# Gaussian priors, which decide the fit when images are few or all of them are right. Chosen by measurement.
# Gain and blend are logarithms, relative to the starting mix of l and z.
_PRIORS = np.array(
    [  # mean, deviation, least, most
        (0.1, 0.5, -6, 6),  # gain
        (0.1, 0.3, 0, 1),  # zero_shot_power
        (0.45, 0.2, 0, 1),  # adapted_power
        (0.0, 1.0, -6, 6),  # blend
        (0.05, 0.03, -0.1, 0.5),  # slope
        (0.0, 0.3, -3, 3),  # a gain for the corrupted views alone, which is not served
    ]
)


def with_cut_offs(
    correction: Correction, held: HeldOut, served: Tensor, weights: Tensor, coverage: float
) -> Fitted:
    """`served` [N, K] are the clean views' corrected logits. The set covers with `weights` [N] and without."""
    right = served.softmax(dim=1, dtype=torch.float64).gather(1, held.labels[:, None])[:, 0]
    threshold = min(set_threshold(right, mix, coverage) for mix in (weights, torch.ones_like(weights)))
    return Fitted(correction, threshold, unfamiliar_below(held.familiarity[:, 0]))


def fit_correction(held: HeldOut, weights: Tensor, *, foreseen: bool, extent: float = 0) -> Correction:
    """The most probable correction under log loss, lowered by what so few images leave in doubt.

    An image counts once: half clean, half corrupted. `weights` [N] have a mean of 1. A model that did not learn
    from such views can fail on them so badly that it would turn timid on clean images too, so unless they are
    `foreseen` they get a gain of their own. `extent` is the mean cosine distance between support images.
    """
    familiar = held.familiarity[:, 0]
    neutral = Correction(
        familiarity_mean=float(familiar.mean()), familiarity_deviation=max(float(familiar.std()), 1e-4)
    )
    most = max(FITTED_IMAGES, FITTED_LOGITS // held.adapted[0].numel())
    chosen = torch.randperm(len(familiar), generator=torch.Generator().manual_seed(0))[:most]
    held, weights = held.images(chosen), weights[chosen]

    # float64, as the gradient is taken by differences
    adapted, zero_shot, familiar = held.adapted.double(), held.zero_shot.double(), held.familiarity.double()
    views = adapted.shape[1]
    corrupted = (torch.arange(views) > 0).double()
    shares = torch.where(corrupted > 0, 1 / max(1, views - 1), 1.0)
    row_weights = (weights[:, None] * shares / shares.sum()).flatten()
    labels = held.labels.repeat_interleave(views)
    adapted_range, zero_shot_range = (float(spread(v).log().mean().exp()) for v in (adapted, zero_shot))
    # The prior share of z. Where zero-shot is right already it leads, as it is the steadier under shift.
    named = skill(zero_shot[:, 0], held.labels, weights)
    mix = 0.05 + 0.8 * named**2
    means, deviations, least, greatest = _PRIORS.T

    def unpacked(steps: NDArray[np.float64]) -> tuple[Correction, float]:
        gain, p, q, blend, slope, apart = (means + deviations * steps).clip(least, greatest).tolist()
        gain = (1 - mix) * math.exp(gain) * adapted_range**q / zero_shot_range**p
        return replace(
            neutral, gain=gain, zero_shot_power=p, adapted_power=q, blend=mix * math.exp(blend), slope=slope
        ), 0.0 if foreseen else apart

    def objective(steps: NDArray[np.float64]) -> float:
        correction, apart = unpacked(steps)
        served = correction.apply(adapted, zero_shot, familiar) * (apart * corrupted[:, None]).exp()
        loss = F.cross_entropy(served.flatten(0, 1), labels, reduction="none") @ row_weights
        return float(loss + steps @ steps / 2) / len(weights)

    bounds = np.stack([least - means, greatest - means], axis=1) / deviations[:, None]
    best = minimize(objective, np.zeros(len(means)), method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-6})
    correction = unpacked(best.x)[0]
    # Only near misses say how high the gain may be, and lucky folds have none. Too high costs more than too low.
    served = correction.apply(adapted, zero_shot, familiar).flatten(0, 1)
    chances = served.softmax(dim=1)
    information = ((chances * served**2).sum(dim=1) - (chances * served).sum(dim=1) ** 2) @ row_weights
    variance = 1 / (float(information) + deviations[0] ** -2)
    far = max(
        FAR, extent / 4 / neutral.familiarity_deviation
    )  # where classes are tight, a small step is not far
    return replace(correction.scaled(math.exp(-HUMILITY * variance)), cooling=COOLING * (1 - named), far=far)


def set_threshold(right: Tensor, weights: Tensor, coverage: float) -> float:
    """Split conformal: the ceil((n + 1) coverage)-th largest probability [n] given to the true class."""
    right, order = right.sort(descending=True)
    reached = weights[order].cumsum(dim=0) >= (len(right) + 1) * coverage - 1e-9
    return float(right[reached][0]) if reached.any() else 0.0


def unfamiliar_below(familiar: Tensor) -> float:
    """A low quantile of familiarity [n], or Student's prediction bound where too few images show the tail."""
    count = len(familiar)
    reach = stdtrit(count - 1, FALSE_ALARMS) * math.sqrt(1 + 1 / count)
    return min(float(familiar.quantile(FALSE_ALARMS)), float(familiar.mean() + reach * familiar.std()))
