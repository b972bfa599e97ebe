"""The fields of a multipart form or a query string. Text must be UTF-8: a guess would score other names."""

import io
from typing import cast
from urllib.parse import parse_qsl

from python_multipart.multipart import Field, File, FormParser, parse_options_header

from calclip.errors import InvalidInput, LimitExceeded, listed
from calclip.limits import MAX_PROMPTS
from calclip_service.front.limits import MAX_BODY_BYTES

Pairs = list[tuple[str, str | bytes]]


def form_fields(content_type: str, body: bytes) -> Pairs:
    """An image comes as bytes, unless it was sent as a plain field of base64. All else comes as text."""
    pairs: Pairs = []
    ended = []

    def add(raw_name: bytes | None, value: bytes, plain: bool) -> None:
        if len(pairs) >= MAX_PROMPTS:
            raise LimitExceeded(f"The form is past the limit of {MAX_PROMPTS:,} fields. Send fewer.")
        name = (raw_name or b"").decode(errors="replace")
        binary = name in ("image", "images") and not (plain and value.isascii())
        # A file under another name is most often the image, and then the name is what to complain of.
        binary |= not plain and name not in ("classes", "templates") and b"\0" in value
        try:
            pairs.append((name, value if binary else value.decode("utf-8-sig")))
        except UnicodeDecodeError:
            raise InvalidInput(f"The field {listed([name])} is not UTF-8 text. Send it as UTF-8.") from None

    def on_field(field: Field) -> None:
        add(field.field_name, field.value or b"", plain=True)

    def on_file(file: File) -> None:
        add(file.field_name, cast(io.BytesIO, file.file_object).getvalue(), plain=False)

    boundary = parse_options_header(content_type)[1].get(b"boundary")
    in_memory = {"MAX_MEMORY_FILE_SIZE": MAX_BODY_BYTES}  # no image goes to disk
    try:
        FormParser(
            "multipart/form-data", on_field, on_file, lambda: ended.append(True), boundary, config=in_memory
        ).write(body)
    except ValueError as error:
        raise InvalidInput(
            f"The form cannot be read ({str(error)[:120]}). Let your HTTP client build it."
        ) from None
    if not ended:
        raise InvalidInput("The form ends before its closing boundary. Send it whole.")
    return pairs


def query_fields(query: bytes) -> Pairs:
    try:
        return list(parse_qsl(query.decode(), keep_blank_values=True, errors="strict"))
    except UnicodeDecodeError:
        raise InvalidInput("The query is not UTF-8 text. Percent-encode it as UTF-8.") from None
