"""The served answers class by class, with `_none` as one more class."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from calclip.calibration.decision import Mask
from calclip.choices import NONE
from calclip.data.datasets import Sample
from calclip.evaluation.served import Served


@dataclass(frozen=True)
class ClassFigures:
    """A share of no images is None."""

    images: int
    recall: float | None
    precision: float | None
    review: float | None
    decided_wrongly: float | None


@dataclass(frozen=True)
class Mistake:
    path: str
    label: str
    answer: str
    sureness: float
    decided: bool


def share(values: NDArray[np.generic]) -> float | None:
    return float(np.mean(values.astype(float))) if len(values) else None


def class_figures(served: Served, classes: Sequence[str], decided: Mask) -> dict[str, ClassFigures]:
    """Of each class that has an image or is given one, the lowest recall first."""
    names, answer, right, found = (*classes, NONE), served.answer, ~served.wrong, {}
    for label in np.union1d(served.labels, answer):
        own = served.labels == label
        found[names[label]] = ClassFigures(
            images=int(own.sum()),
            recall=share(right[own]),
            precision=share(right[answer == label]),
            review=share(~decided[own]),
            decided_wrongly=share(decided[own] & ~right[own]),
        )
    return dict(sorted(found.items(), key=lambda item: (not item[1].images, item[1].recall or 0)))


def mistakes(
    served: Served, classes: Sequence[str], samples: Sequence[Sample], decided: Mask
) -> list[Mistake]:
    """The surest first."""
    names, answer, sureness = (*classes, NONE), served.answer, served.sureness
    order = np.argsort(-sureness, kind="stable")
    return [
        Mistake(
            path=str(samples[row].path.absolute()),
            label=names[served.labels[row]],
            answer=names[answer[row]],
            sureness=float(sureness[row]),
            decided=bool(decided[row]),
        )
        for row in order[served.wrong[order]].tolist()
    ]


def confusions(found: Sequence[Mistake]) -> list[list[Mistake]]:
    """Grouped by label and answer, the commonest first."""
    groups = defaultdict(list)
    for mistake in found:
        groups[mistake.label, mistake.answer].append(mistake)
    return sorted(groups.values(), key=len, reverse=True)
