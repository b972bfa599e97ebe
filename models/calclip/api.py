"""The Python API: load, train or calibrate a model."""

from typing import Unpack

from calclip.adapters.adapter import Adapter
from calclip.adapters.store import PathLike, check_destination, load_adapter, save_adapter
from calclip.adapters.training import calibrate_adapter, train_adapter
from calclip.backbone.backbone import Backbone, load_backbone
from calclip.choices import DEFAULT_BACKBONE, Precision
from calclip.data.datasets import read_dataset
from calclip.inference.cases import default_classifier
from calclip.inference.model import Model
from calclip.methods.recipe import Recipe, RecipeOptions
from calclip.methods.registry import method_named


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
