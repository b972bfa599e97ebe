"""The default method: kernel ridge regression of what zero-shot gets wrong, plus a linear discriminant.

    l = SCALE (trust softmax(z / SOFTENING) + sum_j kernel(f, landmark_j) coefficients_j + slopes f + offsets)

f is the backbone's embedding, joined with the companion's where there is one; z reads the backbone's alone.
The kernel term fades with distance from the support set, which leaves zero-shot. It regresses every wrong class
to the same value, so the discriminant is there to tell near misses from far ones. Both fits are closed-form.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from calclip.calibration.correction import Correction, skill
from calclip.methods.base import Method, Weights
from calclip.methods.gda import discriminant
from calclip.methods.recipe import Recipe
from calclip.support.balance import class_weights, in_turns
from calclip.support.embedded import Embedded, Scorer
from calclip.support.joining import joined, tower_gains
from calclip.support.support_set import Support
from calclip.support.task import Task

# Chosen by measurement, once for all tasks.
SHARPNESS = 1.6  # of the kernel, per mean cosine distance between views
RIDGE = 0.3
CLEAN_WEIGHT = 2.0  # against each other view
SOFTENING = 2.5
DISCRIMINANT = 0.8  # its weight against the regression, where zero-shot has no skill
SCALE = 10.0  # from regressed class indicators to logits
ONE_SHOT_GAIN = 1.3  # on the logits, with many classes
TRUST_PRIOR = 0.5  # the weight of the belief that trust is 1, which counts only with very few images
MOST_TRUST = 4.0
LANDMARKS = 2048  # up to this many views the regression is exact; past it the cost is linear (Nystroem)
JITTER = 1e-4  # keeps the system definite when two landmarks coincide


class Auto(Method):
    learns_from = ("clean", "crop", "corrupted")
    options = ("companion",)
    doubts_labels = True

    def initial(self, task: Task, support: Support, recipe: Recipe) -> Weights:
        gains = tower_gains(support)
        features, labels, classes = (
            joined(support, gains).flatten(0, 1),
            support.row_labels,
            len(task.classes),
        )
        balance = class_weights(support.labels)
        views = torch.tensor([CLEAN_WEIGHT if view.kind == "clean" else 1.0 for view in support.views])
        landmarks = features[in_turns(labels, recipe.seed)[:LANDMARKS]]
        sharpness = SHARPNESS / features.var(dim=0).sum().clamp(min=1e-4)
        # With equal totals, the fit of a very small class still reaches no further than its own images.
        power = 1 + support.labels.unique(return_counts=True)[1].min() ** -0.5
        row_weights = ((balance / balance.max()).pow(power)[:, None] * views).flatten()
        coefficients, trust = _regress(task, support, features, row_weights, landmarks, sharpness)

        # The discriminant is brittle under a change of style, so it gives way where zero-shot is right already.
        share = DISCRIMINANT * (1 - skill(task.zero_shot(support.features[:, 0]), support.labels, balance))
        slopes, offsets = discriminant(features, labels, classes)
        slopes, offsets = slopes - slopes.mean(dim=0), offsets - offsets.mean()
        peak = F.linear(features, slopes, offsets).amax(dim=1).mean().clamp(min=1e-6)
        linear = share * (1 - 1 / classes) / peak
        terms = {
            "coefficients": coefficients,
            "trust": trust,
            "slopes": linear * slopes,
            "offsets": linear * offsets,
        }
        scaled = {name: SCALE / (1 + share) * term for name, term in terms.items()}
        return {"landmarks": landmarks, "sharpness": sharpness, **scaled} | (
            {} if gains is None else {"gains": gains}
        )

    def prior(self, classes: int) -> Correction:
        return Correction(gain=ONE_SHOT_GAIN - 1 / classes, zero_shot_power=0, adapted_power=0)

    def scorer(self, weights: Weights, task: Task) -> Scorer:
        def score(batch: Embedded) -> Tensor:
            features = joined(batch, weights.get("gains"))
            local = _kernel(features, weights["landmarks"], weights["sharpness"]) @ weights["coefficients"]
            linear = F.linear(features, weights["slopes"], weights["offsets"])
            return weights["trust"] * _opinion(task, batch.features) + local + linear

        return score


def _regress(
    task: Task, support: Support, features: Tensor, weights: Tensor, landmarks: Tensor, sharpness: Tensor
) -> tuple[Tensor, Tensor]:
    """The coefficients [M, K] and the trust that best give the class indicators of unit features [n, D]."""
    classes, landmarks, roots = len(task.classes), landmarks.double(), weights.sqrt()[:, None]
    labels = support.row_labels
    system = RIDGE * (_kernel(landmarks, landmarks, sharpness) + JITTER * torch.eye(len(landmarks)))
    moments = torch.zeros(2, len(landmarks), classes, dtype=torch.float64)
    products = torch.zeros(2, dtype=torch.float64)
    for rows in torch.arange(len(labels)).split(LANDMARKS):
        similar = roots[rows] * _kernel(features[rows].double(), landmarks, sharpness)
        truth = F.one_hot(labels[rows], classes) - 1 / classes
        targets = roots[rows] * torch.stack([truth, _opinion(task, support.row_features[rows])])  # [2, n, K]
        system += similar.T @ similar
        moments += similar.T @ targets
        products += (targets * targets[1]).sum(dim=(1, 2))
    fitted_truth, fitted_opinion = torch.cholesky_solve(moments, torch.linalg.cholesky(system))

    # Generalised least squares: how far zero-shot explains what the kernel cannot.
    agreement, variance = (products - (moments * fitted_opinion).sum(dim=(1, 2))) / RIDGE + TRUST_PRIOR
    trust = (agreement / variance).clamp(0, MOST_TRUST)
    return (fitted_truth - trust * fitted_opinion).float(), trust.float()


def _kernel(features: Tensor, landmarks: Tensor, sharpness: Tensor) -> Tensor:
    """exp(sharpness (cosine - 1)), for unit vectors [n, D] and [M, D] -> [n, M]."""
    return (features @ landmarks.T).sub_(1).mul_(sharpness).exp_()


def _opinion(task: Task, features: Tensor) -> Tensor:
    """Zero-shot's softened probabilities, centred."""
    return (task.zero_shot(features) / SOFTENING).softmax(dim=-1) - 1 / len(task.classes)
