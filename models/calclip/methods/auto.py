"""The default method: kernel ridge regression of what zero-shot gets wrong.

    l = SCALE (trust softmax(z / SOFTENING) + sum_j exp(sharpness (cos(f, landmark_j) - 1)) coefficients_j)

The kernel term fades with distance from the support set, which leaves zero-shot. The fit is closed-form.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from calclip.balance import class_weights, in_turns
from calclip.methods.base import Method, Scorer, Weights
from calclip.recipe import Recipe
from calclip.task import Embedded, Support, Task, unit

# Chosen by measurement, once for all tasks. Halving or doubling the first three costs little.
SHARPNESS = 0.8  # per mean cosine distance between views
RIDGE = 0.1
SOFTENING = 2.5
SCALE = 10.0  # from regressed class indicators to logits
TRUST_PRIOR = 0.5  # the weight of the belief that trust is 1, which counts only with very few images
MOST_TRUST = 4.0
LANDMARKS = 2048  # up to this many views the regression is exact; past it the cost is linear (Nystroem)
JITTER = 1e-4  # keeps the system definite when two landmarks coincide


class Auto(Method):
    learns_from = ("clean", "crop", "corrupted")

    def initial(self, task: Task, support: Support, recipe: Recipe) -> Weights:
        features, labels, classes = unit(support.row_features), support.row_labels, len(task.classes)
        landmarks = features[in_turns(labels, recipe.seed)[:LANDMARKS]]
        sharpness = SHARPNESS / features.var(dim=0).sum().clamp(min=1e-4)
        roots = class_weights(labels).sqrt()[:, None]

        precise = landmarks.double()
        system = RIDGE * (_kernel(precise, precise, sharpness) + JITTER * torch.eye(len(landmarks)))
        moments = torch.zeros(2, len(landmarks), classes, dtype=torch.float64)
        products = torch.zeros(2, dtype=torch.float64)
        for rows in torch.arange(len(labels)).split(LANDMARKS):
            similar = roots[rows] * _kernel(features[rows].double(), precise, sharpness)
            truth = F.one_hot(labels[rows], classes) - 1 / classes
            targets = roots[rows] * torch.stack([truth, _opinion(task, features[rows])])  # [2, n, K]
            system += similar.T @ similar
            moments += similar.T @ targets
            products += (targets * targets[1]).sum(dim=(1, 2))
        fitted_truth, fitted_opinion = torch.cholesky_solve(moments, torch.linalg.cholesky(system))

        # Generalised least squares: how far zero-shot explains what the kernel cannot. Near 0 for idle names.
        agreement, variance = (products - (moments * fitted_opinion).sum(dim=(1, 2))) / RIDGE + TRUST_PRIOR
        trust = (agreement / variance).clamp(0, MOST_TRUST)
        coefficients = (fitted_truth - trust * fitted_opinion).float()
        return {
            "landmarks": landmarks,
            "sharpness": sharpness,
            "coefficients": coefficients,
            "trust": trust.float(),
        }

    def scorer(self, weights: Weights, task: Task) -> Scorer:
        def score(batch: Embedded) -> Tensor:
            similar = _kernel(unit(batch.features), weights["landmarks"], weights["sharpness"])
            return SCALE * (
                weights["trust"] * _opinion(task, batch.features) + similar @ weights["coefficients"]
            )

        return score


def _kernel(features: Tensor, landmarks: Tensor, sharpness: Tensor) -> Tensor:
    """Unit vectors [n, D] and [M, D] -> [n, M]."""
    return (features @ landmarks.T).sub_(1).mul_(sharpness).exp_()


def _opinion(task: Task, features: Tensor) -> Tensor:
    """Zero-shot's softened probabilities, centred."""
    return (task.zero_shot(features) / SOFTENING).softmax(dim=-1) - 1 / len(task.classes)
