"""CoOp (Zhou et al., IJCV 2022): the words before the class name are learned vectors, shared by all classes."""

import torch

from calclip.errors import LimitExceeded
from calclip.methods.base import Method, Weights, generator
from calclip.methods.descent import Schedule
from calclip.methods.recipe import Recipe
from calclip.support.embedded import Scorer
from calclip.support.support_set import Support
from calclip.support.task import Task

PROMPT_STD = 0.02


class CoOp(Method):
    trained: tuple[str, ...] = ("context",)
    schedule = Schedule(rate=0.002, batch=32, steps=400, weight_decay=5e-4)
    options = ("context_tokens",)
    unseen_classes = True
    costly_training = True

    def check(self, task: Task, recipe: Recipe) -> None:
        super().check(task, recipe)
        room = task.backbone.tokenizer([""]).shape[1] - 3  # besides the start, the end and a class's name
        if (recipe.context_tokens or 0) > room:
            raise LimitExceeded(f"A prompt has room for {room} context tokens. Pass fewer --context-tokens.")
        task.prompts.trees(recipe.context_tokens or len(task.prompts.lead))

    def initial(self, task: Task, support: Support, recipe: Recipe) -> Weights:
        lead = task.prompts.lead
        if not recipe.context_tokens:
            return {"context": lead.clone()}
        shape = (recipe.context_tokens, lead.shape[1])
        return {"context": PROMPT_STD * torch.randn(shape, generator=generator(recipe))}

    def scorer(self, weights: Weights, task: Task) -> Scorer:
        head = task.head(task.prompts.encode(weights["context"][None])[0])
        return lambda batch: head(batch.features)
