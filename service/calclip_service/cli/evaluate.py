"""`calclip evaluate`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import calclip
from calclip_service.cli.options import (
    DATA_HELP,
    AdapterOption,
    BackboneOption,
    DeviceOption,
    JsonOption,
    PrecisionOption,
    ReportOption,
    TemplatesOption,
    TuningLossOption,
    TuningOption,
    check_report,
    only,
)

if TYPE_CHECKING:
    from calclip.evaluation.result import Result


def evaluate(
    data: Annotated[list[Path], Argument(help=f"{DATA_HELP} Each is measured apart.")],
    adapter: AdapterOption = None,
    tuning: TuningOption = None,
    tuning_loss: TuningLossOption = None,
    templates: TemplatesOption = None,
    own_classes: Annotated[
        bool, Option("--own-classes", help="Choose among each folder's classes, not all the adapter's.")
    ] = False,
    as_json: JsonOption = False,
    report: ReportOption = None,
    backbone: BackboneOption = None,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
) -> None:
    """Measure accuracy and calibration on labelled images, for zero-shot and each calibration."""
    if report:
        check_report(report)
    model = calclip.load(only(adapter), backbone=backbone, device=device, precision=precision)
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
