"""What the service answers for each labelled image, strangers included."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from calclip.calibration.decision import STRANGER, Mask, Rule
from calclip.calibration.measures import Floats, Indices
from calclip.inference.prediction import Prediction


@dataclass(frozen=True, eq=False)
class Served:
    """Each is [N]. A field that the service leaves null is 0 or false here."""

    labels: Indices  # STRANGER for `_none`
    predicted: Indices
    confidence: Floats
    none_of_these: Floats
    decided: Mask  # accepted or rejected
    guarded: Mask  # kept for review, at any cut-off, by a class's least recall
    covered: Mask  # the prediction set holds the true class
    set_size: Indices
    unfamiliar: Mask

    @classmethod
    def of(cls, predictions: Sequence[Prediction], labels: Sequence[int], rule: Rule | None) -> "Served":
        chances = np.stack([one.served for one in predictions])
        none = np.array([one.none_of_these or 0.0 for one in predictions])
        guarded = np.zeros(len(none), dtype=bool)
        if rule and rule.floors:
            guarded = ~np.logical_or(*replace(rule, cut_off=1e-9).decide(chances, none))
        sets, classes = [one.prediction_set or () for one in predictions], predictions[0].classes
        return cls(
            labels=np.array(labels),
            predicted=chances.argmax(axis=1),
            confidence=np.array([one.confidence for one in predictions]),
            none_of_these=none,
            decided=np.array([one.decision in ("accept", "reject") for one in predictions]),
            guarded=guarded,
            covered=np.array([k != STRANGER and classes[k] in s for k, s in zip(labels, sets, strict=True)]),
            set_size=np.array(list(map(len, sets))),
            unfamiliar=np.array([bool(one.unfamiliar) for one in predictions]),
        )

    @classmethod
    def joined(cls, parts: Sequence["Served"]) -> "Served":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    @property
    def stranger(self) -> Mask:
        return np.asarray(self.labels == STRANGER)

    @property
    def correct(self) -> Mask:
        """Whether `label` is right, which is what `confidence` is the chance of. A stranger's never is."""
        return np.asarray(self.predicted == self.labels)

    @property
    def answer(self) -> Indices:
        """What a decision would say: `label`, or STRANGER where that is likelier."""
        return np.where(self.none_of_these > self.confidence, STRANGER, self.predicted)

    @property
    def sureness(self) -> Floats:
        """The stated chance that `answer` is right."""
        return np.maximum(self.confidence, self.none_of_these)

    @property
    def wrong(self) -> Mask:
        return np.asarray(self.answer != self.labels)

    def decided_at(self, cut_off: float) -> Mask:
        return (self.sureness >= cut_off) & ~self.guarded
