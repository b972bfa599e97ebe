"""How much an image resembles the support set."""

from torch import Tensor

from calclip.task import unit

NEIGHBOURS = 3


def familiarity(features: Tensor, known: Tensor) -> Tensor:
    """Raw features [B, D] -> the mean cosine [B] to the nearest of the unit embeddings `known` [N, D]."""
    return (unit(features) @ known.T).topk(min(NEIGHBOURS, len(known)), dim=1).values.mean(dim=1)
