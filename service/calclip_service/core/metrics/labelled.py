"""What labels show: the sums from which ECE and the decisions' error follow, over any time and replicas."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from typing import get_args

from calclip.calibration.measures import BINS
from calclip.choices import CalibrationName, Decision
from calclip_service.ids import Claim

Sample = tuple[str, dict[str, str], float]  # name, labels, value

DECIDED = ("accept", "reject")
EDGES = [edge / BINS for edge in range(1, BINS)]
BINNED = {
    "calclip_feedback": ("counter", "Predictions whose true class was sent to /feedback."),
    "calclip_feedback_correct": ("counter", "Of those, the right ones."),
    "calclip_feedback_confidence": ("counter", "Their summed confidence."),
}
# Of the default configuration alone, and without bins, so that each is one series.
OUTCOMES = {
    "calclip_feedback_strangers": ("counter", "Labels of the default configuration that were _none."),
    "calclip_feedback_decided": ("counter", "Labels of that configuration for accepted or rejected images."),
    "calclip_feedback_decided_wrong": ("counter", "Of those, the ones whose decision was wrong."),
}
FAMILIES = BINNED | OUTCOMES


def bin_index(confidence: float) -> int:
    """`measures.confidence_bin` less one, without numpy's cost for each call."""
    return bisect_left(EDGES, confidence)


def wrongly_decided(decision: Decision | None, correct: bool, stranger: bool) -> bool | None:
    """None if it was not decided. `correct` is said of the reply's label, which for a stranger it never is."""
    return not (correct if decision == "accept" else stranger) if decision in DECIDED else None


class Labelled:
    """One model version's labelled predictions, by configuration and bin."""

    def __init__(self) -> None:
        self._sums: defaultdict[tuple[str, bool], list[list[float]]] = defaultdict(
            lambda: [[0.0] * len(BINNED) for _ in range(BINS)]
        )
        self._strangers = self._decided = self._wrong = 0

    def start_at_zero(self, default: str) -> None:
        """`default` is the calibration of the model's default configuration."""
        for configuration in ((default, True), *((name, False) for name in get_args(CalibrationName))):
            self._sums[configuration]

    def add(self, claim: Claim, correct: bool, stranger: bool) -> None:
        sums = self._sums[claim.calibration, claim.default][bin_index(claim.confidence)]
        sums[0] += 1
        sums[1] += correct
        sums[2] += claim.confidence
        if claim.default:
            self._strangers += stranger
            if (wrong := wrongly_decided(claim.decision, correct, stranger)) is not None:
                self._decided += 1
                self._wrong += wrong

    def samples(self) -> Iterator[Sample]:
        for (calibration, default), bins in self._sums.items():
            for number, sums in enumerate(bins, start=1):
                labels = {"calibration": calibration, "default": str(default).lower(), "bin": str(number)}
                for family, value in zip(BINNED, sums, strict=True):
                    yield f"{family}_total", labels, value
        for family, value in zip(OUTCOMES, (self._strangers, self._decided, self._wrong), strict=True):
            yield f"{family}_total", {}, value
