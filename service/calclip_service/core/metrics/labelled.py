"""Measured calibration: the sums from which ECE follows, over any time and any number of replicas."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from typing import get_args

from calclip.calibration.measures import BINS
from calclip.choices import CalibrationName
from calclip_service.ids import Claim

Sample = tuple[str, dict[str, str], float]  # name, labels, value

EDGES = [edge / BINS for edge in range(1, BINS)]
FAMILIES = {
    "calclip_feedback": ("counter", "Predictions whose true class was sent to /feedback."),
    "calclip_feedback_correct": ("counter", "Of those, the right ones."),
    "calclip_feedback_confidence": ("counter", "Their summed confidence."),
}


def bin_index(confidence: float) -> int:
    """`measures.confidence_bin` less one, without numpy's cost for each call."""
    return bisect_left(EDGES, confidence)


class Labelled:
    """One model version's labelled predictions, by configuration and bin."""

    def __init__(self) -> None:
        self._sums: defaultdict[tuple[str, bool], list[list[float]]] = defaultdict(
            lambda: [[0.0] * len(FAMILIES) for _ in range(BINS)]
        )

    def start_at_zero(self, default: str) -> None:
        """`default` is the calibration of the model's default configuration."""
        for configuration in ((default, True), *((name, False) for name in get_args(CalibrationName))):
            self._sums[configuration]

    def add(self, claim: Claim, correct: bool) -> None:
        sums = self._sums[claim.calibration, claim.default][bin_index(claim.confidence)]
        sums[0] += 1
        sums[1] += correct
        sums[2] += claim.confidence

    def samples(self) -> Iterator[Sample]:
        for (calibration, default), bins in self._sums.items():
            for number, sums in enumerate(bins, start=1):
                labels = {"calibration": calibration, "default": str(default).lower(), "bin": str(number)}
                for family, value in zip(FAMILIES, sums, strict=True):
                    yield f"{family}_total", labels, value
