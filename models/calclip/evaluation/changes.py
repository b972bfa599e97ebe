"""The images that two versions label differently."""

from dataclasses import dataclass

from calclip.data.datasets import Sample
from calclip.evaluation.result import Result
from calclip.names import class_key


@dataclass(frozen=True)
class Answer:
    label: str
    confidence: float


@dataclass(frozen=True)
class Change:
    path: str
    label: str
    change: str  # fixed, broken or still wrong
    first: Answer
    second: Answer


def changes(results: tuple[Result, Result]) -> list[Change]:
    """The broken ones first, and among them those that the second is surest of."""
    sides = [(result.classes, result.outcomes[result.default]) for result in results]
    correct = [one.correct for _, one in sides]

    def change(row: int, sample: Sample) -> Change:
        first, second = (
            Answer(names[one.predicted[row]], float(one.confidence[row])) for names, one in sides
        )
        kind = "broken" if correct[0][row] else "fixed" if correct[1][row] else "still wrong"
        return Change(str(sample.path), sample.label, kind, first, second)

    every = (change(*numbered) for numbered in enumerate(results[0].samples))
    found = (one for one in every if class_key(one.first.label) != class_key(one.second.label))
    return sorted(found, key=lambda one: (one.change, -one.second.confidence))
