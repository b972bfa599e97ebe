"""`sals-fitted`: SaLS with a few fitted numbers, and the cut-offs that go with them."""

from dataclasses import dataclass

from torch import Tensor

from calclip.sals import sals


@dataclass(frozen=True)
class Correction:
    gain: float = 1.0

    def apply(self, adapted: Tensor, zero_shot: Tensor, familiarity: Tensor | None) -> Tensor:
        """Served logits [B, K]. Familiarity [B] is None with the prior."""
        return self.gain * sals(adapted, zero_shot)


PRIOR = Correction()


@dataclass(frozen=True)
class Calibration:
    """What held-out images settled."""

    correction: Correction
    coverage: float
    set_threshold: float  # a class with at least this probability is in the prediction set
    unfamiliar_below: float  # familiarity
