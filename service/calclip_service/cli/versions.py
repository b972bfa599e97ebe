"""`calclip versions`, `promote` and `rollback`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import calclip
from calclip_service.cli.options import JsonOption

if TYPE_CHECKING:
    from calclip.adapters.versions import Version

Folder = Annotated[Path, Argument(help="The adapter's folder.")]

HEADINGS = (
    "",
    "version",
    "created",
    "command",
    "parent",
    "method",
    "classes",
    "images",
    "accuracy %",
    "ECE %",
)


def versions(
    adapter: Folder,
    as_json: JsonOption = False,
    keep: Annotated[
        int | None,
        Option(min=0, help="Delete all but this many of the newest, the served one and the one before it."),
    ] = None,
) -> None:
    """List an adapter's versions, oldest first."""
    if keep is not None:
        print(f"Deleted versions: {', '.join(calclip.prune(adapter, keep)) or 'none'}.", file=sys.stderr)
    found = calclip.versions(adapter)
    if as_json:
        print(json.dumps({"versions": [vars(one) for one in found]}, indent=2))
        return
    rows = [HEADINGS, *map(_row, found)]  # not rich's table, which is slow on a thousand rows
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def promote(
    adapter: Folder, version: Annotated[str, Argument(help="One that `calclip versions` lists.")]
) -> None:
    """Make a version the served one."""
    print(f"The served version of {adapter} is now {calclip.promote(adapter, version).version}.")


def rollback(adapter: Folder) -> None:
    """Go back to the version that was served before. Run it again to go further back."""
    print(f"The served version of {adapter} is now {calclip.rollback(adapter).version}.")


def _row(one: "Version") -> tuple[str, ...]:
    shares = (share if share is None else f"{100 * share:.1f}" for share in (one.accuracy, one.ece))
    cells = (one.version, one.created, one.command, one.parent, one.method, one.classes, one.images, *shares)
    return "served" if one.served else "", *("-" if cell is None else str(cell) for cell in cells)
