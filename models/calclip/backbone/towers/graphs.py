"""An image tower replayed from CUDA graphs, which spares a batch its few hundred kernel launches."""

import threading

import torch
from torch import Tensor

from calclip.backbone.towers.image import ImageTower

LADDER = (1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128)


def rung(count: int) -> int:
    """The smallest captured batch size that holds `count` images."""
    return next(size for size in LADDER if size >= count)


class GraphedTower:
    """Safe to call from several threads: one thread's upload then overlaps another's compute."""

    def __init__(self, tower: ImageTower, size: tuple[int, int]) -> None:
        self._tower = tower  # a graph holds the addresses of the weights, but does not keep them alive
        self._device = tower.placement.device
        self._upload, self._compute = torch.cuda.Stream(self._device), torch.cuda.Stream(self._device)
        self._lock = threading.Lock()
        self._graphs: dict[int, tuple[torch.cuda.CUDAGraph, Tensor]] = {}
        torch.cuda.synchronize(self._device)  # the weights arrived on another stream
        with torch.cuda.stream(self._compute):
            self._input = torch.zeros((LADDER[-1], *size, 3), dtype=torch.uint8, device=self._device)
            pool = torch.cuda.graph_pool_handle()
            for count in reversed(LADDER):  # largest first, so that the others fit in its memory
                tower(self._input[:count])  # libraries choose kernels and allocate outside the capture
                graph = torch.cuda.CUDAGraph()
                # thread_local: other backbones keep serving while this one is captured.
                with torch.cuda.graph(graph, pool, self._compute, capture_error_mode="thread_local"):
                    self._graphs[count] = graph, tower(self._input[:count])

    def __call__(self, pixels: Tensor) -> Tensor:
        graph, output = self._graphs[rung(len(pixels))]
        with torch.cuda.stream(self._upload):
            staged = pixels.pin_memory().to(self._device, non_blocking=True)
            uploaded = self._upload.record_event()
        # The graphs share their input and memory, so each result is copied out before the next replay.
        with self._lock, torch.cuda.stream(self._compute):
            self._compute.wait_event(uploaded)
            self._input[: len(pixels)].copy_(staged)
            graph.replay()
            embeddings = output[: len(pixels)].to("cpu", non_blocking=True)
            done = self._compute.record_event(torch.cuda.Event(blocking=True))
        done.synchronize()
        return embeddings
