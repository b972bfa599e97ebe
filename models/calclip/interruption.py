"""Let long text work stop early once nobody waits for it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from calclip.errors import Unavailable

_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


@contextmanager
def interruptible(abandoned: threading.Event) -> Iterator[None]:
    token = _abandoned.set(abandoned)
    try:
        yield
    finally:
        _abandoned.reset(token)


def stop_if_abandoned() -> None:
    if (abandoned := _abandoned.get()) and abandoned.is_set():
        raise Unavailable("The work was abandoned. Send the request again.")
