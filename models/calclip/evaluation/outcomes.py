"""What one calibration made of each labelled image, and the figures that sum it up."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from calclip.calibration import measures
from calclip.calibration.measures import BINS, Bin, Floats, Indices


@dataclass(frozen=True)
class Summary:
    """docs/evaluation.md defines each figure."""

    accuracy: float
    confidence: float
    ece: float
    ece_interval: tuple[float, float]
    ece_noise_floor: float
    adaptive_ece: float
    log_loss: float
    brier: float
    logit_range: float
    logit_norm: float
    reliability: tuple[Bin, ...]


# The rows of the terminal's table and the report's.
MEASURES: dict[str, Callable[[Summary], str]] = {
    "accuracy %": lambda s: f"{100 * s.accuracy:.1f}",
    "mean confidence %": lambda s: f"{100 * s.confidence:.1f}",
    f"ECE % ({BINS} bins)": lambda s: f"{100 * s.ece:.1f}",
    "  95% interval": lambda s: "-".join(f"{100 * end:.1f}" for end in s.ece_interval),
    "  noise floor": lambda s: f"{100 * s.ece_noise_floor:.1f}",
    "adaptive ECE %": lambda s: f"{100 * s.adaptive_ece:.1f}",
    "log loss": lambda s: f"{s.log_loss:.3f}",
    "Brier score": lambda s: f"{s.brier:.3f}",
    "mean logit range": lambda s: f"{s.logit_range:.1f}",
    "mean logit norm": lambda s: f"{s.logit_norm:.1f}",
}


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Each is [N]. The logits are not kept: ImageNet's would take 200 MB a calibration."""

    labels: Indices
    predicted: Indices
    confidence: Floats
    log_loss: Floats
    brier: Floats
    logit_range: Floats
    logit_norm: Floats

    @classmethod
    def of(cls, logits: Tensor, labels: Tensor) -> "Outcomes":
        truth, values = labels.numpy(), logits.double().numpy()
        log_probabilities = logits.double().log_softmax(dim=1).numpy()
        probabilities = np.exp(log_probabilities)
        return cls(
            labels=truth,
            predicted=values.argmax(axis=1),
            confidence=probabilities.max(axis=1),
            log_loss=measures.log_losses(log_probabilities, truth),
            brier=measures.brier_scores(probabilities, truth),
            logit_range=np.ptp(values, axis=1),
            logit_norm=np.linalg.norm(values, axis=1),
        )

    @classmethod
    def joined(cls, parts: Sequence["Outcomes"]) -> "Outcomes":
        return cls(*(np.concatenate(field) for field in zip(*map(astuple, parts), strict=True)))

    @property
    def correct(self) -> NDArray[np.bool_]:
        return np.asarray(self.predicted == self.labels)

    @cached_property
    def class_accuracy(self) -> dict[int, float]:
        """Of the classes that have an image."""
        sizes, right = np.bincount(self.labels), np.bincount(self.labels, self.correct)
        return {label: float(right[label] / sizes[label]) for label in np.flatnonzero(sizes).tolist()}

    @cached_property
    def summary(self) -> Summary:
        confidence, correct = self.confidence, self.correct
        return Summary(
            accuracy=float(correct.mean()),
            confidence=float(confidence.mean()),
            ece=measures.ece(confidence, correct),
            ece_interval=measures.ece_interval(confidence, correct),
            ece_noise_floor=measures.noise_floor(confidence),
            adaptive_ece=measures.adaptive_ece(confidence, correct),
            log_loss=float(self.log_loss.mean()),
            brier=float(self.brier.mean()),
            logit_range=float(self.logit_range.mean()),
            logit_norm=float(self.logit_norm.mean()),
            reliability=measures.reliability(confidence, correct),
        )
