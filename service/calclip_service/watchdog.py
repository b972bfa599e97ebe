"""Notice work that has hung, for /healthz."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Watchdog:
    def __init__(self, patience: float) -> None:
        self.patience = patience  # seconds
        self._started: dict[object, tuple[str, float]] = {}

    @contextmanager
    def watching(self, what: str) -> Iterator[None]:
        self._started[token := object()] = what, time.monotonic()
        try:
            yield
        finally:
            del self._started[token]

    def fault(self) -> str | None:
        for what, start in self._started.copy().values():
            if (seconds := time.monotonic() - start) > self.patience:
                return f"{what} has been stuck for {seconds:.0f} s"
        return None
