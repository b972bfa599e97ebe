"""Tip-Adapter (Zhang et al., ECCV 2022): l_k = z_k + alpha sum_{j in k} exp(-beta (1 - f.key_j)), f unit."""

import torch
import torch.nn.functional as F
from torch import Tensor

from calclip.methods.base import Method, Weights, generator, weakest_alpha
from calclip.methods.descent import Schedule
from calclip.methods.recipe import Recipe
from calclip.support.embedded import Embedded, Scorer, unit
from calclip.support.support_set import Support
from calclip.support.task import Task

ALPHAS: list[float] = torch.logspace(-1, 2, 19).tolist()
BETAS = (1.0, 2.0, 3.5, 5.5, 8.0, 12.0)  # measured: sharper ones gain little, and trained keys then overfit
MOST_QUERIES = 512  # keeps the search linear in the size of the support set


def votes(similarity: Tensor, labels: Tensor, beta: Tensor | float, classes: int) -> Tensor:
    """Cosines to the keys [B, N] -> each class's summed affinity [B, K]."""
    return torch.zeros(len(similarity), classes).index_add(1, labels, (beta * (similarity - 1)).exp())


class TipAdapter(Method):
    def initial(self, task: Task, support: Support, recipe: Recipe) -> Weights:
        keys = unit(unit(support.features).mean(dim=1))
        alpha, beta = _search(task, support, keys, recipe)
        return {
            "keys": keys,
            "labels": support.labels,
            "alpha": torch.tensor(alpha),
            "beta": torch.tensor(beta),
        }

    def scorer(self, weights: Weights, task: Task) -> Scorer:
        def score(batch: Embedded) -> Tensor:
            similarity = unit(batch.features) @ weights["keys"].T
            cache = votes(similarity, weights["labels"], weights["beta"], len(task.classes))
            return task.zero_shot(batch.features) + weights["alpha"] * cache

        return score


class TipAdapterF(TipAdapter):
    """The same with its keys trained, and not normalised again."""

    trained = ("keys",)
    schedule = Schedule(rate=1e-3, steps=100, weight_decay=0.01, adam=True)


def _search(task: Task, support: Support, keys: Tensor, recipe: Recipe) -> tuple[float, float]:
    """alpha and beta by the log loss when each support image is scored without its own key."""
    counts = support.labels.bincount(minlength=len(task.classes))
    order = torch.randperm(len(support), generator=generator(recipe))
    queries = order[counts[support.labels[order]] > 1][:MOST_QUERIES]
    if not len(queries):
        return 1.0, 1.0
    features, labels = support.features[queries, 0], support.labels[queries]
    similarity = (unit(features) @ keys.T).scatter(1, queries[:, None], -torch.inf)
    # Without its own key an image's class is one vote short, which would count against every alpha.
    refill = counts / (counts - F.one_hot(labels, len(counts))).clamp(min=1)
    caches = {beta: refill * votes(similarity, support.labels, beta, len(counts)) for beta in BETAS}
    zero_shot = task.zero_shot(features)

    def loss(alpha: float, beta: float) -> float:
        return float(F.cross_entropy(zero_shot + alpha * caches[beta], labels, reduction="sum"))

    best = {alpha: min((loss(alpha, beta), beta) for beta in BETAS) for alpha in ALPHAS}
    alpha = weakest_alpha({alpha: least for alpha, (least, _) in best.items()})
    return alpha, best[alpha][1]
