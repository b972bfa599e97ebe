"""`calclip train` and `calclip calibrate`."""

from pathlib import Path
from typing import Annotated, Unpack

from typer import Argument, Option

import calclip
from calclip.choices import DEFAULT_BACKBONE
from calclip.methods.recipe import RecipeOptions
from calclip_service.cli.options import BackboneOption, Data, DeviceOption, PrecisionOption
from calclip_service.cli.recipe import with_recipe_options
from calclip_service.cli.summary import summarise


@with_recipe_options
def train(
    data: Data,
    out: Annotated[Path, Option(help="The adapter's folder. It is served under this folder's name.")],
    backbone: BackboneOption = None,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
    **options: Unpack[RecipeOptions],
) -> None:
    """Teach the model your own classes from a few labelled images of each."""
    model = calclip.train(
        data, out, backbone=backbone or DEFAULT_BACKBONE, device=device, precision=precision, **options
    )
    assert model.adapter
    summarise(model.adapter, out)


def calibrate(
    adapter: Annotated[Path, Argument(help="The adapter's folder.")],
    data: Data,
    backbone: BackboneOption = None,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
) -> None:
    """Fit an adapter's confidence again on fresh labelled images, as a new version."""
    model = calclip.calibrate(adapter, data, backbone=backbone, device=device, precision=precision)
    assert model.adapter
    summarise(model.adapter, adapter)
