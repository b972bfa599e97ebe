"""A trained adapter: a card that describes it, and its tensors. `store` reads and writes the folder."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import safetensors.torch
from pydantic import BaseModel
from torch import Tensor

from calclip.backbone.backbone import Backbone
from calclip.calibration.correction import Fitted
from calclip.calibration.reference import Reference
from calclip.errors import AdapterError
from calclip.methods.base import Weights
from calclip.methods.recipe import Recipe
from calclip.support.task import Task

FORMAT = 1


class Card(BaseModel, frozen=True, allow_inf_nan=False):
    format: int = FORMAT
    backbone: str
    backbone_digest: str
    classes: tuple[str, ...]
    recipe: Recipe
    calibration: Fitted | None  # None where there was nothing to hold out
    reference: Reference | None


@dataclass(frozen=True, eq=False)
class Adapter:
    card: Card
    weights: Weights  # the method's own
    prototypes: Tensor  # [K, D], zero-shot's; stored so that loading runs no text tower
    known: Tensor  # [N, D], the unit embeddings that familiarity is measured against
    name: str = "adapter"

    def serialised_tensors(self) -> bytes:
        tensors = {f"method.{name}": tensor for name, tensor in self.weights.items()}
        tensors |= {"prototypes": self.prototypes, "known": self.known}
        return safetensors.torch.save({name: tensor.contiguous().clone() for name, tensor in tensors.items()})

    @classmethod
    def from_serialised(cls, card: Card, data: bytes, name: str) -> "Adapter":
        tensors = safetensors.torch.load(data)
        prototypes, known = tensors.pop("prototypes"), tensors.pop("known")
        weights = {key.removeprefix("method."): tensor for key, tensor in tensors.items()}
        return cls(card, weights, prototypes, known, name)

    @cached_property
    def version(self) -> str:
        return hashlib.sha256(self.card.model_dump_json().encode() + self.serialised_tensors()).hexdigest()[
            :8
        ]

    def task(self, backbone: Backbone) -> Task:
        if backbone.digest != self.card.backbone_digest:
            raise AdapterError(
                f"Adapter {self.name!r} was trained on {self.card.backbone}, and {backbone.name} has other "
                "weights or settings. Use that backbone, or train the adapter again."
            )
        return Task(backbone, self.card.classes, self.card.recipe.templates, self.prototypes)
