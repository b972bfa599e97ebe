"""Run slow model work beside the shared batches, so that ordinary requests keep flowing."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from calclip.interruption import interruptible
from calclip_service.watchdog import Watchdog

T = TypeVar("T")


class Aside:
    def __init__(self, what: str, threads: int, watchdog: Watchdog, cuda: bool = False) -> None:
        self._what, self._turns, self._watchdog = what, asyncio.Semaphore(threads), watchdog
        # On CUDA threads last: each builds cuDNN's plans for itself, and does not free them when it ends.
        self._lasting = ThreadPoolExecutor(threads, "aside") if cuda else None

    async def __call__(self, work: Callable[[], T]) -> T:
        """Cancelling this also stops the work, at its next step."""
        abandoned = threading.Event()

        def run() -> T:
            with self._watchdog.watching(self._what), interruptible(abandoned):
                return work()

        async with self._turns:
            # On a CPU the thread ends with its task. While a second team of OpenMP threads exists, even idle,
            # the engine's team sleeps between kernels instead of spinning.
            thread = self._lasting or ThreadPoolExecutor(1)
            try:
                return await asyncio.wrap_future(thread.submit(run))
            finally:
                abandoned.set()
                if not self._lasting:
                    thread.shutdown(wait=False)
