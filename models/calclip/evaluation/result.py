"""What a model made of one folder of labelled images."""

from dataclasses import asdict, dataclass
from typing import Any

from calclip.data.datasets import Sample
from calclip.evaluation.outcomes import Outcomes


@dataclass(frozen=True, eq=False)
class Result:
    """One folder or CSV file. The last of `outcomes` is what the service answers by default."""

    data: str
    classes: tuple[str, ...]  # the ones that were scored
    samples: tuple[Sample, ...]
    outcomes: dict[str, Outcomes]  # by calibration, zero-shot first

    @property
    def default(self) -> str:
        return list(self.outcomes)[-1]

    def to_dict(self) -> dict[str, Any]:
        calibrations = {
            name: asdict(outcomes.summary)
            | {"class_accuracy": {self.classes[k]: share for k, share in outcomes.class_accuracy.items()}}
            for name, outcomes in self.outcomes.items()
        }
        head = {"data": self.data, "images": len(self.samples), "classes": self.classes}
        return head | {"default": self.default, "calibrations": calibrations}
