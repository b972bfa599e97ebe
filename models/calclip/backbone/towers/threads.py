"""Divide the CPU among the tower passes that run at one time.

A pass alone gets every core. Under load, passes side by side do better with a share each than in turn with all:
a team of threads waits at every kernel for whichever member was interrupted by decoding or by another pass.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from calclip.backbone.devices import usable_cores

_passes: set[int] = set()  # by thread


@cache
def all_threads() -> int:
    """PyTorch's choice, or the user's, before any pass changed it."""
    return min(torch.get_num_threads(), usable_cores())


@contextmanager
def counted() -> Iterator[None]:
    _passes.add(thread := threading.get_ident())
    try:
        take_share()
        yield
    finally:
        _passes.discard(thread)
        _use(all_threads())


def take_share() -> None:
    """Called between blocks, so that a pass gives way, or spreads out, as others come and go."""
    if threading.get_ident() in _passes:
        _use(max(1, all_threads() // len(_passes)))


def _use(threads: int) -> None:
    if torch.get_num_threads() != threads:  # with OpenMP, both calls concern the calling thread
        torch.set_num_threads(threads)
