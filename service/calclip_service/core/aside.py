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
    def __init__(self, what: str, threads: int, watchdog: Watchdog) -> None:
        self._what, self._turns, self._watchdog = what, asyncio.Semaphore(threads), watchdog

    async def __call__(self, work: Callable[[], T]) -> T:
        """Cancelling this also stops the work, at its next step."""
        abandoned = threading.Event()

        def run() -> T:
            with self._watchdog.watching(self._what), interruptible(abandoned):
                return work()

        async with self._turns:
            # The thread ends with its task. While a second team of OpenMP threads exists, even idle,
            # the engine's team sleeps between kernels instead of spinning.
            thread = ThreadPoolExecutor(1)
            try:
                return await asyncio.wrap_future(thread.submit(run))
            finally:
                abandoned.set()
                thread.shutdown(wait=False)
