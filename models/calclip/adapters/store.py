"""The adapter folder. Weights are named by content and adapter.json is replaced last, so an update is atomic."""

import hashlib
import json
import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock
from pydantic import ValidationError

from calclip.adapters.adapter import FORMAT, Adapter, Card
from calclip.choices import ZERO_SHOT
from calclip.errors import AdapterError
from calclip.methods.registry import METHODS
from calclip.names import is_unicode

CARD, PREVIOUS_CARD = "adapter.json", "adapter.previous.json"
_WEIGHTS = re.compile(r"weights-[0-9a-f]{16}\.safetensors")

PathLike = str | os.PathLike[str]


def _weights_name(data: bytes) -> str:
    return f"weights-{hashlib.sha256(data).hexdigest()[:16]}.safetensors"


def _served_name(folder: Path) -> str:
    return Path(os.path.normpath(folder.absolute())).name  # of a link, not of its target


def check_name(name: str) -> None:
    if name.startswith(".") or name.partition(":")[0] == ZERO_SHOT or not is_unicode(name):
        raise AdapterError(
            f"An adapter is served under its folder's name, and {name!r} cannot be. Choose another."
        )


def check_destination(folder: PathLike) -> None:
    """Refuse a path that holds anything but an adapter."""
    folder = Path(folder)
    check_name(_served_name(folder))
    if folder.exists() and not folder.is_dir():
        raise AdapterError(f"{folder} is a file, and an adapter is a folder. Choose another --out.")
    names = [path.name for path in folder.glob("[!.]*")]
    if names and not any(_WEIGHTS.fullmatch(name) for name in names):
        raise AdapterError(
            f"{folder} holds other files and no adapter. Choose a new or empty folder for --out."
        )
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise AdapterError(f"Cannot write in {nearest}. Check its permissions, or choose another folder.")


def save_adapter(adapter: Adapter, folder: PathLike, replacing: str | None = None) -> Adapter:
    """Write the adapter, keep the version before it, and return it under the folder's name.

    With `replacing`, the folder must still hold that version.
    """
    folder = Path(folder)
    check_destination(folder)
    data = adapter.serialised_tensors()
    recipe = adapter.card.recipe
    head = {
        "format": FORMAT,
        "version": adapter.version,
        "method": recipe.method,
        "templates": recipe.templates,
    }
    document = head | adapter.card.model_dump(mode="json", exclude={"recipe": {"method", "templates"}})
    text = json.dumps(document | {"weights": _weights_name(data)}, indent=2, ensure_ascii=False).encode()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            if replacing and load_adapter(folder).version != replacing:
                raise AdapterError(
                    f"{folder} got a new version in the meantime, which is kept. Run this again."
                )
            _write(folder / _weights_name(data), data)
            if (folder / CARD).exists() and (earlier := (folder / CARD).read_bytes()) != text:
                _write(folder / PREVIOUS_CARD, earlier)
            _write(folder / CARD, text)
            cards = b"".join(path.read_bytes() for path in folder.glob("adapter*.json"))
            for path in folder.iterdir():
                if _WEIGHTS.fullmatch(path.name) and path.name.encode() not in cards:
                    path.unlink()
    except OSError as error:
        raise AdapterError(
            f"Cannot write {folder}: {error.strerror}. Any earlier version is intact."
        ) from error
    return replace(adapter, name=_served_name(folder))


def _write(path: Path, data: bytes) -> None:
    partial = path.with_name(".partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        with suppress(FileNotFoundError):
            partial.unlink()


def load_adapter(folder: PathLike) -> Adapter:
    folder = Path(folder)
    if not (folder / CARD).is_file():
        raise AdapterError(f"{folder} has no {CARD}. Give a folder that `calclip train` wrote.")
    try:
        document = json.loads((folder / CARD).read_bytes())
        if document["format"] != FORMAT:
            raise AdapterError(f"{folder} is in format {document['format']}, not {FORMAT}. Upgrade calclip.")
        document["recipe"] |= {"method": document["method"], "templates": document["templates"]}
        card = Card.model_validate(document)
        if card.recipe.method not in METHODS:
            raise AdapterError(f"{folder} uses the unknown method {card.recipe.method!r}. Upgrade calclip.")
        name = document["weights"]
        if not _WEIGHTS.fullmatch(name) or _weights_name(data := (folder / name).read_bytes()) != name:
            raise ValueError(f"{name} does not match its digest")
        adapter = Adapter.from_serialised(card, data, _served_name(folder))
        if len(adapter.prototypes) != len(card.classes):
            raise ValueError(
                f"it lists {len(card.classes)} classes and has weights for {len(adapter.prototypes)}"
            )
        return adapter
    except ValidationError as error:
        cause = "{loc}: {msg}".format_map(error.errors()[0])
    except (OSError, ValueError, KeyError, TypeError) as error:
        cause = f"{type(error).__name__}: {error}"
    raise AdapterError(f"Adapter {folder} is damaged ({cause}). Restore it, or train it again.")
