"""An option of the command line for each field of the recipe."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, get_origin

from pydantic.fields import FieldInfo
from typer import Option

from calclip.methods.recipe import Recipe

FLAGS = {"templates": "--template"}  # given once for each item


def with_recipe_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command's `**options` receive those that the user gave."""

    @wraps(command)
    def run(**given: Any) -> None:
        command(
            **{
                name: value
                for name, value in given.items()
                if value is not None or name not in Recipe.model_fields
            }
        )

    own = [one for one in inspect.signature(command).parameters.values() if one.kind != one.VAR_KEYWORD]
    parameters = [*own, *(_parameter(name, field) for name, field in Recipe.model_fields.items())]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {one.name: one.annotation for one in parameters}
    return run


def _parameter(name: str, field: FieldInfo) -> inspect.Parameter:
    repeated = get_origin(field.annotation) in (tuple, dict)
    kind: Any = list[str] if repeated else field.annotation
    default = ", ".join(map(str, field.default)) if repeated else field.default
    text = (
        field.description
        if default in (None, "")
        else f"{field.description} Default: {default}".rstrip(".") + "."
    )
    option = Option(FLAGS.get(name, "--" + name.replace("_", "-")), help=text)
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )
