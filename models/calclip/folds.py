"""Split a support set so that an image is scored by a model that has seen neither it nor a copy of it."""

import numpy as np
import torch
from torch import Tensor

from calclip.task import Support

FOLDS = 4


def folds(support: Support, seed: int, count: int = FOLDS) -> list[Tensor]:
    """A mask [N] of each fold's held-out images. A class's only image is in none: it could not be learned."""
    rng = np.random.default_rng(seed)
    groups: dict[int, dict[str, list[int]]] = {}
    for index, (sample, label) in enumerate(zip(support.samples, support.labels.tolist(), strict=True)):
        groups.setdefault(label, {}).setdefault(sample.digest, []).append(index)
    fold = torch.full([len(support)], -1)
    turn = 0
    for copies in (list(by_digest.values()) for by_digest in groups.values() if len(by_digest) > 1):
        for index in rng.permutation(len(copies)):
            fold[copies[index]] = turn % count
            turn += 1
    return [fold == number for number in range(min(count, turn))]
