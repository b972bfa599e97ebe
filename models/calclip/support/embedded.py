"""Images after the shared pass, and the functions that score them."""

from collections.abc import Callable
from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor

from calclip.images.pixels import Pixels


def unit(vectors: Tensor) -> Tensor:
    return F.normalize(vectors, dim=-1)


@dataclass(frozen=True, eq=False)
class Embedded:
    """A batch after the shared image pass. Only a method with an image pass of its own asks for the pixels."""

    features: Tensor  # [B, D], raw
    pixels: Callable[[], Pixels]  # [B, H, W, 3]
    companion: Tensor | None = None  # [B, E], raw; only for an adapter that has a companion


Scorer = Callable[[Embedded], Tensor]  # adapted logits [B, K]
