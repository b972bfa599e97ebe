"""Progress bars on standard error, drawn only where it is a terminal."""

import sys
from collections.abc import Iterable
from typing import TypeVar

import rich.progress
from rich.console import Console

T = TypeVar("T")


def track[T](items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    if not sys.stderr.isatty():
        return items
    return rich.progress.track(items, description, total, console=Console(stderr=True), transient=True)
