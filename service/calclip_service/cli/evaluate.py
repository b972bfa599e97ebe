"""`calclip evaluate`."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import calclip
from calclip.errors import InvalidInput
from calclip_service.cli.options import (
    DATA_HELP,
    BackboneOption,
    DeviceOption,
    PrecisionOption,
    TemplatesOption,
    TuningLossOption,
    TuningOption,
)

if TYPE_CHECKING:
    from calclip.evaluation.result import Result


def evaluate(
    data: Annotated[list[Path], Argument(help=f"{DATA_HELP} Each is measured apart.")],
    adapter: Annotated[Path | None, Option(help="An adapter's folder. Default: zero-shot.")] = None,
    tuning: TuningOption = None,
    tuning_loss: TuningLossOption = None,
    templates: TemplatesOption = None,
    own_classes: Annotated[
        bool, Option("--own-classes", help="Choose among each folder's classes, not all the adapter's.")
    ] = False,
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of the table.")] = False,
    report: Annotated[Path | None, Option(help="Also write a report to this .html file.")] = None,
    backbone: BackboneOption = None,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
) -> None:
    """Measure accuracy and calibration on labelled images, for zero-shot and each calibration."""
    if report:
        _check_report(report)
    model = calclip.load(adapter, backbone=backbone, device=device, precision=precision)
    evaluation = calclip.evaluate(
        model, data, templates=templates, tuning=tuning, tuning_loss=tuning_loss, own_classes=own_classes
    )
    if as_json:
        print(json.dumps(evaluation.to_dict(), indent=2))
    else:
        for result in evaluation.results:
            _print_table(result)
    if report:
        report.write_text(evaluation.to_html(), encoding="utf-8", errors="replace")


def _check_report(path: Path) -> None:
    """Before the long work. The suffix keeps a slip such as `--report labels.csv` from overwriting data."""
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InvalidInput(f"{path} is not an HTML file's name. Give --report one such as report.html.")
    if not path.parent.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InvalidInput(f"Cannot write {path}. Give --report a file in a folder that exists and is yours.")


def _print_table(result: "Result") -> None:
    from rich.console import Console
    from rich.table import Column, Table

    from calclip.evaluation.outcomes import MEASURES

    table = Table("", *(Column(name, justify="right") for name in result.outcomes))
    for label, show in MEASURES.items():
        table.add_row(label, *(show(outcomes.summary) for outcomes in result.outcomes.values()))
    console = Console(markup=False, emoji=False, highlight=False)
    title = f"{result.data}: {len(result.samples):,} images, scored over {len(result.classes):,} classes"
    console.print(title, soft_wrap=True)
    console.print(table)
