"""pydantic checks what a caller passes; this turns its complaint into one line with a suggestion."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from calclip.errors import InvalidInput, listed, suggestion

T = TypeVar("T")


_validator: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def validated(kind: type[T], values: Mapping[str, Any]) -> T:
    validator = _validator(kind)
    try:
        result: T = validator.validate_python(values)
    except ValidationError as error:
        # A misspelt field also shows as a missing one, and the misspelling is the cause.
        first = min(error.errors(), key=lambda problem: problem["type"] == "missing")
        field = listed([".".join(map(str, first["loc"]))])
        if first["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            known = validator.json_schema().get("properties", ())
            raise InvalidInput(f"Unknown field {field}. {suggestion(str(first['loc'][-1]), known)}") from None
        if first["type"] == "missing":
            raise InvalidInput(f"The field {field} is missing. Add it.") from None
        raise InvalidInput(f"{field} cannot be {listed([first['input']])}. {first['msg']}.") from None
    return result
