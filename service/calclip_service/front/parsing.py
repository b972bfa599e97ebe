"""The three forms of a classify request, reduced to one set of fields."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, TypeVar

import orjson
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from calclip.errors import InvalidInput, LimitExceeded
from calclip.limits import MAX_PROMPTS
from calclip.names import split_classes
from calclip.validation import validated
from calclip_service.front.limits import MAX_BATCH_IMAGES, MAX_BODY_BYTES
from calclip_service.front.schemas import BatchRequest, Options

T = TypeVar("T", bound=Options)

LISTS = ("classes", "templates", "images")


async def read_json(request: Request) -> Any:
    try:
        return orjson.loads((await request.body()).removeprefix(b"\xef\xbb\xbf"))
    except orjson.JSONDecodeError as error:
        raise InvalidInput(f"The body is not valid JSON ({error}). Correct it.") from None


async def read_request(request: Request, kind: type[T]) -> T:
    """Options may also stand in the query, whatever the body is; the body's win."""
    media = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    body = await request.body()
    image = "images" if kind is BatchRequest else "image"
    # `curl -d` labels its JSON as a form, and no image format starts with a brace.
    if media == "application/json" or body.startswith(b"{"):
        if not isinstance(fields := await read_json(request), dict):
            raise InvalidInput(
                f'The body must be a JSON object, such as {{"{image}": ..., "classes": [...]}}.'
            )
    elif media == "multipart/form-data":
        fields = _grouped(
            (image if name == "image" else name, value) for name, value in await _parts(request)
        )
    else:
        fields = _grouped([(image, body)] if body else [])
    fields = _grouped(request.query_params.multi_items()) | fields
    for name in LISTS:
        if isinstance(lone := fields.get(name), str | bytes):
            fields[name] = [lone] if name == "images" or isinstance(lone, bytes) else _split(name, lone)
        most = MAX_BATCH_IMAGES if name == "images" else MAX_PROMPTS
        if isinstance(many := fields.get(name), list) and len(many) > most:
            raise LimitExceeded(f"{len(many):,} {name} is past the limit of {most:,}. Send fewer.")
    return validated(kind, fields)


async def _parts(request: Request) -> list[tuple[str, str | bytes]]:
    parser = MultiPartParser(
        request.headers,
        request.stream(),
        max_files=MAX_BATCH_IMAGES,
        max_fields=MAX_PROMPTS,
        max_part_size=MAX_BODY_BYTES,
    )
    parser.spool_max_size = MAX_BODY_BYTES  # the body is in memory already, and no image goes to disk
    try:
        form = await parser.parse()
    except MultiPartException as error:
        raise InvalidInput(f"The form cannot be read. {error.message}") from None
    try:
        return [(name, await v.read() if isinstance(v, UploadFile) else v) for name, v in form.multi_items()]
    finally:
        await form.close()


def _grouped(pairs: Iterable[tuple[str, str | bytes]]) -> dict[str, Any]:
    """Repeated fields become a list. A blank field, as forms send them, is one left out."""
    groups: dict[str, list[str | bytes]] = {}
    for name, value in pairs:
        groups.setdefault(name, []).append(value)
    if len(groups.get("image", ())) > 1:
        raise InvalidInput("/classify takes one image. Send several to /classify/batch.")
    return {
        name: values if len(values) > 1 else values[0] for name, values in groups.items() if values != [""]
    }


def _split(name: str, text: str) -> Any:
    if name == "classes":
        return split_classes(text)
    with suppress(orjson.JSONDecodeError):
        if isinstance(templates := orjson.loads(text), list):
            return templates
    return [text]  # a template may hold commas
