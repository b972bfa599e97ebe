"""A bound on something in flight: images, bytes or tuned requests."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from calclip.errors import Overloaded


class Budget:
    def __init__(self, capacity: int, what: str) -> None:
        self.capacity, self._what, self._used = capacity, what, 0
        self._freed = threading.Condition()

    def check(self) -> None:
        if self._used >= self.capacity:
            raise self._refusal()

    @contextmanager
    def hold(self, amount: int, wait: float = 0) -> Iterator[None]:
        """More than the whole capacity is admitted alone. Only a thread may `wait`, never the event loop."""
        amount = min(amount, self.capacity)
        with self._freed:
            if not self._freed.wait_for(lambda: self._used + amount <= self.capacity, wait):
                raise self._refusal()
            self._used += amount
        try:
            yield
        finally:
            with self._freed:
                self._used -= amount
                self._freed.notify_all()

    def _refusal(self) -> Overloaded:
        return Overloaded(f"The service is at its limit of {self.capacity:,} {self._what}. Retry shortly.")
