"""The classes to tell apart, and what zero-shot makes of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from calclip.backbone.backbone import Backbone
from calclip.support.embedded import unit
from calclip.support.prompts import Prompts


@dataclass(frozen=True, eq=False)
class Task:
    backbone: Backbone
    classes: tuple[str, ...]
    templates: tuple[str, ...]
    prototypes: Tensor  # [K, D], the raw zero-shot class embeddings

    @classmethod
    def of(cls, backbone: Backbone, classes: Sequence[str], templates: Sequence[str]) -> "Task":
        return cls(backbone, tuple(classes), tuple(templates), backbone.prototypes(classes, templates))

    def head(self, prototypes: Tensor) -> Callable[[Tensor], Tensor]:
        """Raw features [B, D] -> logits [B, K]: the logit scale times the cosine to each of `prototypes`."""
        matrix = self.backbone.scale * unit(prototypes).T
        return lambda features: unit(features) @ matrix

    @cached_property
    def zero_shot(self) -> Callable[[Tensor], Tensor]:
        return self.head(self.prototypes)

    @cached_property
    def prompts(self) -> Prompts:
        return Prompts(self.backbone, self.classes, self.templates)
