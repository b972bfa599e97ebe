"""Gaussian discriminant analysis (Wang et al., ICLR 2024): l_k = z_k + alpha (f.a_k + b_k), f unit."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from calclip.methods.base import Method, Weights, weakest_alpha
from calclip.methods.recipe import Recipe
from calclip.support.embedded import Scorer, unit
from calclip.support.folds import folds
from calclip.support.support_set import Support
from calclip.support.task import Task

ALPHAS = torch.logspace(-4, 2, 25).tolist()


def discriminant(features: Tensor, labels: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    """Unit features [n, D] -> a [K, D] and b [K], with P = D pinv((n - 1) Sigma + tr(Sigma) I)."""
    count, size = features.shape
    sums = torch.zeros(classes, size).index_add(0, labels, features)
    means = sums / labels.bincount(minlength=classes).clamp(min=1)[:, None]
    centred = features - means[labels]
    scatter = centred.T @ centred
    ridge = scatter.trace() / max(1, count - 1)
    if ridge < 1e-9:  # no class has two different views: the pseudo-inverse is zero
        return torch.zeros_like(means), torch.full([classes], -math.log(classes))
    slopes = size * torch.linalg.solve(scatter + ridge * torch.eye(size), means.T).T
    return slopes, -math.log(classes) - (slopes * means).sum(dim=1) / 2


class Gda(Method):
    def initial(self, task: Task, support: Support, recipe: Recipe) -> Weights:
        slopes, offsets = _fit(task, support)
        return {"slopes": slopes, "offsets": offsets, "alpha": torch.tensor(_search(task, support, recipe))}

    def scorer(self, weights: Weights, task: Task) -> Scorer:
        slopes, offsets = weights["alpha"] * weights["slopes"], weights["alpha"] * weights["offsets"]
        return lambda batch: task.zero_shot(batch.features) + F.linear(unit(batch.features), slopes, offsets)


def _fit(task: Task, support: Support) -> tuple[Tensor, Tensor]:
    return discriminant(unit(support.row_features), support.row_labels, len(task.classes))


def _search(task: Task, support: Support, recipe: Recipe) -> float:
    """alpha by out-of-fold log loss."""
    parts = []
    for held in folds(support, recipe.seed):
        features = support.features[held, 0]
        term = F.linear(unit(features), *_fit(task, support.images(~held)))
        parts.append((task.zero_shot(features), term, support.labels[held]))
    if not parts:
        return 0.1
    zero_shot, term, labels = (torch.cat(part) for part in zip(*parts, strict=True))
    return weakest_alpha(
        {alpha: float(F.cross_entropy(zero_shot + alpha * term, labels, reduction="sum")) for alpha in ALPHAS}
    )
