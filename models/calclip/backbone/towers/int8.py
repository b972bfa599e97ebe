"""A linear layer in 8-bit integers, for `--precision int8` on x86."""

import math

import scipy.linalg
import torch
from torch import Tensor

from calclip.backbone.towers.dense import Activation, Dense

ROTATED = 32  # channels a block; measured: 16 to 64 are about equally accurate
MIDDLE = 128


def weight_levels() -> int:
    """Without VNNI, x86 adds pairs of products in 16 bits, which 8-bit weights could overflow."""
    return 127 if any(torch.cpu.get_capabilities().get(name) for name in ("avx512_vnni", "avx_vnni")) else 63


class Int8Dense(Dense):
    """Each token has its own scale and each output channel its own, so no other image sets a token's rounding.

    CLIP has a few channels that dwarf the rest and would take all the levels. A Hadamard rotation of input
    and weight alike spreads them out and leaves the product as it was (QuaRot, Ashkboos et al. 2024).
    """

    def __init__(self, weight: Tensor, bias: Tensor, activation: Activation) -> None:
        block = math.gcd(ROTATED, weight.shape[1])  # a block must not reach into the next token
        self._rotation: Tensor = torch.tensor(scipy.linalg.hadamard(block), dtype=torch.float32) / block**0.5
        weight = self._rotated(weight)
        steps = weight.abs().amax(dim=1).clamp(min=1e-12) / weight_levels()
        levels = (weight / steps[:, None]).round()
        super().__init__(torch.ops.onednn.qlinear_prepack(levels.to(torch.int8), None), bias, activation)
        self._bias, self._steps = bias, steps / 127
        self._offsets = -MIDDLE * levels.sum(dim=1) * self._steps  # inputs are unsigned, centred on MIDDLE
        self._zeros, self._rounding = torch.zeros(len(steps), dtype=torch.int64), torch.tensor(MIDDLE + 0.5)

    def _rotated(self, x: Tensor) -> Tensor:
        return (x.reshape(-1, len(self._rotation)) @ self._rotation).view(x.shape)

    def __call__(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        x = self._rotated(x)
        peak = x.abs().amax(dim=-1, keepdim=True).clamp_(min=1e-12)
        levels = x.mul_(127 / peak).add_(self._rounding).to(torch.uint8)
        y = torch.ops.onednn.qlinear_pointwise(
            levels,
            1.0,
            0,
            self.weight,
            self._steps,
            self._zeros,
            self._offsets,
            1.0,
            0,
            torch.float32,
            "none",
            [],
            "",
        )
        return self.finish(torch.addcmul(self._bias, y, peak, out=y), residual)
