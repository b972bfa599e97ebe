"""Score two versions on the same images."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from calclip.adapters.adapter import Adapter
from calclip.adapters.folder import PathLike
from calclip.calibration.paired import Difference, Paired, ece_difference, share_difference
from calclip.data.datasets import Dataset, Sample, read_dataset
from calclip.errors import InvalidData, InvalidInput, listed
from calclip.evaluation.outcomes import Outcomes
from calclip.evaluation.pairing import answers, known_to, paired, unseen
from calclip.inference.model import Model
from calclip.names import class_key

VERDICTS = {
    "better": "{second} is better than {first}",
    "worse": "{second} is worse than {first}",
    "mixed": "Accuracy and log loss disagree on whether {second} is better than {first}",
    "alike": "{first} and {second} do equally well",
    "too few images to tell": "There are too few images to tell {first} from {second}",
}


@dataclass(frozen=True)
class Answer:
    label: str
    confidence: float


@dataclass(frozen=True)
class Change:
    """An image that the two label differently."""

    path: str
    label: str
    change: str  # fixed, broken or still wrong
    first: Answer
    second: Answer


@dataclass(frozen=True, eq=False)
class Comparison:
    adapters: tuple[Adapter, Adapter]
    data: Dataset  # what was scored
    outcomes: tuple[Outcomes, Outcomes]
    seen: int  # images left out, as one of the two was trained or calibrated on them
    unshared: tuple[str, ...]  # classes left out, as one of the two lacks them

    @property
    def names(self) -> list[str]:
        return [f"{adapter.name}@{adapter.version}" for adapter in self.adapters]

    @cached_property
    def paired(self) -> Paired:
        return paired(*self.outcomes)

    @property
    def verdict(self) -> str:
        first, second = self.names
        return f"{VERDICTS[self.paired.verdict].format(first=first, second=second)}: {self.paired}."

    @cached_property
    def ece(self) -> Difference:
        return ece_difference(*((one.confidence, one.correct) for one in self.outcomes))

    @cached_property
    def recall(self) -> dict[str, Difference]:
        """By class, the greatest fall first."""
        (first, second), classes = self.outcomes, self.adapters[0].card.classes
        members = {classes[label]: first.labels == label for label in np.unique(first.labels)}
        found = {name: share_difference(first.correct[m], second.correct[m]) for name, m in members.items()}
        return dict(sorted(found.items(), key=lambda item: item[1].difference))

    @cached_property
    def changed(self) -> list[Change]:
        """The broken ones first, and among them those that the second is surest of."""
        correct = [one.correct for one in self.outcomes]

        def change(row: int, sample: Sample) -> Change:
            first, second = (
                Answer(adapter.card.classes[one.predicted[row]], float(one.confidence[row]))
                for adapter, one in zip(self.adapters, self.outcomes, strict=True)
            )
            kind = "broken" if correct[0][row] else "fixed" if correct[1][row] else "still wrong"
            return Change(str(sample.path), sample.label, kind, first, second)

        every = (change(*numbered) for numbered in enumerate(self.data.samples))
        found = (one for one in every if class_key(one.first.label) != class_key(one.second.label))
        return sorted(found, key=lambda one: (one.change, -one.second.confidence))

    def rows(self) -> list[tuple[str, str, str, str, str]]:
        """The table of the terminal and the report: a measure, both values, their difference and its interval."""
        shares = {"ECE %": self.ece} | {f"recall % of {name}": one for name, one in self.recall.items()}
        return [
            _row("accuracy %", self.paired.accuracy, 100, 1),
            _row("log loss", self.paired.log_loss, 1, 3),
            *(_row(name, one, 100, 1) for name, one in shares.items()),
        ]

    def notes(self) -> list[str]:
        kinds = [one.change for one in self.changed]
        counts = ", ".join(f"{kinds.count(kind):,} {kind}" for kind in ("broken", "fixed", "still wrong"))
        notes = [f"{len(kinds):,} images changed their label: {counts}."]
        if self.seen:
            notes.append(f"Left out {self.seen:,} images that one of the two was trained or calibrated on.")
        if self.unshared:
            notes.append(f"Left out the images of {listed(self.unshared)}, which one of the two lacks.")
        return notes

    def to_dict(self) -> dict[str, Any]:
        """What `calclip compare --json` prints."""
        first, second = ({"model": one.name, "version": one.version} for one in self.adapters)
        return {
            "verdict": self.paired.verdict,
            "summary": self.verdict,
            "first": first,
            "second": second,
            "data": self.data.name,
            **asdict(self.paired),
            "ece": asdict(self.ece),
            "recall": {name: asdict(one) for name, one in self.recall.items()},
            "changed": [asdict(one) for one in self.changed],
            "left_out": {"seen_images": self.seen, "unshared_classes": self.unshared},
        }

    def to_html(self) -> str:
        """What `calclip compare --report` writes."""
        from calclip.evaluation.report import comparison_page  # matplotlib takes a second to import

        return comparison_page(self.verdict, self.names, self.rows(), self.notes(), self.to_dict()["changed"])


def compare_models(first: Model, second: Model, path: PathLike) -> Comparison:
    """Each chooses among all its own classes, as it would when served."""
    if not (first.adapter and second.adapter):
        raise InvalidInput("compare takes two adapters. `evaluate` sets an adapter beside zero-shot.")
    whole, sides = read_dataset(path), ((first.backbone, first.adapter), (second.backbone, second.adapter))
    whole.labels(first.adapter.card.classes + second.adapter.card.classes)  # refuses a class that both lack
    data = known_to(second.adapter, known_to(first.adapter, whole))
    samples = distinct = tuple({sample.digest: sample for sample in data.samples}.values())
    for side in sides:
        samples = unseen(*side, samples)
    if len(samples) < 2:
        raise InvalidData(
            f"{whole.name} has too few images to tell: {len(samples)} that neither version was trained or "
            "calibrated on, of the classes that both have. Give fresh ones."
        )
    data = replace(data, samples=samples)
    outcomes = answers(*sides[0], data), answers(*sides[1], data)
    unshared = tuple(name for name in whole.classes if name not in data.classes)
    return Comparison((first.adapter, second.adapter), data, outcomes, len(distinct) - len(samples), unshared)


def _row(name: str, one: Difference, scale: int, digits: int) -> tuple[str, str, str, str, str]:
    first, second = (f"{scale * value:.{digits}f}" for value in (one.first, one.second))
    step, low, high = (f"{scale * value:+z.{digits}f}" for value in (one.difference, *one.interval))
    return name, first, second, step, f"{low} to {high}"
