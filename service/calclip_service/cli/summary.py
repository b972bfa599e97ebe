"""What `calclip train` and `calclip calibrate` print at the end."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from calclip.adapters.adapter import Adapter


def summarise(adapter: "Adapter", folder: Path) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    reference, method = adapter.card.reference, adapter.card.recipe.method
    if reference is None:
        print("Too few classes have two or more pictures, so confidence follows a prior (fitted: false).")
    else:
        figures = (Column(name, justify="right") for name in ("accuracy %", "ECE % (15 bins)"))
        table = Table(f"{reference.images} held-out images", *figures)
        table.add_row(
            "zero-shot", f"{100 * reference.zero_shot_accuracy:.1f}", f"{100 * reference.zero_shot_ece:.1f}"
        )
        table.add_row(
            f"{method}, sals-fitted", f"{100 * reference.accuracy:.1f}", f"{100 * reference.ece:.1f}"
        )
        Console().print(table)
        if method != "zero-shot" and reference.accuracy < 1 and round(reference.balanced_gain, 9) <= 0:
            print(
                "This adapter does not beat zero-shot on held-out images. Add images, or use --method zero-shot."
            )
    print(f"Saved version {adapter.version} in {folder}. It is served as model={adapter.name}.")
