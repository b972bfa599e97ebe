"""CoCoOp (Zhou et al., CVPR 2022): CoOp whose context is shifted by a small network of the image."""

import torch
import torch.nn.functional as F
from torch import Tensor

from calclip.methods.base import Weights, generator, linear_init
from calclip.methods.coop import CoOp
from calclip.methods.descent import Schedule
from calclip.methods.recipe import Recipe
from calclip.support.embedded import Embedded, Scorer, unit
from calclip.support.support_set import Support
from calclip.support.task import Task

CONTEXTS_AT_ONCE = 8  # bounds the text tower's activations


class CoCoOp(CoOp):
    trained = ("context", "down", "down_bias", "up", "up_bias")
    schedule = Schedule(rate=0.002, batch=4, steps=300, weight_decay=5e-4)
    costly_scoring = True

    def check(self, task: Task, recipe: Recipe) -> None:
        super().check(task, recipe)
        task.prompts.check_per_image("CoCoOp")

    def initial(self, task: Task, support: Support, recipe: Recipe) -> Weights:
        size, width, random = task.prototypes.shape[1], task.prompts.lead.shape[1], generator(recipe)
        hidden = max(1, size // 16)
        return super().initial(task, support, recipe) | {
            "down": linear_init(random, hidden, size, inputs=size),
            "down_bias": linear_init(random, hidden, inputs=size),
            # Zero, so that training starts at zero-shot. PyTorch's default shift drowns the context's words.
            "up": torch.zeros(width, hidden),
            "up_bias": torch.zeros(width),
        }

    def scorer(self, weights: Weights, task: Task) -> Scorer:
        task.prompts.check_per_image("CoCoOp")
        task.prompts.trees(len(weights["context"]))  # a prompt that is too long is refused before any image

        def score(batch: Embedded) -> Tensor:
            features = unit(batch.features)
            hidden = F.linear(features, weights["down"], weights["down_bias"]).relu()
            contexts = weights["context"] + F.linear(hidden, weights["up"], weights["up_bias"])[:, None]
            texts = torch.cat([task.prompts.encode(part) for part in contexts.split(CONTEXTS_AT_ONCE)])
            return task.backbone.scale * torch.einsum("bd,bkd->bk", features, unit(texts))

        return score
