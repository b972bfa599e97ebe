"""CLIP-Adapter (Gao et al., IJCV 2024): g = rho ReLU(W2 ReLU(W1 f)) + (1 - rho) f, scored against the text."""

from torch import Tensor

from calclip.methods.base import Method, Weights, generator, linear_init
from calclip.methods.recipe import Recipe
from calclip.support.embedded import Embedded, Scorer
from calclip.support.support_set import Support
from calclip.support.task import Task

RHO = 0.2


class ClipAdapter(Method):
    trained = ("down", "up")
    unseen_classes = True

    def initial(self, task: Task, support: Support, recipe: Recipe) -> Weights:
        size, random = task.prototypes.shape[1], generator(recipe)
        return {
            "down": linear_init(random, size // 4, size, inputs=size),
            "up": linear_init(random, size, size // 4, inputs=size // 4),
        }

    def scorer(self, weights: Weights, task: Task) -> Scorer:
        def score(batch: Embedded) -> Tensor:
            change = ((batch.features @ weights["down"].T).relu() @ weights["up"].T).relu()
            return task.zero_shot(RHO * change + (1 - RHO) * batch.features)

        return score
