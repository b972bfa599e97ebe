"""The plain model: l = z. As an adapter, it gets a calibration and a reference for a fixed class list."""

from calclip.methods.base import Method, Scorer, Weights
from calclip.recipe import Recipe
from calclip.task import Support, Task


class ZeroShot(Method):
    unseen_classes = True

    def initial(self, task: Task, support: Support, recipe: Recipe) -> Weights:
        return {}

    def scorer(self, weights: Weights, task: Task) -> Scorer:
        return lambda batch: task.zero_shot(batch.features)
