"""A linear probe that starts at the text embeddings (ZS-LP): l_k = s cos(f, w_k)."""

from calclip.methods.base import Method, Weights
from calclip.methods.recipe import Recipe
from calclip.support.embedded import Scorer
from calclip.support.support_set import Support
from calclip.support.task import Task


class LinearProbe(Method):
    trained = ("prototypes",)

    def initial(self, task: Task, support: Support, recipe: Recipe) -> Weights:
        # Raw, not unit: the same rate would turn unit vectors about 100 times faster.
        return {"prototypes": task.prototypes.clone()}

    def scorer(self, weights: Weights, task: Task) -> Scorer:
        head = task.head(weights["prototypes"])
        return lambda batch: head(batch.features)
