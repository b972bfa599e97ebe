"""One bulk run: list the images, leave out those that are done, and write a record for each of the rest."""

import hashlib
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from calclip.choices import ZERO_SHOT
from calclip.errors import CalclipError, InvalidData
from calclip.inference.model import Model
from calclip.inference.prediction import Query, QueryOptions
from calclip.progress import track
from calclip_service.bulk.formats import REVISION, Format
from calclip_service.bulk.output import resumed, standard_output
from calclip_service.front.replies import error_body, prediction_fields


@dataclass(frozen=True)
class Tally:
    classified: int
    failed: int
    earlier: int  # of these images, in the file already


class Backlog:
    """The images still to do, by key. It lies in a temporary file, so memory does not grow with it."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE images (key TEXT UNIQUE, path BLOB)")

    def add(self, key: str, path: Path) -> None:
        self._db.execute("INSERT OR IGNORE INTO images VALUES (?, ?)", (key, os.fsencode(path)))

    def remove(self, key: str) -> None:
        self._db.execute("DELETE FROM images WHERE key = ?", (key,))

    def __len__(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM images").fetchone()[0])

    def __iter__(self) -> Iterator[tuple[str, str]]:
        for key, path in self._db.execute("SELECT key, path FROM images ORDER BY rowid"):
            yield key, os.fsdecode(path)

    def close(self) -> None:
        self._db.close()


def classify_files(
    model: Model,
    images: Iterable[Path],
    classes: Sequence[str] | None,
    out: Path | None,
    form: Format,
    top_k: int | None = None,
    **options: Unpack[QueryOptions],
) -> Tally:
    backbone, adapter = model.backbone, model.adapter
    name, version = (adapter.name, adapter.version) if adapter else (ZERO_SHOT, backbone.version)
    setting = REVISION + _digest(6, version, backbone.precision, Query.of(classes, **options), top_k)
    with ExitStack() as stack:
        backlog = stack.enter_context(closing(Backlog()))

        def paths() -> Iterator[str]:
            yield from (path for _, path in backlog)

        results = model.classify_many(paths(), classes, **options)  # refuses a query now, and reads later
        for image in track(images, "Listing"):
            backlog.add(f"{setting}-{_identity(image)}", image)
        if not (found := len(backlog)):
            raise InvalidData("Those folders hold no images. Check the path.")
        stream = (
            stack.enter_context(resumed(out, form, setting, backlog.remove)) if out else standard_output(form)
        )

        total, failed = len(backlog), 0
        pairs = zip(backlog, results, strict=True)
        for (key, path), result in pairs if stream.isatty() else track(pairs, "Classifying", total):
            if isinstance(result, CalclipError):
                fields = error_body(result.code, str(result))
                failed += 1
            else:
                fields = prediction_fields(result, top_k)
            head = {"key": key, "path": _text(path), "model": _text(name), "version": version}
            stream.write(form.encode(head | fields))
            stream.flush()
        return Tally(total - failed, failed, found - total)


def _identity(image: Path) -> str:
    """Equal for one unchanged file, from whichever folder its path is given."""
    stamp = None
    with suppress(OSError):  # reading it will report the cause
        stamp = (status := image.stat()).st_size, status.st_mtime_ns
    return _digest(10, str(image.parent.resolve() / image.name), stamp)


def _digest(size: int, *parts: object) -> str:
    return hashlib.blake2s(ascii(parts).encode(), digest_size=size).hexdigest()


def _text(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")
