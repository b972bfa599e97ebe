"""`sals-fitted`: SaLS with five fitted numbers, and the cut-offs that go with them."""

from dataclasses import dataclass, replace

from torch import Tensor

from calclip.calibration.sals import FLAT, logit_range

FAMILIARITY_LIMITS = (-6.0, 1.0)  # in standard deviations; the slope is not extrapolated past them
FAR = 3.2  # standard deviations under the usual familiarity, where cooling begins; by measurement
COOLED = 1.4  # times as far, where it is whole


@dataclass(frozen=True)
class Correction:
    """served = exp(slope u) (gain l R(z)^p / R(l)^q + blend z), u being the standardised familiarity.

    Far from the support set it is also cooled. The defaults are the paper's SaLS.
    """

    gain: float = 1.0
    zero_shot_power: float = 1.0  # p
    adapted_power: float = 1.0  # q
    blend: float = 0.0
    slope: float = 0.0
    familiarity_mean: float = 0.0
    familiarity_deviation: float = 1.0
    cooling: float = 0.0  # the log of what divides the logits of a far image
    far: float = FAR
    offsets: tuple[float, ...] = ()  # added last, one for each class; only `calibrate` fits them

    def apply(self, adapted: Tensor, zero_shot: Tensor, familiarity: Tensor | None) -> Tensor:
        """Logits [..., K] and familiarity [...] -> served logits. Familiarity is None with the prior."""
        scale = spread(zero_shot) ** self.zero_shot_power / spread(adapted) ** self.adapted_power
        served: Tensor = self.gain * scale * _below_top(adapted) + self.blend * _below_top(zero_shot)
        if familiarity is None:
            return served
        deviations = (familiarity[..., None] - self.familiarity_mean) / self.familiarity_deviation
        far = ((-deviations / self.far - 1) / (COOLED - 1)).clamp(0, 1)
        served = served * (self.slope * deviations.clamp(*FAMILIARITY_LIMITS) - self.cooling * far).exp()
        return served + served.new_tensor(self.offsets) if self.offsets else served

    def scaled(self, factor: float) -> "Correction":
        return replace(self, gain=factor * self.gain, blend=factor * self.blend)


# Half-way to SaLS: the served range is the geometric mean of R(l) and R(z), so at two classes a narrow
# adapted margin stays narrow.
PRIOR = Correction(zero_shot_power=0.5, adapted_power=0.5)


@dataclass(frozen=True)
class Fitted:
    """What held-out images settled."""

    correction: Correction
    set_threshold: float  # a class with at least this probability is in the prediction set
    unfamiliar_below: float  # familiarity


def skill(logits: Tensor, labels: Tensor, weights: Tensor) -> float:
    """The mean probability that logits [N, K] give the true class, from 0 at chance to 1."""
    classes = logits.shape[1]
    right = logits.softmax(dim=1).gather(1, labels[:, None])[:, 0]
    return max(0.0, (float((right * weights).sum() / weights.sum()) * classes - 1) / (classes - 1))


def spread(logits: Tensor) -> Tensor:
    """R(v), kept above zero."""
    return logit_range(logits).clamp(min=FLAT)


def _below_top(logits: Tensor) -> Tensor:
    return logits - logits.amax(dim=-1, keepdim=True)
