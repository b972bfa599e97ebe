"""The labels that are likeliest to be wrong, judged by models that never saw those images."""

from dataclasses import dataclass
from pathlib import Path

from calclip.adapters.preparation import prepared
from calclip.backbone.backbone import Backbone
from calclip.calibration.wrong_labels import doubts
from calclip.data.datasets import Dataset
from calclip.errors import InvalidData
from calclip.methods.recipe import Recipe


@dataclass(frozen=True)
class Finding:
    path: Path
    label: str
    suggested: str  # the likeliest other class
    score: float  # the chance that the label is wrong


def audit_labels(backbone: Backbone, data: Dataset, recipe: Recipe) -> list[Finding]:
    """Every image that can be held out, likeliest wrong first."""
    run, _ = prepared(backbone, Dataset(data.name, data.classes, data.samples).distinct(), recipe)
    if not run.masks:
        raise InvalidData(
            f"Too few classes of {data.name} have two or more pictures to check one by another."
        )
    found = doubts(run.held)
    digests = (sample.digest for sample in run.support.images(run.rows).samples)
    verdicts = dict(
        zip(digests, zip(found.suggested.tolist(), found.scores.tolist(), strict=True), strict=True)
    )
    findings = (
        Finding(sample.path, sample.label, data.classes[verdict[0]], verdict[1])
        for sample in data.samples
        if (verdict := verdicts.get(sample.digest))
    )
    return sorted(findings, key=lambda finding: -finding.score)
