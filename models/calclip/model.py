"""The Python API: load, train or calibrate a model, and classify with it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Unpack

import numpy as np

from calclip.adapter import Adapter
from calclip.backbone import Backbone, load_backbone
from calclip.choices import DEFAULT_BACKBONE, Precision
from calclip.classifier import Classifier, default_classifier
from calclip.datasets import read_dataset
from calclip.errors import CalclipError
from calclip.images import ImageSource
from calclip.methods import method_named
from calclip.pixels import Pixels
from calclip.prediction import Prediction, Query, QueryOptions
from calclip.prefetch import prefetch
from calclip.recipe import Recipe, RecipeOptions
from calclip.store import PathLike, check_destination, load_adapter, save_adapter
from calclip.task import Embedded
from calclip.training import calibrate_adapter, train_adapter
from calclip.views import render


@dataclass(frozen=True)
class Model:
    """A backbone, alone (zero-shot) or with an adapter."""

    backbone: Backbone
    adapter: Adapter | None = None

    def classify(
        self, image: ImageSource, classes: Sequence[str] | None = None, **options: Unpack[QueryOptions]
    ) -> Prediction:
        """Classify a path, a file's bytes or a PIL image. The options are those of POST /classify."""
        (result,) = self.classify_many([image], classes, **options)
        if isinstance(result, CalclipError):
            raise result
        return result

    def classify_many(
        self,
        images: Iterable[ImageSource],
        classes: Sequence[str] | None = None,
        **options: Unpack[QueryOptions],
    ) -> Iterator[Prediction | CalclipError]:
        """One result an image, in order and in constant memory, with an error in the place of a bad image."""
        backbone = self.backbone
        classifier = Classifier(backbone, self.adapter, Query.of(classes, **options))

        def read(image: ImageSource) -> Pixels | CalclipError:
            try:
                return render(image, classifier.views, backbone.preprocess)
            except CalclipError as error:
                return error

        def run(batch: list[Pixels | CalclipError]) -> list[Prediction | CalclipError]:
            predictions: list[Prediction | CalclipError] = []
            if good := [item for item in batch if not isinstance(item, CalclipError)]:
                pixels = np.concatenate(good)
                predictions += classifier.predict(Embedded(backbone.embed(pixels), lambda: pixels))
            return [item if isinstance(item, CalclipError) else predictions.pop(0) for item in batch]

        size = max(1, backbone.batch_size // len(classifier.views))
        decoded = prefetch(read, images, backbone.feeders, ahead=2 * size)
        batches = iter(lambda: list(islice(decoded, size)), [])
        return (
            result for results in prefetch(run, batches, backbone.lanes, backbone.lanes) for result in results
        )


def load(
    adapter: PathLike | None = None,
    *,
    backbone: str | None = None,
    device: str = "auto",
    precision: Precision = "auto",
) -> Model:
    """An adapter folder with the backbone that it was trained on, or a backbone alone."""
    if adapter is None:
        return Model(load_backbone(backbone or DEFAULT_BACKBONE, device, precision))
    opened = load_adapter(adapter)
    return Model(_backbone_for(opened, backbone, device, precision), opened)


def train(
    data: PathLike,
    out: PathLike,
    *,
    backbone: str = DEFAULT_BACKBONE,
    device: str = "auto",
    precision: Precision = "auto",
    **options: Unpack[RecipeOptions],
) -> Model:
    """Train on a folder of class folders or a CSV file, and save the adapter in the folder `out`."""
    recipe = Recipe.of(**options)
    method_named(recipe.method)
    check_destination(out)
    dataset = read_dataset(data)
    resident = load_backbone(backbone, device, precision)
    return Model(resident, save_adapter(train_adapter(resident, dataset, recipe), out))


def calibrate(
    adapter: PathLike,
    data: PathLike,
    *,
    backbone: str | None = None,
    device: str = "auto",
    precision: Precision = "auto",
) -> Model:
    """Fit an adapter's confidence again on fresh labelled images, and save that as its next version."""
    opened = load_adapter(adapter)
    check_destination(adapter)
    dataset = read_dataset(data)
    resident = _backbone_for(opened, backbone, device, precision)
    return Model(
        resident, save_adapter(calibrate_adapter(resident, opened, dataset), adapter, opened.version)
    )


def _backbone_for(adapter: Adapter, name: str | None, device: str, precision: Precision) -> Backbone:
    """The adapter's backbone, or the named one, once the adapter has been seen to work on it."""
    backbone = load_backbone(name or adapter.card.backbone, device, precision)
    default_classifier(backbone, adapter)
    return backbone
