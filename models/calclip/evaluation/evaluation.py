"""Measure a model on labelled images: zero-shot and each calibration, from one scoring of each image."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from calclip.adapters.folder import PathLike
from calclip.calibration.measures import BINS
from calclip.calibration.sals import sals
from calclip.choices import ZERO_SHOT, Tuning, TuningLoss
from calclip.data.datasets import Dataset, read_dataset
from calclip.errors import InferenceFailed, InvalidData, listed
from calclip.evaluation.outcomes import Outcomes
from calclip.evaluation.result import Result
from calclip.inference.cases import classifier_for
from calclip.inference.classifier import Classifier, Logits
from calclip.inference.model import Model
from calclip.inference.prediction import Query
from calclip.names import DEFAULT_TEMPLATES
from calclip.progress import track
from calclip.support.embedded import Embedded
from calclip.support.support_set import Support

VIEWS_IN_MEMORY = 32_768
CHEAP_BATCH = 1024


@dataclass(frozen=True, eq=False)
class Evaluation:
    model: Model
    query: Query
    results: tuple[Result, ...]

    def setting(self) -> dict[str, Any]:
        """What was measured."""
        backbone, adapter = self.model.backbone, self.model.adapter
        recipe = adapter.card.recipe if adapter else None
        return {
            "model": adapter.name if adapter else ZERO_SHOT,
            "version": adapter.version if adapter else None,
            "method": recipe.method if recipe else ZERO_SHOT,
            "loss": recipe.loss if recipe else None,
            "backbone": backbone.alias,
            "precision": backbone.precision,
            "templates": recipe.templates if recipe else self.query.templates or DEFAULT_TEMPLATES,
            "tuning": self.query.tuning,
            "tuning_loss": self.query.tuning_loss,
            "bins": BINS,
        }

    def to_dict(self) -> dict[str, Any]:
        """What `calclip evaluate --json` prints."""
        return self.setting() | {"results": [result.to_dict() for result in self.results]}

    def to_html(self) -> str:
        """What `calclip evaluate --report` writes."""
        from calclip.evaluation.report import page  # matplotlib takes a second to import

        return page(self.setting(), self.results)


def evaluate(
    model: Model,
    data: PathLike | Iterable[PathLike],
    *,
    templates: Sequence[str] | None = None,
    tuning: Tuning | None = None,
    tuning_loss: TuningLoss | None = None,
    own_classes: bool = False,
) -> Evaluation:
    """Score one or more folders of class folders, or CSV files.

    An adapter chooses among all its classes or, with `own_classes`, among each folder's. Zero-shot has only
    the folder's.
    """
    query = Query.of(templates=templates, tuning=tuning, tuning_loss=tuning_loss)
    datasets = [read_dataset(path) for path in ([data] if isinstance(data, str | os.PathLike) else data)]
    if not datasets:
        raise InvalidData("There is nothing to evaluate. Give a folder of class folders or a CSV file.")
    classifiers: dict[Query, Classifier] = {}
    jobs = []
    for dataset in datasets:  # every refusal comes before any encoding
        asked = query if model.adapter and not own_classes else replace(query, classes=dataset.classes)
        if asked.classes and len(asked.classes) < 2:
            raise InvalidData(
                f"{dataset.name} holds only the class {listed(dataset.classes)}, which leaves nothing to "
                "choose. Add another, or score it over all of an adapter's classes."
            )
        if asked not in classifiers:
            classifiers[asked] = classifier_for(model.backbone, model.adapter, asked)
        dataset.labels(classifiers[asked].classes)
        jobs.append((classifiers[asked], dataset))
    return Evaluation(model, query, tuple(measure(*job) for job in jobs))


def batches(classifier: Classifier, data: Dataset) -> Iterator[tuple[Embedded, Tensor]]:
    """The images as a request would present them, from the disk cache, with their labels."""
    backbone, views = classifier.backbone, len(classifier.views)
    samples = data.samples
    if views > 1:
        # A digest's first 16 digits seed the crops, and a request's are 0. The rest keeps the cache's key.
        samples = tuple(replace(sample, digest=16 * "0" + sample.digest) for sample in samples)
    size = max(1, backbone.batch_size // views) if classifier.costly else CHEAP_BATCH
    step = VIEWS_IN_MEMORY // views
    for start in range(0, len(samples), step):
        part = replace(data, samples=samples[start : start + step])
        support = Support.encode(backbone, part, classifier.classes, classifier.views, classifier.companion)
        for rows in track(torch.arange(len(support) * views).split(size * views), "Scoring"):
            yield support.batch(rows), support.row_labels[rows[::views]]


def measure(classifier: Classifier, data: Dataset) -> Result:
    """`classifier` has its default calibration; the others follow from the same logits."""
    parts = defaultdict(list)
    for batch, labels in batches(classifier, data):
        for name, logits in _calibrations(classifier, classifier.logits(batch)).items():
            if not logits.isfinite().all():
                raise InferenceFailed(f"An image of {data.name} got no finite score. Try --precision fp32.")
            parts[name].append(Outcomes.of(logits, labels))
    outcomes = {name: Outcomes.joined(pieces) for name, pieces in parts.items()}
    return Result(data.name, classifier.classes, data.samples, outcomes)


def _calibrations(classifier: Classifier, logits: Logits) -> dict[str, Tensor]:
    """The logits behind each calibration that the service offers for this model."""
    found = {ZERO_SHOT: logits.zero_shot}
    if classifier.calibration == ZERO_SHOT:
        return found
    adapter, tuned = classifier.adapter, len(classifier.views) > 1
    if tuned or not adapter or adapter.card.recipe.loss != "zs-norm":  # such a model is served through SaLS
        found["none"] = logits.adapted
    # Softmax ignores an offset and the norm does not. The paper's S has its peak at zero-shot's.
    peak = logits.zero_shot.double().amax(dim=1, keepdim=True)
    calibrated = {"sals": sals(logits.adapted, logits.zero_shot), classifier.calibration: logits.served}
    return found | {name: peak + (v - v.amax(dim=1, keepdim=True)) for name, v in calibrated.items()}
