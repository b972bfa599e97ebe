"""Accept, reject or review: the cut-off that decides the most images within an error rate."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit, logit, stdtrit
from torch import Tensor

from calclip.calibration.certificate import Curve, certified_step, labels_needed
from calclip.calibration.measures import Floats, Indices
from calclip.calibration.strangers import Detector, Strangers, none_of_these, shares

Mask = NDArray[np.bool_]

# Strictest first. Nothing that is likelier wrong than right is decided.
CUT_OFFS = expit(np.linspace(9, 0, 91))
STRANGER = -1  # as a label
FEWEST_GUARDED = 2  # images of a class; with fewer, its least recall lets nothing else be decided
MARGIN = 1.5  # on an estimate's strangers, as real ones are harder than played ones; by measurement


@dataclass(frozen=True)
class Rule:
    max_error: float
    cut_off: float  # the least chance of being right that is acted on
    floors: Mapping[int, float]  # by class: an image that is this likely to be of it is not decided otherwise
    certified: bool

    def decide(self, probabilities: Floats, none: Floats) -> tuple[Mask, Mask]:
        """[B, K] and [B] -> which images are accepted, and which are rejected."""
        guarded = probabilities[:, list(self.floors)]
        sure, accept = _sureness(
            probabilities.max(axis=1), probabilities.argmax(axis=1), none, guarded, self.floors
        )
        return (sure >= self.cut_off) & accept, (sure >= self.cut_off) & ~accept


@dataclass(frozen=True, eq=False)
class Precedents:
    """Labelled images with the answers that they got, from which a rule follows for any error rate. Each is [N]."""

    top: Floats  # the first probability
    predicted: Indices
    guarded: Floats  # [N, G], the probabilities of the classes that have a least recall
    evidence: Floats
    labels: Indices
    weights: Floats  # among members, or among strangers
    untouched: Mask  # real traffic that no fit has seen, and so can certify

    @classmethod
    def of(
        cls, served: Tensor, evidence: Tensor, labels: Tensor, guarded: Sequence[int], *, untouched: bool
    ) -> "Precedents":
        chances = served.softmax(dim=1, dtype=torch.float64)
        weights, flags = chances.new_ones(len(labels)), torch.full([len(labels)], untouched)
        columns = *chances.max(dim=1), chances[:, list(guarded)], evidence.double(), labels, weights, flags
        return cls(*(column.numpy() for column in columns))

    @classmethod
    def of_strangers(cls, groups: Sequence[Strangers], detector: Detector, guarded: int) -> "Precedents":
        """Those that the detector was fitted on. They may have been scored over other classes."""
        top = torch.cat([group.top for group in groups]).double()
        evidence = torch.cat([detector.weighed(group.relative) for group in groups]).double()
        labels = torch.full([len(top)], STRANGER)
        weights = sum(group.worth for group in groups) * shares(groups).double()
        columns = top, labels - 1, top.new_zeros(len(top), guarded), evidence, labels, weights, labels > 0
        return cls(*(column.numpy() for column in columns))

    @classmethod
    def join(cls, parts: Sequence["Precedents"]) -> "Precedents":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def tensors(self) -> dict[str, Tensor]:
        return {f"precedents.{name}": torch.from_numpy(column) for name, column in vars(self).items()}

    @classmethod
    def stored(cls, tensors: Mapping[str, Tensor]) -> "Precedents":
        return cls(*(tensors[f"precedents.{field.name}"].numpy() for field in fields(cls)))


class Outlook:
    """What each cut-off would do to the precedents, at one share of strangers."""

    def __init__(self, past: Precedents, share: float, recalls: Mapping[int, float]) -> None:
        none, stranger = none_of_these(past.evidence, share), past.labels == STRANGER
        chances, fitted = past.guarded * (1 - none[:, None]), ~past.untouched & ~stranger
        self._floors = {
            label: _floor(column[fitted], past.labels[fitted] == label, recall)
            for (label, recall), column in zip(recalls.items(), chances.T, strict=True)
        }
        sure, accept = _sureness(past.top, past.predicted, none, past.guarded, self._floors)
        wrong = np.where(accept, past.predicted != past.labels, ~stranger)
        decided = sure >= CUT_OFFS[:, None]

        def expected(rows: Mask) -> Curve:
            """Few images show few errors, so what the model itself expects counts for half."""
            weights = past.weights * rows
            for side, part in ((stranger, MARGIN * share), (~stranger, 1 - share)):
                weights[side] *= part / max(weights[side].sum(), 1e-12)
            weights /= weights.sum()
            return Curve(decided @ weights, decided @ (weights * (wrong + 1 - sure) / 2))

        self._whole, self._planned = expected(np.ones_like(stranger)), expected(~past.untouched)
        self._counted = Curve(
            *((decided & rows).sum(axis=1) for rows in (past.untouched, past.untouched & wrong))
        )
        self._untouched = int(past.untouched.sum())

    def rule(self, max_error: float, certify: bool = True) -> Rule:
        step = certified_step(self._planned, self._counted, self._untouched, max_error) if certify else None
        if step is not None:
            return Rule(max_error, float(CUT_OFFS[step]), self._floors, certified=True)
        within = CUT_OFFS[(self._whole.decided > 0) & (self._whole.error <= max_error)]
        return Rule(max_error, float(within.min(initial=math.inf)), self._floors, certified=False)

    def decided(self, rule: Rule) -> float:
        """The share of traffic that is expected to be decided."""
        return float(self._whole.decided[rule.cut_off <= CUT_OFFS].max(initial=0))

    def labels_needed(self, max_error: float) -> int | None:
        return labels_needed(self._whole, max_error)


def _sureness(
    top: Floats, predicted: Indices, none: Floats, guarded: Floats, floors: Mapping[int, float]
) -> tuple[Floats, Mask]:
    """The chance that the better decision is right, or 0 where a floor forbids it, and whether that is to accept."""
    confidence = top * (1 - none)
    sure, accept = np.maximum(confidence, none), confidence >= none
    for (label, floor), column in zip(floors.items(), guarded.T, strict=True):
        sure[(column * (1 - none) >= floor) & ~(accept & (predicted == label))] = 0
    return sure, accept


def _floor(chances: Floats, members: Mask, recall: float) -> float:
    """The chance [N] of a class, under which lie at most 1 - `recall` of its images.

    It is the lower of what the model expects and what the class's `members` show: their conformal rank or,
    where they are too few for that, Student's prediction bound.
    """
    ordered, own = np.sort(chances), np.sort(chances[members])
    if len(own) < FEWEST_GUARDED or recall == 1:
        return 0.0
    expected = ordered[np.searchsorted(ordered.cumsum(), (1 - recall) * ordered.sum())]
    if rank := int((len(own) + 1) * (1 - recall) + 1e-9):
        return float(min(expected, own[rank - 1]))
    odds = logit(own.clip(1e-12, 1 - 1e-12))
    reach = stdtrit(len(own) - 1, 1 - recall) * math.sqrt(1 + 1 / len(own))
    return float(min(expected, own[0], expit(odds.mean() + reach * odds.std(ddof=1))))
