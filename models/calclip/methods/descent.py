"""The one gradient loop, which every trained method shares."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from calclip.errors import AdapterError
from calclip.methods.recipe import Recipe
from calclip.progress import track
from calclip.support.support_set import Support

WARM_UP_RATE = 1e-5


@dataclass(frozen=True)
class Schedule:
    rate: float = 0.1
    batch: int = 256
    steps: int = 300  # sets the default epochs, so that training time does not grow with the support set
    weight_decay: float = 0.0
    adam: bool = False
    rate_follows_classes: bool = False

    def for_classes(self, classes: int) -> "Schedule":
        """A class's share of each batch falls as classes are added, so the same steps would underfit.

        The root was chosen on held-out images at 10, 31 and 102 classes.
        """
        factor = min(max(math.sqrt(classes / 10), 1), 10) if self.rate_follows_classes else 1
        return replace(self, rate=self.rate * factor)


@torch.enable_grad()  # whatever the caller set
def descend(
    parameters: Sequence[Tensor],
    objective: Callable[[Tensor], Tensor],
    support: Support,
    schedule: Schedule,
    recipe: Recipe,
) -> None:
    """Minimise `objective(rows)` in place.

    As in the authors' code, an epoch is max(1, N // batch) batches from the shuffled views, the first epoch
    warms up, the rate then falls on a cosine, and the last weights are kept.
    """
    batch, rate = recipe.batch_size or schedule.batch, recipe.learning_rate or schedule.rate
    steps = max(1, len(support) // batch)
    if recipe.epochs:
        epochs = recipe.epochs
    else:
        steps = min(steps, schedule.steps // 10)  # keeps the warm-up to a tenth of the run
        epochs = math.ceil(schedule.steps / steps)
    for parameter in parameters:
        parameter.requires_grad_()
    optimiser = (
        torch.optim.AdamW(parameters, eps=1e-4, weight_decay=schedule.weight_decay)
        if schedule.adam
        else torch.optim.SGD(parameters, momentum=0.9, weight_decay=schedule.weight_decay)
    )
    generator = torch.Generator().manual_seed(recipe.seed)
    for epoch in track(range(epochs), f"Training {recipe.method}"):
        cosine = rate * (1 + math.cos(math.pi * epoch / epochs)) / 2
        optimiser.param_groups[0]["lr"] = WARM_UP_RATE if epoch == 0 and epochs > 1 else cosine
        for rows in torch.randperm(len(support.row_labels), generator=generator).split(batch)[:steps]:
            optimiser.zero_grad()
            objective(rows).backward()
            optimiser.step()
    for parameter in parameters:
        parameter.requires_grad_(False).grad = None
        if not parameter.isfinite().all():
            raise AdapterError(f"Training diverged at learning rate {rate:g}. Pass a lower --learning-rate.")
