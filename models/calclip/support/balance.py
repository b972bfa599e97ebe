"""Give every class an equal say: how many images someone collected tells little about their traffic."""

import numpy as np
import torch
from torch import Tensor


def class_weights(labels: Tensor) -> Tensor:
    """Weights [N] with a mean of 1 and the same total in each class."""
    weights = 1 / labels.bincount()[labels].double()
    return weights / weights.mean()


def in_turns(labels: Tensor, seed: int = 0) -> Tensor:
    """A random order [N] in which the classes take turns, so that any prefix stands for all of them."""
    order = torch.from_numpy(np.random.default_rng(seed).permutation(len(labels)))
    order = order[labels[order].argsort(stable=True)]
    turn = torch.arange(len(labels)) - torch.searchsorted(labels[order], labels[order])
    return order[turn.argsort(stable=True)]
