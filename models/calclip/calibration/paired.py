"""Two models on the same images. Most images are easy or hard for both, so pairing needs far fewer of them."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from calclip.calibration.measures import RESAMPLES, Floats, ece

Marks = NDArray[np.bool_]
Verdict = Literal["better", "worse", "mixed", "alike", "too few images to tell"]

FEWEST = 10
FEWEST_FOR_LOG_LOSS = 30  # a few sure mistakes make most of it, and a smaller sample seldom holds one
NOTICEABLE = 0.01  # in accuracy or nats: a smaller change is none, however many images show it
ACCURACY_MARGIN, LOG_LOSS_MARGIN = 0.01, 0.1  # a change matters once its whole interval is past these


@dataclass(frozen=True)
class Difference:
    """The interval is for second - first, at 95%."""

    first: float
    second: float
    difference: float
    interval: tuple[float, float]

    @classmethod
    def of(cls, first: float, second: float, low: float, high: float) -> "Difference":
        return cls(float(first), float(second), float(second - first), (float(low), float(high)))

    @property
    def sign(self) -> int:
        """1 or -1 where the images show a rise or a fall."""
        low, high = self.interval
        return (low > 0) - (high < 0) if abs(self.difference) >= NOTICEABLE else 0

    def within(self, margin: float) -> bool:
        return max(map(abs, self.interval)) <= margin


def share_difference(first: Marks, second: Marks) -> Difference:
    """Bonett and Price's interval (2012), which keeps its width when few images, or none, differ."""
    count = len(first) + 2
    gained, lost = ((second & ~first).sum() + 1) / count, ((first & ~second).sum() + 1) / count
    centre = gained - lost
    reach = 1.96 * math.sqrt((gained + lost - centre**2) / count)
    return Difference.of(first.mean(), second.mean(), max(-1, centre - reach), min(1, centre + reach))


def mean_difference(first: Floats, second: Floats) -> Difference:
    """Student's interval, for two or more images."""
    steps = second - first
    reach = stdtrit(len(steps) - 1, 0.975) * steps.std(ddof=1) / math.sqrt(len(steps))
    return Difference.of(first.mean(), second.mean(), steps.mean() - reach, steps.mean() + reach)


def ece_difference(first: tuple[Floats, Marks], second: tuple[Floats, Marks]) -> Difference:
    """Each is (confidence, correct). A seeded bootstrap that draws the same images for both."""
    rng, count = np.random.default_rng(0), len(first[0])
    draws = (rng.integers(count, size=count) for _ in range(RESAMPLES))
    steps = [ece(second[0][d], second[1][d]) - ece(first[0][d], first[1][d]) for d in draws]
    return Difference.of(ece(*first), ece(*second), *np.quantile(steps, [0.025, 0.975]))


@dataclass(frozen=True)
class Paired:
    images: int
    accuracy: Difference
    log_loss: Difference

    @property
    def verdict(self) -> Verdict:
        """Of the second, against the first."""
        signs = {self.accuracy.sign, -self.log_loss.sign * (self.images >= FEWEST_FOR_LOG_LOSS)} - {0}
        if signs and self.images >= FEWEST:
            return "mixed" if len(signs) > 1 else "better" if 1 in signs else "worse"
        alike = self.accuracy.within(ACCURACY_MARGIN) and self.log_loss.within(LOG_LOSS_MARGIN)
        return "alike" if alike else "too few images to tell"

    @property
    def clearly_worse(self) -> bool:
        """A better log loss does not make up for lost accuracy: a model that guesses, and says so, can have one."""
        if self.images >= FEWEST and self.accuracy.interval[1] < -ACCURACY_MARGIN:
            return True
        return self.verdict == "worse" and self.log_loss.interval[0] > LOG_LOSS_MARGIN

    def __str__(self) -> str:
        accuracy, loss = self.accuracy, self.log_loss
        return (
            f"on {self.images:,} images, accuracy goes from {accuracy.first:.1%} to {accuracy.second:.1%} "
            f"and log loss from {loss.first:.3f} to {loss.second:.3f}"
        )
