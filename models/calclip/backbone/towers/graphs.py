"""An image tower replayed from CUDA graphs, which spares a batch its few hundred kernel launches."""

import logging
import threading
from contextlib import suppress
from functools import cache

import torch
from torch import Tensor

from calclip.backbone.towers.image import ImageTower

log = logging.getLogger(__name__)

LADDER = (1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128)


class Streams:
    """One device's pair of streams, for all its towers.

    PyTorch deals streams from a pool of 32, so a tower with a pair of its own could be dealt one that is in use,
    and capture another's work. Whoever captures or queues work holds the lock.
    """

    def __init__(self, device: torch.device) -> None:
        self.upload, self.compute = torch.cuda.Stream(device), torch.cuda.Stream(device)
        self.lock = threading.Lock()


streams_of = cache(Streams)


class GraphedTower:
    """Safe to call from several threads: one thread's upload then overlaps another's compute.

    All calls name their device first. A thread starts on GPU 0, and would otherwise open a context there.
    """

    def __init__(self, tower: ImageTower, size: tuple[int, int]) -> None:
        self._tower = tower  # a graph holds the addresses of the weights, but does not keep them alive
        self._device = tower.placement.device
        self._graphs: dict[int, tuple[torch.cuda.CUDAGraph, Tensor]] = {}
        with torch.cuda.device(self._device):
            self._streams = streams_of(self._device)
            self._input = torch.zeros((LADDER[-1], *size, 3), dtype=torch.uint8, device=self._device)
            torch.cuda.current_stream().synchronize()  # the weights arrived on this stream
            for count in reversed(LADDER):  # largest first, so that the others fit in its memory
                # The lock is let go between sizes, so that other towers keep serving.
                with self._streams.lock, torch.cuda.stream(self._streams.compute):
                    with suppress(*([torch.OutOfMemoryError] if count > 1 else [])):
                        self._graphs[count] = self._captured(self._input[:count])
                    torch.cuda.empty_cache()
        self.batch_size = max(self._graphs)
        if self.batch_size < LADDER[-1]:
            log.warning(
                "%s is short of memory, so a batch is at most %d images.", self._device, self.batch_size
            )

    def _captured(self, pixels: Tensor) -> tuple[torch.cuda.CUDAGraph, Tensor]:
        self._tower(pixels)  # libraries choose kernels and allocate outside the capture
        torch.cuda.empty_cache()
        graph = torch.cuda.CUDAGraph()
        pool = next((larger.pool() for larger, _ in self._graphs.values()), None)
        graph.capture_begin(pool, capture_error_mode="thread_local")  # other threads go on encoding text
        try:
            return graph, self._tower(pixels)
        finally:
            graph.capture_end()

    def __call__(self, pixels: Tensor) -> Tensor:
        streams = self._streams
        graph, output = self._graphs[min(count for count in self._graphs if count >= len(pixels))]
        with torch.cuda.device(self._device):
            with torch.cuda.stream(streams.upload):
                staged = pixels.pin_memory().to(self._device, non_blocking=True)
                uploaded = streams.upload.record_event()
            # The graphs share their input and memory, so each result is copied out before the next replay.
            with streams.lock, torch.cuda.stream(streams.compute):
                streams.compute.wait_event(uploaded)
                self._input[: len(pixels)].copy_(staged)
                graph.replay()
                embeddings = output[: len(pixels)].to("cpu", non_blocking=True)
                done = streams.compute.record_event(torch.cuda.Event(blocking=True))
            done.synchronize()
        return embeddings
