"""The forms in which an image is handed over, each reduced to a file's bytes or a PIL image."""

import binascii
import os
import re
from base64 import b64decode
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from calclip.errors import CalclipError, InvalidImage, TooLarge
from calclip.limits import MAX_PIXELS

type ImageSource = (
    str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | Image.Image | NDArray[Any]
)

MAX_FILE_BYTES = 8 * MAX_PIXELS  # uncompressed 16-bit RGBA


def content(source: ImageSource) -> bytes | Image.Image:
    match source:
        case Image.Image():
            return source
        case bytes() | bytearray() | memoryview():
            return bytes(source)
        case str() | os.PathLike():
            return file_bytes(Path(source))
        case np.ndarray():
            return _from_array(source)
        case _ if hasattr(source, "read"):
            return _from_file(source)
    raise InvalidImage(
        f"A {type(source).__name__} is not an image. Give a path, bytes, an open file, a PIL image or a NumPy array."
    )


def each_image(images: Iterable[ImageSource] | ImageSource) -> Iterator[ImageSource | CalclipError]:
    """The images of a collection, or a lone image, which can often be iterated too.

    A file is read and an array copied before the next is asked for: a generator may close or reuse them.
    """
    given: Any = images
    if isinstance(given, np.ndarray):
        lone = given.ndim in (2, 3)
    else:
        lone = isinstance(given, str | bytes | bytearray | memoryview) or hasattr(given, "read")
    for image in [given] if lone or not isinstance(given, Iterable) else given:
        try:
            yield content(image) if isinstance(image, np.ndarray) or hasattr(image, "read") else image
        except CalclipError as error:
            yield error


def file_bytes(path: Path) -> bytes:
    try:
        _check_length(path.stat().st_size)
        return path.read_bytes()
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InvalidImage(f"Cannot read {str(path)[:200]!r}: {cause}. Check the path.") from error


def from_base64(text: str) -> bytes:
    """Decode either base64 alphabet, with or without padding, line breaks and a data-URL prefix."""
    text = text.strip()
    if re.match(r"[a-z][a-z0-9+.-]{0,20}://", text, re.IGNORECASE):
        raise InvalidImage("The service never fetches a URL. Download the image and send its bytes.")
    if text[:5].lower() == "data:":
        text = unquote(text.partition(",")[2])
    try:
        digits = text.encode("ascii").translate(bytes.maketrans(b"-_", b"+/"), b" \t\r\n").rstrip(b"=")
        return b64decode(digits + b"=" * (-len(digits) % 4), validate=True)
    except (UnicodeEncodeError, binascii.Error) as error:
        raise InvalidImage(
            "The image is not valid base64. Send the file's bytes as base64 or a data URL, not its name."
        ) from error


def _from_file(file: IO[bytes]) -> bytes:
    """From its start, as Pillow reads it: a buffer that has just been written stands at its end."""
    try:
        if getattr(file, "seekable", bool)():
            file.seek(0)
        if isinstance(file.read(0), str):
            raise ValueError("it is open as text")
        data = bytearray()
        while chunk := file.read(2**20):
            data += chunk
            _check_length(len(data))
    except (OSError, ValueError) as error:
        raise InvalidImage(f"Cannot read the file: {error}. Open it with mode 'rb'.") from error
    return bytes(data)


def _from_array(array: NDArray[Any]) -> Image.Image:
    """Other types are refused: they do not say which level is white."""
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (4,)):
        raise InvalidImage(
            f"An array of {array.dtype} with shape {array.shape} is not an image. Give uint8 levels from 0 to 255, "
            "as [height, width] or [height, width, 3 or 4] in RGB(A) order."
        )
    return Image.fromarray(np.array(array[..., 0] if array.shape[2:] == (1,) else array, order="C"))


def _check_length(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise TooLarge(f"The file is past the limit of {MAX_FILE_BYTES:,} bytes. Scale the image down.")
