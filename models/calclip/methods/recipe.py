"""The choices behind one training run."""

from collections.abc import Sequence
from typing import Annotated, TypedDict, Unpack

from pydantic import BaseModel, Field

from calclip.choices import Loss
from calclip.names import DEFAULT_TEMPLATES
from calclip.validation import validated

OWN = "Default: the method's own."
SOME_METHODS = "only some methods read it"
NEEDED = "once it is set, a release that does not know it must refuse the adapter"


class RecipeOptions(TypedDict, total=False):
    """`Recipe`'s fields as keyword arguments, for type checkers. A test holds the two together."""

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
    """The one list of training's options. The command line makes its own from these fields and descriptions."""

    method: str = Field(
        default="auto",
        description="auto, linear-probe, clap, taskres, clip-adapter, tip-adapter, tip-adapter-f, gda, coop, "
        "cocoop or maple; or zero-shot, which fits only the calibration.",
    )
    loss: Loss = Field(default="ce", description="For the methods that take gradient steps.")
    templates: tuple[str, ...] = Field(
        default=DEFAULT_TEMPLATES,
        min_length=1,
        description="A prompt with {} for the class name. Repeat it to ensemble.",
    )
    shots: int | None = Field(default=None, gt=0, description="Use at most this many images of each class.")
    seed: int = Field(default=0, ge=0, lt=2**63, description="Decides the views, the folds and the shots.")
    coverage: float = Field(
        default=0.9, gt=0, lt=1, description="How often the prediction set should hold the true class."
    )
    crops: int = Field(default=0, ge=0, description="Also train on this many random crops of each image.")
    crop_area: float = Field(
        default=0.08, gt=0, le=1, description="The smallest crop, as a share of the image."
    )
    epochs: Annotated[int | None, SOME_METHODS] = Field(default=None, gt=0, description=OWN)
    learning_rate: Annotated[float | None, SOME_METHODS] = Field(default=None, gt=0, description=OWN)
    batch_size: Annotated[int | None, SOME_METHODS] = Field(default=None, gt=0, description=OWN)
    penalty_weight: Annotated[float | None, SOME_METHODS] = Field(
        default=None, ge=0, description="For --loss penalty. Default: by class count."
    )
    context_tokens: Annotated[int | None, SOME_METHODS] = Field(
        default=None, gt=0, description="Start CoOp or CoCoOp from N random vectors."
    )
    prompt_depth: Annotated[int | None, SOME_METHODS] = Field(
        default=None, gt=0, description="MaPLe's prompted blocks. Default: 3."
    )

    def special(self) -> list[str]:
        """The options that are set and that only some methods read."""
        fields = Recipe.model_fields.items()
        return [
            name
            for name, field in fields
            if SOME_METHODS in field.metadata and getattr(self, name) != field.default
        ]

    @classmethod
    def of(cls, **options: Unpack[RecipeOptions]) -> "Recipe":
        return validated(cls, options)
