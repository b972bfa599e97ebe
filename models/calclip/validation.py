"""pydantic checks what a caller passes; this turns its complaint into one line with a suggestion."""

import reprlib
from collections.abc import Callable, Mapping
from functools import cache
from itertools import islice
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from calclip.errors import InvalidInput, listed, suggestion

T = TypeVar("T")

MOST_FIELDS = 64  # more than any model has, so among this many there is an unknown one to complain of

_validator: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def validated[T](kind: type[T], values: Mapping[str, Any]) -> T:
    validator = _validator(kind)
    try:
        result: T = validator.validate_python(dict(islice(values.items(), MOST_FIELDS)))
    except ValidationError as error:
        # A misspelt field also shows as a missing one, and the misspelling is the cause.
        first = min(error.errors(), key=lambda problem: problem["type"] == "missing")
        field = listed(first["loc"][:1])
        if first["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            known = validator.json_schema().get("properties", ())
            raise InvalidInput(f"Unknown field {field}. {suggestion(str(first['loc'][-1]), known)}") from None
        if first["type"] == "missing":
            raise InvalidInput(f"The field {field} is missing. Add it.") from None
        raise InvalidInput(f"{field} cannot be {reprlib.repr(first['input'])}. {first['msg']}.") from None
    return result
