"""The choices behind one training run."""

from collections.abc import Sequence
from typing import TypedDict, Unpack

from pydantic import BaseModel, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from calclip.choices import Loss
from calclip.names import DEFAULT_TEMPLATES
from calclip.validation import validated


class RecipeOptions(TypedDict, total=False):
    method: str
    loss: Loss
    templates: Sequence[str]
    shots: int | None
    seed: int
    coverage: float
    crops: int
    crop_area: float
    epochs: int | None
    learning_rate: float | None
    batch_size: int | None
    penalty_weight: float | None
    context_tokens: int | None
    prompt_depth: int | None


class Recipe(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """What is left as None takes the method's own default."""

    method: str = "auto"
    loss: Loss = "ce"
    templates: tuple[str, ...] = Field(default=DEFAULT_TEMPLATES, min_length=1)
    shots: PositiveInt | None = None
    seed: int = Field(default=0, ge=0, lt=2**63)
    coverage: float = Field(default=0.9, gt=0, lt=1)  # of the prediction set
    crops: NonNegativeInt = 0  # random crops of each image, beside its clean view
    crop_area: float = Field(default=0.08, gt=0, le=1)  # the smallest crop, as a share of the image
    epochs: PositiveInt | None = None
    learning_rate: PositiveFloat | None = None
    batch_size: PositiveInt | None = None
    penalty_weight: NonNegativeFloat | None = None
    context_tokens: PositiveInt | None = None  # random context vectors, in place of the template's words
    prompt_depth: PositiveInt | None = None  # MaPLe's prompted blocks

    @classmethod
    def of(cls, **options: Unpack[RecipeOptions]) -> "Recipe":
        return validated(cls, options)
