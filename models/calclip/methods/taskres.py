"""TaskRes (Yu et al., CVPR 2023): l_k = s cos(f, t_k + alpha r_k), with a learned residual r."""

import torch

from calclip.methods.base import Method, Weights
from calclip.methods.recipe import Recipe
from calclip.support.embedded import Scorer
from calclip.support.support_set import Support
from calclip.support.task import Task

ALPHA = 0.5


class TaskRes(Method):
    trained = ("residuals",)

    def initial(self, task: Task, support: Support, recipe: Recipe) -> Weights:
        return {"residuals": torch.zeros_like(task.prototypes)}

    def scorer(self, weights: Weights, task: Task) -> Scorer:
        head = task.head(task.prototypes + ALPHA * weights["residuals"])
        return lambda batch: head(batch.features)
