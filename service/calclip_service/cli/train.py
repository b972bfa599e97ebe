"""`calclip train` and `calclip calibrate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import calclip
from calclip.choices import DEFAULT_BACKBONE, Loss
from calclip.names import DEFAULT_TEMPLATES
from calclip_service.cli.options import BackboneOption, Data, DeviceOption, PrecisionOption, TemplatesOption
from calclip_service.cli.summary import summarise

METHOD_HELP = (
    "auto, linear-probe, clap, taskres, clip-adapter, tip-adapter, tip-adapter-f, gda, coop, cocoop or maple; "
    "or zero-shot, which fits only the calibration."
)
OWN = "Default: the method's own."


def train(
    data: Data,
    out: Annotated[Path, Option(help="The adapter's folder. It is served under this folder's name.")],
    method: Annotated[str, Option(help=METHOD_HELP)] = "auto",
    loss: Loss = "ce",
    backbone: BackboneOption = None,
    shots: Annotated[int | None, Option(help="Use at most this many images of each class.")] = None,
    templates: TemplatesOption = None,
    seed: int = 0,
    coverage: Annotated[float, Option(help="How often the prediction set should hold the true class.")] = 0.9,
    crops: Annotated[int, Option(help="Also train on this many random crops of each image.")] = 0,
    crop_area: Annotated[float, Option(help="The smallest crop, as a share of the image.")] = 0.08,
    epochs: Annotated[int | None, Option(help=OWN)] = None,
    learning_rate: Annotated[float | None, Option(help=OWN)] = None,
    batch_size: Annotated[int | None, Option(help=OWN)] = None,
    penalty_weight: Annotated[
        float | None, Option(help="For --loss penalty. Default: by class count.")
    ] = None,
    context_tokens: Annotated[int | None, Option(help="Start CoOp or CoCoOp from N random vectors.")] = None,
    prompt_depth: Annotated[int | None, Option(help="MaPLe's prompted blocks. Default: 3.")] = None,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
) -> None:
    """Teach the model your own classes from a few labelled images of each."""
    model = calclip.train(
        data,
        out,
        backbone=backbone or DEFAULT_BACKBONE,
        device=device,
        precision=precision,
        method=method,
        loss=loss,
        templates=templates or DEFAULT_TEMPLATES,
        shots=shots,
        seed=seed,
        coverage=coverage,
        crops=crops,
        crop_area=crop_area,
        epochs=epochs,
        learning_rate=learning_rate,
        batch_size=batch_size,
        penalty_weight=penalty_weight,
        context_tokens=context_tokens,
        prompt_depth=prompt_depth,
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
