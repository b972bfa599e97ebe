"""Train an adapter, or calibrate one again, from labelled images."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from calclip.adapter import Adapter, Card
from calclip.backbone import Backbone
from calclip.correction import PRIOR, Calibration
from calclip.datasets import Dataset
from calclip.familiarity import familiarity
from calclip.folds import folds
from calclip.measures import BINS, confidence_bin, ece
from calclip.methods import method_named
from calclip.recipe import Recipe
from calclip.reference import Reference
from calclip.sals import logit_range
from calclip.task import Support, Task, unit
from calclip.views import CLEAN, View


@dataclass(frozen=True)
class HeldOut:
    adapted: Tensor
    zero_shot: Tensor
    familiarity: Tensor
    labels: Tensor


def training_views(recipe: Recipe) -> tuple[View, ...]:
    crops = (View("crop", index, recipe.seed, recipe.crop_area) for index in range(recipe.crops))
    return (CLEAN, View("corrupted", 0, recipe.seed), *crops)


def train_adapter(backbone: Backbone, data: Dataset, recipe: Recipe) -> Adapter:
    method = method_named(recipe.method)
    task = Task.of(backbone, data.classes, recipe.templates)
    method.check(task, recipe)
    data = data.few_shot(recipe.shots, recipe.seed) if recipe.shots else data
    support = Support.encode(backbone, data, task.classes, training_views(recipe))
    parts = []
    for held in folds(support, recipe.seed)[: 1 if method.costly_training else None]:
        rest, test = support.images(~held), support.images(held).only(["clean"])
        adapted = test.score(method.scorer(method.fit(task, rest, recipe), task))[:, 0]
        features = test.row_features
        parts.append(
            (adapted, task.zero_shot(features), familiarity(features, unit(rest.features[:, 0])), test.labels)
        )
    calibration, reference = (
        _settle(HeldOut(*map(torch.cat, zip(*parts, strict=True))), recipe) if parts else (None, None)
    )
    card = Card(
        backbone=backbone.name,
        backbone_digest=backbone.digest,
        classes=task.classes,
        recipe=recipe,
        calibration=calibration,
        reference=reference,
    )
    return Adapter(card, method.fit(task, support, recipe), task.prototypes, unit(support.features[:, 0]))


def calibrate_adapter(backbone: Backbone, adapter: Adapter, data: Dataset) -> Adapter:
    task, recipe = adapter.task(backbone), adapter.card.recipe
    test = Support.encode(backbone, data, task.classes)
    adapted = test.score(method_named(recipe.method).scorer(adapter.weights, task))[:, 0]
    features = test.row_features
    held = HeldOut(adapted, task.zero_shot(features), familiarity(features, adapter.known), test.labels)
    calibration, reference = _settle(held, recipe)
    return replace(
        adapter, card=adapter.card.model_copy(update={"calibration": calibration, "reference": reference})
    )


def _settle(held: HeldOut, recipe: Recipe) -> tuple[Calibration, Reference]:
    served = PRIOR.apply(held.adapted, held.zero_shot, held.familiarity).softmax(dim=1)
    count = len(held.labels)
    right = served.gather(1, held.labels[:, None])[:, 0].sort(descending=True).values
    rank = math.ceil((count + 1) * recipe.coverage)
    cut = float(held.familiarity.quantile(0.02))
    confidence, predicted = served.max(dim=1)
    plain_confidence, plain = held.zero_shot.softmax(dim=1).max(dim=1)
    return Calibration(
        PRIOR, recipe.coverage, float(right[rank - 1]) if rank <= count else 0.0, cut
    ), Reference(
        images=count,
        accuracy=float((predicted == held.labels).float().mean()),
        ece=ece(confidence.numpy(), (predicted == held.labels).numpy()),
        zero_shot_accuracy=float((plain == held.labels).float().mean()),
        zero_shot_ece=ece(plain_confidence.numpy(), (plain == held.labels).numpy()),
        confidence=float(confidence.mean()),
        range_ratio=float(logit_range(held.adapted).mean() / logit_range(held.zero_shot).mean()),
        disagreement=float((predicted != plain).float().mean()),
        unfamiliar=float((held.familiarity < cut).float().mean()),
        familiarity=float(held.familiarity.mean()),
        confidence_shares=tuple(
            (np.bincount(confidence_bin(confidence.numpy()) - 1, minlength=BINS) / count).tolist()
        ),
        class_shares=tuple((predicted.bincount(minlength=served.shape[1]) / count).tolist()),
    )
