"""The plain model: l = z. As an adapter, it gets a calibration and a reference for a fixed class list."""

from calclip.methods.base import Method, Weights
from calclip.methods.recipe import Recipe
from calclip.support.embedded import Scorer
from calclip.support.support_set import Support
from calclip.support.task import Task


class ZeroShot(Method):
    unseen_classes = True

    def initial(self, task: Task, support: Support, recipe: Recipe) -> Weights:
        return {}

    def scorer(self, weights: Weights, task: Task) -> Scorer:
        return lambda batch: task.zero_shot(batch.features)
