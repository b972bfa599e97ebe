"""How an adapter behaved on held-out images: what monitoring compares its traffic with."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Reference:
    """Shares and errors are from 0 to 1."""

    images: int
    accuracy: float
    ece: float
    zero_shot_accuracy: float
    zero_shot_ece: float
    confidence: float  # mean
    range_ratio: float  # mean R(l) / mean R(z)
    disagreement: float  # with zero-shot's label
    unfamiliar: float
    familiarity: float  # mean
    confidence_shares: tuple[float, ...]  # by measures.confidence_bin
    class_shares: tuple[float, ...]  # of the predicted labels
