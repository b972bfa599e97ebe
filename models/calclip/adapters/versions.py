"""List an adapter's versions, choose the one that is served, and prune."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from calclip.adapters.folder import CARD, PathLike, check_format, locate, read_weights, reading, writing
from calclip.adapters.history import History
from calclip.errors import AdapterError, InvalidInput


@dataclass(frozen=True)
class Version:
    """docs/versions.md describes each field. What a card did not record is None."""

    version: str
    served: bool
    parent: str | None
    created: str | None
    command: str | None
    source: str | None
    data_digest: str | None
    images: int | None
    method: str | None
    classes: int
    accuracy: float | None
    ece: float | None


def versions(adapter: PathLike) -> list[Version]:
    """Every version in the adapter's folder, oldest first."""
    history = _history(adapter)
    return [_described(history, version) for version in history.cards]


def promote(adapter: PathLike, version: str) -> Version:
    """Serve this version."""
    with _changing(adapter) as history:
        return _serve(history, version, back=False)


def rollback(adapter: PathLike) -> Version:
    """Serve the version that was served before this one. A second call goes further back."""
    with _changing(adapter) as history:
        if not history.before:
            raise AdapterError(
                f"{history.folder} has no earlier version to go back to. Choose one with `calclip promote`."
            )
        return _serve(history, history.before[-1], back=True)


def prune(adapter: PathLike, keep: int) -> list[str]:
    """Delete all but the newest `keep` versions, the served one and the one before it. Returns their names."""
    if keep < 0:
        raise InvalidInput(f"Cannot keep {keep} versions. Give 0 or more.")
    with _changing(adapter) as history:
        if not history.served:
            raise AdapterError(f"{history.folder} serves no version. Promote one before you prune.")
        kept = {*list(reversed(history.cards))[:keep], history.served, *history.before[-1:]}
        history.remove(gone := [version for version in history.cards if version not in kept])
        return gone


def _history(adapter: PathLike) -> History:
    folder, version = locate(adapter)
    if version is not None:
        raise InvalidInput(f"{adapter} names one version. Give the adapter's folder, {folder}.")
    if not (history := History.read(folder)).cards:
        raise AdapterError(
            f"{folder} has no {CARD} that can be read. Give a folder that `calclip train` wrote."
        )
    return history


@contextmanager
def _changing(adapter: PathLike) -> Iterator[History]:
    _history(adapter)  # so that no lock file is left in a folder of other things
    with writing(Path(adapter)):
        yield _history(adapter)


def _serve(history: History, version: str, back: bool) -> Version:
    card = history.card(version)
    check_format(history.folder, card)
    with reading(f"{history.folder}@{version}"):
        read_weights(history.folder, card)
    history.serve(version, back=back)
    return _described(history, version)


def _described(history: History, version: str) -> Version:
    card = history.cards[version]
    data, reference = card.get("data") or {}, card.get("reference") or {}
    return Version(
        version=version,
        served=version == history.served,
        parent=card.get("parent"),
        created=card.get("created"),
        command=card.get("command"),
        source=card.get("source"),
        data_digest=data.get("digest"),
        images=data.get("images"),
        method=card.get("method"),
        classes=len(card.get("classes", ())),
        accuracy=reference.get("accuracy"),
        ece=reference.get("ece"),
    )
