"""An image tower that is resident on each device, and the batches that it takes."""

import itertools
import threading
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from calclip.backbone.devices import usable_cores
from calclip.backbone.towers.graphs import LADDER, GraphedTower
from calclip.backbone.towers.image import ImageTower
from calclip.backbone.towers.placement import Placement
from calclip.backbone.towers.threads import all_threads
from calclip.choices import Precision
from calclip.images.pixels import Pixels, Preprocess

CPU_BATCH = 8  # measured: larger batches are no quicker on a CPU, and keep their first request waiting
CPU_LANES = 4


class Encoder:
    """Safe to share between threads. Batches run on each device in turn."""

    fingerprint: str  # of all that decides its embeddings, but for the precision

    def __init__(
        self,
        tower: Callable[[Placement], ImageTower],
        preprocess: Preprocess,
        devices: Sequence[torch.device],
        precision: Precision,
    ) -> None:
        self.preprocess, self.devices, self.precision = preprocess, tuple(devices), precision
        dtype = torch.float16 if precision == "fp16" else torch.float32
        towers = [tower(Placement(device, dtype, precision == "int8")) for device in devices]
        self.image = towers[0]
        cuda = devices[0].type == "cuda"
        runners: list[Callable[[Tensor], Tensor]] = [
            GraphedTower(t, preprocess.size) if cuda else t for t in towers
        ]
        self._runners = itertools.cycle(runners)
        self.batch_size = LADDER[-1] if cuda else CPU_BATCH
        # Lanes are the batches worth having in flight at once, and feeders the threads that keep them full.
        self.lanes = 2 * len(devices) if cuda else min(CPU_LANES, all_threads())
        self.feeders = min(32, usable_cores()) if cuda else self.lanes + 1
        self._lanes = threading.Semaphore(self.lanes)

    def embed(self, pixels: Pixels) -> Tensor:
        """uint8 [B, H, W, 3] -> raw embeddings [B, D]."""
        batches = torch.from_numpy(np.require(pixels, requirements=("C", "W"))).split(self.batch_size)
        with self._lanes:
            return torch.cat([next(self._runners)(batch) for batch in batches])

    def warm_up(self) -> None:
        """Have the kernels chosen now, and not during the first requests."""
        for count in (1, self.batch_size):
            self.embed(np.zeros((count, *self.preprocess.size, 3), dtype=np.uint8))
