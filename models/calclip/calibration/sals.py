"""Sample-adaptive logit scaling (Murugesan et al., ECCV 2024). Logits are [..., K] throughout."""

import torch
from torch import Tensor

FLAT = 1e-6  # a smaller range is rounding noise


def logit_range(logits: Tensor) -> Tensor:
    """R(v) = max v - min v, as [..., 1]."""
    return logits.amax(dim=-1, keepdim=True) - logits.amin(dim=-1, keepdim=True)


def sals(adapted: Tensor, zero_shot: Tensor) -> Tensor:
    """S(l, z) - max z = (l - max l) R(z) / R(l): zero-shot's range, and the softmax of the paper's S.

    Leaving the offset out keeps the order of l in float32, however small R(z) is. Constant l stays constant.
    """
    spread = logit_range(adapted)
    ratio = logit_range(zero_shot).clamp(min=FLAT) / spread.clamp(min=FLAT)
    return (adapted - adapted.amax(dim=-1, keepdim=True)) * torch.where(spread < FLAT, 0, ratio)
