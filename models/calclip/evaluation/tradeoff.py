"""The share of images that is decided, against the error among them."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv

from calclip.calibration.decision import STRANGER, Mask, Rule
from calclip.evaluation.served import Served
from calclip.inference.classifier import Classifier
from calclip.inference.prediction import Query
from calclip.inference.triage import Triage

ERROR_RATES = (0.01, 0.02, 0.05, 0.1, 0.2)
CUT_OFFS = (0.99, 0.95, 0.9, 0.8, 0.7, 0.5)
CURVE_POINTS = 50


@dataclass(frozen=True)
class Point:
    """What deciding some of the images comes to. The error is None where there are none."""

    accepted: int
    rejected: int
    wrong: int
    decided: float
    error: float | None
    error_interval: tuple[float, float]

    @classmethod
    def of(cls, served: Served, decided: Mask) -> "Point":
        count, wrong = int(decided.sum()), int(served.wrong[decided].sum())
        rejected = int((served.answer[decided] == STRANGER).sum())
        error = wrong / count if count else None
        return cls(count - rejected, rejected, wrong, float(decided.mean()), error, interval(wrong, count))


def interval(hits: int, trials: int) -> tuple[float, float]:
    """Clopper and Pearson's exact 95% interval for a share."""
    low = betaincinv(hits, trials - hits + 1, 0.025) if hits else 0
    high = betaincinv(hits + 1, trials - hits, 0.975) if hits < trials else 1
    return float(low), float(high)


def rules(classifier: Classifier) -> tuple[Rule, ...]:
    """Those that the service follows at its own `max_error` and at the usual ones. Empty if it does not decide."""
    adapter, triage = classifier.adapter, classifier.triage
    if not (adapter and adapter.card.detector and triage and triage.rule):
        return ()
    rates = sorted({*ERROR_RATES, triage.rule.max_error})
    queries = (Query(strangers=triage.share, max_error=rate) for rate in rates)
    others = (Triage.by_images(adapter, adapter.card.detector, one, classifier.columns) for one in queries)
    return tuple(other.rule for other in others if other.rule)


def curve(served: Served) -> dict[float, Point]:
    """By cut-off, strictest first, in even steps of the decided share."""
    sureness = served.sureness[~served.guarded]
    if not len(sureness):
        return {}
    cut_offs = np.unique(np.quantile(sureness, np.arange(CURVE_POINTS) / CURVE_POINTS, method="lower"))
    return {cut_off: Point.of(served, served.decided_at(cut_off)) for cut_off in cut_offs[::-1].tolist()}
