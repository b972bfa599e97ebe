"""Train an adapter, or calibrate one again, from labelled images."""

import logging
from dataclasses import replace

import torch
from torch import Tensor

from calclip.adapters.adapter import Adapter, Trial
from calclip.adapters.card import Card, DataSummary, mark
from calclip.backbone.backbone import Backbone
from calclip.calibration.correction import PRIOR
from calclip.calibration.familiarity import known_rows
from calclip.calibration.fitting import fit_correction, with_cut_offs
from calclip.calibration.held_out import HeldOut
from calclip.calibration.offsets import shown_classes, with_offsets
from calclip.calibration.reference import Reference
from calclip.data.datasets import Dataset
from calclip.errors import InvalidData, listed
from calclip.images import corruptions
from calclip.images.views import CLEAN, View
from calclip.methods.recipe import Recipe
from calclip.methods.registry import method_named
from calclip.support.balance import class_weights, in_turns
from calclip.support.embedded import unit
from calclip.support.folds import folds
from calclip.support.support_set import Support
from calclip.support.task import Task

log = logging.getLogger(__name__)

FEWEST_HELD_OUT = 4
HELD_OUT_CLASSES = 0.8  # the least share: a fit to a few well-stocked classes is far too sure of the others
SHOWN_CLASSES = 0.5  # `calibrate` needs this share of the classes that an even sample would show
FEWEST_FRESH = 10  # a 90% set needs nine, and fewer should not replace an earlier fit


def training_views(recipe: Recipe) -> tuple[View, ...]:
    crops = [View("crop", index, recipe.seed, recipe.crop_area) for index in range(recipe.crops)]
    if "corrupted" in method_named(recipe.method).learns_from:
        return (CLEAN, *(View("corrupted", index, recipe.seed) for index in range(corruptions.VIEWS)), *crops)
    return (*_calibration_views(recipe), *crops)


def train_adapter(backbone: Backbone, data: Dataset, recipe: Recipe) -> Adapter:
    method = method_named(recipe.method)
    if len(data.classes) < 2:
        raise InvalidData(
            f"{data.name} has only the class {listed(data.classes)}. Add images of at least one other class."
        )
    task = Task.of(backbone, data.classes, recipe.templates)
    method.check(task, recipe)
    data = _distinct(data.few_shot(recipe.shots, recipe.seed) if recipe.shots else data)
    support = Support.encode(backbone, data, task.classes, training_views(recipe))
    support = support.images(in_turns(support.labels, recipe.seed))  # familiarity reads the first ones
    rows = known_rows(support.labels)
    known = unit(support.features[rows, 0])

    calibration = reference = trial = None
    if masks := _held_out_masks(support, task.classes, recipe):
        scorers = (method.scorer(method.fit(task, support.images(~mask), recipe), task) for mask in masks)
        held = HeldOut.join(
            [
                HeldOut.score(task, scorer, known[~mask[rows]], support.images(mask))
                for mask, scorer in zip(masks, scorers, strict=True)
            ]
        )
        weights = class_weights(held.labels)
        correction = fit_correction(held, weights, foreseen="corrupted" in method.learns_from)
        served = correction.apply(*held.clean)
        calibration = with_cut_offs(correction, held, served, weights, recipe.coverage)
        reference = Reference.of(held, served, calibration)
        trial = Trial(tuple(sample for mask in masks for sample in support.images(mask).samples), served)
    card = Card(
        backbone=backbone.name,
        backbone_digest=backbone.digest,
        backbone_fingerprint=backbone.fingerprint,
        classes=task.classes,
        recipe=recipe,
        calibration=calibration,
        reference=reference,
        data=DataSummary.of(data),
    )
    return Adapter(card, method.fit(task, support, recipe), task.prototypes, known, trial=trial)


