"""How much an image resembles the support set."""

from torch import Tensor

from calclip.task import unit

NEIGHBOURS = 3
COMPARED = 2048  # support images, so that the cost of a request does not grow with the support set


def familiarity(features: Tensor, known: Tensor) -> Tensor:
    """Raw features [B, D] -> the mean cosine [B] to the nearest of the unit embeddings `known` [N, D]."""
    cosines = unit(features) @ known[:COMPARED].T
    return cosines.topk(min(NEIGHBOURS, cosines.shape[1]), dim=1).values.mean(dim=1)
