"""Where a tower runs and in which number format, and so which kernel its linear layers get."""

from dataclasses import dataclass

import torch
from torch import Tensor

from calclip.backbone.devices import has_onednn
from calclip.backbone.towers.dense import Activation, Dense, PackedDense
from calclip.backbone.towers.int8 import Int8Dense


@dataclass(frozen=True)
class Placement:
    device: torch.device
    dtype: torch.dtype = torch.float32
    int8: bool = False

    def put(self, tensor: Tensor) -> Tensor:
        return tensor.detach().to(self.device, self.dtype).contiguous()

    def dense(self, weight: Tensor, bias: Tensor | None, activation: Activation = "none") -> Dense:
        weight, bias = self.put(weight), None if bias is None else self.put(bias)
        if self.int8 and bias is not None:  # the layers inside the blocks; the first and last stay exact
            return Int8Dense(weight, bias, activation)
        packed = self.device.type == "cpu" and self.dtype == torch.float32 and has_onednn()
        return (PackedDense if packed else Dense)(weight, bias, activation)