def calibrate_adapter(backbone: Backbone, adapter: Adapter, data: Dataset) -> Adapter:
    """The same weights, with the calibration and reference of `data`, whose class mix is taken as it is."""
    task, recipe = adapter.task(backbone), adapter.card.recipe
    data = _distinct(data)
    _check_fresh(data, torch.tensor(data.labels(task.classes)), task.classes, seen=0)
    images = Support.encode(backbone, data, task.classes, _calibration_views(recipe))
    seen = adapter.trained_on(images.features[:, 0])
    _check_fresh(data, images.labels[~seen], task.classes, int(seen.sum()))
    if seen.any():
        log.warning("Left out %d images that the adapter was trained on, or copies of them.", seen.sum())

    scorer = method_named(recipe.method).scorer(adapter.weights, task)
    fresh = images.images(~seen)
    held = HeldOut.score(task, scorer, adapter.known, fresh)
    weights = torch.ones(len(held.labels), dtype=torch.float64)
    marks, earlier = list(map(mark, fresh.samples)), adapter.card.calibration
    if lacking := _lacking(held.labels, task.classes):
        # A new fit could take images from these classes unseen. A gain and `with_offsets` cannot.
        log.warning(
            "There are too few images of %s, so they keep every image that they get now.", listed(lacking)
        )
        correction = earlier.correction if earlier else PRIOR
        marks = list(dict.fromkeys(adapter.card.calibrated_on.split() + marks))
    else:
        correction = fit_correction(held, weights, foreseen=False)
    correction, served = with_offsets(correction, held, folds(fresh, recipe.seed))
    calibration = with_cut_offs(correction, held, served, weights, recipe.coverage)
    update = {
        "backbone_fingerprint": backbone.fingerprint,
        "calibration": calibration,
        "reference": Reference.of(held, served, calibration),
        "data": DataSummary.of(replace(data, samples=fresh.samples)),
        "calibrated_on": " ".join(marks),
    }
    return replace(adapter, card=adapter.card.model_copy(update=update), trial=Trial(fresh.samples, served))


def _held_out_masks(support: Support, classes: tuple[str, ...], recipe: Recipe) -> list[Tensor]:
    """The folds to fit on: none if they would not stand for the task, and few if training is costly."""
    masks = folds(support, recipe.seed)
    labels = [support.labels[mask] for mask in masks]
    held = {label for fold in labels for label in fold.tolist()}
    if lone := [name for label, name in enumerate(classes) if label not in held]:
        log.warning(
            "Add pictures of %s: a class with only one cannot be held out and measured.", listed(lone)
        )
    if len(held) / len(classes) < HELD_OUT_CLASSES:
        return []
    if method_named(recipe.method).costly_training:
        for count in range(1, len(masks)):
            if _enough(torch.cat(labels[:count]), FEWEST_HELD_OUT):
                return masks[:count]
    return masks


def _calibration_views(recipe: Recipe) -> tuple[View, ...]:
    return CLEAN, View("corrupted", corruptions.MIXED, recipe.seed)


def _distinct(data: Dataset) -> Dataset:
    """Each file once, in an order that its name plays no part in."""
    by_digest = {sample.digest: sample for sample in data.samples}
    return replace(data, samples=tuple(by_digest[digest] for digest in sorted(by_digest)))


def _enough(labels: Tensor, fewest: int) -> bool:
    """One class alone would teach the correction that its label is always right."""
    return len(labels) >= fewest and len(labels.unique()) > 1


def _check_fresh(data: Dataset, labels: Tensor, classes: tuple[str, ...], seen: int) -> None:
    if not _enough(labels, FEWEST_FRESH):
        besides = f", besides {seen} that the adapter was trained on" if seen else ""
        raise InvalidData(
            f"{data.name} has {len(labels)} fresh images of {len(labels.unique())} classes{besides}. "
            f"Give at least {FEWEST_FRESH} new images, of two or more classes."
        )
    lacking = _lacking(labels, classes)
    expected = len(classes) * (1 - (1 - 1 / len(classes)) ** len(labels))  # of as many images, drawn evenly
    if (shown := len(classes) - len(lacking)) < SHOWN_CLASSES * expected:
        raise InvalidData(
            f"{data.name} stands for only {shown} of the adapter's {len(classes)} classes, and a fit to them "
            f"would harm the others. Add fresh images of {listed(lacking)}."
        )


def _lacking(labels: Tensor, classes: tuple[str, ...]) -> list[str]:
    return [
        name for name, shown in zip(classes, shown_classes(labels, len(classes)), strict=True) if not shown
    ]
