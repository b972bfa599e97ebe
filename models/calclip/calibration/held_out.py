"""The scores of labelled images that the scoring model was not trained on."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from calclip.calibration.surroundings import Surroundings
from calclip.support.embedded import Scorer
from calclip.support.support_set import Support
from calclip.support.task import Task


@dataclass(frozen=True, eq=False)
class HeldOut:
    """N images in V views. The first view is the clean one, and the others are corrupted."""

    adapted: Tensor  # [N, V, K]
    zero_shot: Tensor  # [N, V, K]
    familiarity: Tensor  # [N, V]
    labels: Tensor  # [N]

    @classmethod
    def score(cls, task: Task, scorer: Scorer, surroundings: Surroundings, images: Support) -> "HeldOut":
        images = images.only(["clean", "corrupted"])
        familiar = images.score(lambda batch: surroundings.familiarity(surroundings.place(batch))[:, None])[
            ..., 0
        ]
        return cls(images.score(scorer), task.zero_shot(images.features), familiar, images.labels)

    @classmethod
    def join(cls, parts: Sequence["HeldOut"]) -> "HeldOut":
        return cls(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))

    def images(self, chosen: Tensor) -> "HeldOut":
        return HeldOut(*(column[chosen] for column in vars(self).values()))

    @property
    def clean(self) -> tuple[Tensor, Tensor, Tensor]:
        """The arguments of `Correction.apply`, for the clean views."""
        return self.adapted[:, 0], self.zero_shot[:, 0], self.familiarity[:, 0]
