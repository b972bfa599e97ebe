"""Split a support set so that an image is scored by a model that has seen neither it nor a copy of it."""

import numpy as np
import torch
from scipy.sparse import csr_array, vstack
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from calclip.task import Support, unit

FOLDS = 4
COPY = 0.15  # of a class's mean cosine distance; measured on re-saved and resized files
ROUNDING = 1e-5  # the cosine distance between two encodings of one image


def copy_cosine(members: Tensor) -> float:
    """The cosine above which two of one class's unit embeddings [n, D] are taken for one picture."""
    spread = float(members.var(dim=0).sum()) if len(members) > 1 else 0.0  # the mean of 1 - cos over pairs
    return 1 - max(COPY * spread, ROUNDING)


def folds(support: Support, seed: int, count: int = FOLDS) -> list[Tensor]:
    """A mask [N] of each fold's held-out images. A class's only picture is in none: it could not be learned."""
    rng = np.random.default_rng(seed)
    fold = torch.full([len(support)], -1)
    turn = 0
    for label in support.labels.unique():
        members = support.labels == label
        pictures, picture = _pictures(unit(support.features[members, 0]))
        if pictures > 1:
            fold[members] = torch.from_numpy((turn + rng.permutation(pictures)[picture]) % count)
            turn += pictures
    return [fold == number for number in range(min(count, turn))]


def _pictures(members: Tensor) -> tuple[int, np.ndarray]:
    """How many different pictures there are among unit embeddings [n, D], and which one each is."""
    cosine = copy_cosine(members)
    copies = vstack([csr_array((rows @ members.T > cosine).numpy()) for rows in members.split(1024)])
    count, picture = connected_components(copies, directed=False)
    return count, picture
