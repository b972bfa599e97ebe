"""Learn then Test (Angelopoulos et al. 2021): which cut-off is proven to keep within an error rate.

Each cut-off has the hypothesis that more than `max_error` of what it decides is wrong, and an exact binomial test.
They are tried in a fixed order, until one is not refuted. So the chance of passing any bad one is at most RISK.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr

from calclip.calibration.measures import Floats

RISK = 0.1
MOST_LABELS = 1_000_000


@dataclass(frozen=True, eq=False)
class Curve:
    """For each cut-off, strictest first, in images or in shares of them."""

    decided: Floats
    wrong: Floats

    @property
    def error(self) -> Floats:
        return self.wrong / np.maximum(self.decided, 1e-12)


def certified_step(planned: Curve, counted: Curve, images: int, max_error: float) -> int | None:
    """The loosest cut-off that the `counted` images prove. `planned` comes from other images, and sets the start.

    The strictest cut-offs decide too few images to prove anything, so the order starts where proof is likeliest.
    """
    start = int(_strength(planned, images, max_error).argmax())
    refuted = bdtr(counted.wrong, counted.decided, max_error)[start:] <= RISK
    passed = int(refuted.cumprod().sum())
    return start + passed - 1 if passed else None


def labels_needed(expected: Curve, max_error: float) -> int | None:
    """How many images would prove some cut-off, if their errors were as expected. None if no number would."""
    for images in np.geomspace(10, MOST_LABELS, 240):
        if (
            bdtr(np.round(images * expected.wrong), (images * expected.decided).astype(int), max_error)
            <= RISK
        ).any():
            return int(images) + 1
    return None


def _strength(curve: Curve, images: int, max_error: float) -> Floats:
    """In standard deviations, how far the expected errors lie under the most that a proof allows."""
    decided, errors = images * curve.decided, images * curve.wrong
    allowed = max_error * decided - 1.28 * np.sqrt(max_error * (1 - max_error) * decided)
    return np.where(curve.decided > 0, (allowed - errors) / np.sqrt(errors + 0.5), -np.inf)
