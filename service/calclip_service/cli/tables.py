"""Print a table of an evaluation or a comparison."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from calclip.evaluation.tables import Table


def print_table(table: "Table", most: int | None = None) -> None:
    """Names are printed as they are, never as markup."""
    import rich.table
    from rich.console import Console
    from rich.text import Text

    first, *others = table.head
    shown = rich.table.Table()
    shown.add_column(Text(first), overflow="fold")
    for name in others:
        shown.add_column(Text(name), justify="right", overflow="fold")
    for row in table.rows[:most]:
        shown.add_row(*map(Text, row))
    Console().print(shown)
