"""Which labels are slips. A slip names any class, where a real mistake names a near miss."""

from dataclasses import dataclass

import torch
from torch import Tensor

from calclip.calibration.held_out import HeldOut

LOG_GAINS = torch.linspace(-1.5, 2, 36)
GAIN_MEAN, GAIN_DEVIATION = 0.3, 0.5  # the prior on the log gain of auto's logits
SHARES = torch.tensor([0, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.125, 0.15, 0.2, 0.25, 0.3]).double()
EVIDENCE = 2.5  # nats over there being no slip; measured: right labels seldom give as much


@dataclass(frozen=True, eq=False)
class Doubts:
    scores: Tensor  # [N], the chance that each label is wrong
    suggested: Tensor  # [N], the likeliest other class
    share: float  # of wrong labels; 0 unless the images show that there are some


def log_chances(held: HeldOut, logits: Tensor) -> Tensor:
    """Logits [N, V, K] -> the log probability [G, N] of each label under each gain, as a mean over the views."""
    labels = held.labels[:, None, None].expand(-1, logits.shape[1], 1)
    rows = [(gain * logits).log_softmax(dim=2).gather(2, labels).mean(dim=(1, 2)) for gain in LOG_GAINS.exp()]
    return torch.stack(rows).double()


def gain_prior() -> Tensor:
    return -(((LOG_GAINS - GAIN_MEAN) / GAIN_DEVIATION) ** 2) / 2


def doubts(held: HeldOut) -> Doubts:
    """The most probable gain and share, if that share of the labels were swapped for another class at random."""
    logits = held.adapted.mean(dim=1, keepdim=True)
    right = log_chances(held, logits).exp().clamp(min=1e-300)
    slip = SHARES[:, None, None] * (1 - right) / (logits.shape[2] - 1)  # [S, G, N]
    likelihood = (1 - SHARES[:, None, None]) * right + slip
    fit = likelihood.log().sum(dim=2) + gain_prior()
    share, gain = divmod(int(fit[1:].argmax()) + len(LOG_GAINS), len(LOG_GAINS))
    shown = fit[share, gain] - fit[0].max() > EVIDENCE
    suggested = logits[:, 0].scatter(1, held.labels[:, None], -torch.inf).argmax(dim=1)
    return Doubts((slip / likelihood)[share, gain], suggested, float(SHARES[share]) if shown else 0.0)
