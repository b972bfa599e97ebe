"""Where records go: standard output, or a file that an earlier run may have begun."""

import fcntl
import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from calclip.errors import InvalidInput
from calclip_service.bulk.formats import Format

LONGEST_LINE = 2**26  # above any record; it bounds what is read of a stranger's file


def standard_output(form: Format) -> BinaryIO:
    stream = sys.stdout.buffer
    target = os.fstat(stream.fileno())
    stream.write((form.mark if stat.S_ISREG(target.st_mode) and not target.st_size else b"") + form.header)
    return stream


@contextmanager
def resumed(path: Path, form: Format, setting: str, done: Callable[[str], None]) -> Iterator[BinaryIO]:
    """The file, ready for its next record, once `done` has had each key in it. A refusal changes nothing."""
    with path.open("a+b") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InvalidInput(
                f"Another run is writing {path}. Wait for it, or choose another --out."
            ) from None
        foreign = InvalidInput(
            f"{path} was not written by calclip classify, or has been edited. Choose another --out."
        )
        file.seek(0)
        if form.outdated.match(file.readline(LONGEST_LINE)):
            raise InvalidInput(
                f"{path} was begun by calclip 0.1.0, whose records lack none_of_these and decision, and whose "
                "confidence ignores strangers. Choose another --out, or finish it with that release."
            )
        file.seek(0)
        header = form.mark + form.header
        if not header.startswith(start := file.read(len(header))):
            raise foreign
        record = b""
        while line := file.readline(LONGEST_LINE):
            record += line
            try:
                key = form.key(record, setting.encode())
            except ValueError:
                raise foreign from None
            if key is None:
                continue
            if not key.startswith(setting):
                raise InvalidInput(
                    f"{path} holds results of other classes, other options, another model version or another "
                    "release of calclip. Choose another --out, or delete it."
                )
            done(key)
            record = b""
        if record:
            file.truncate(file.tell() - len(record))
        file.write(header[len(start) :])
        yield file
