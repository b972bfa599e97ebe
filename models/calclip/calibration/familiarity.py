"""How much an image resembles the support set."""

import torch
from torch import Tensor

NEIGHBOURS = 3
COMPARED = 2048  # support images, so that the cost of a request does not grow with the support set


def known_rows(labels: Tensor) -> Tensor:
    """Which images to compare with, given their labels [N] in the order of `balance.in_turns`.

    A class's only image is repeated, or its other neighbours would come from other classes. The repeats follow
    the first turn, so that they crowd out no class.
    """
    rows, classes = torch.arange(len(labels)), len(labels.unique())
    lone = rows[labels.bincount()[labels] == 1]
    return torch.cat([rows[:classes], lone.repeat(NEIGHBOURS - 1), rows[classes:]])


def familiarity(features: Tensor, known: Tensor) -> Tensor:
    """Unit embeddings [..., D] -> the mean cosine [...] to the nearest of the unit embeddings `known` [N, D]."""
    cosines = features @ known[:COMPARED].T
    return cosines.topk(min(NEIGHBOURS, cosines.shape[-1]), dim=-1).values.mean(dim=-1)
