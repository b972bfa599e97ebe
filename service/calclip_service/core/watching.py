"""Follow the adapters folder. Polling, unlike file events, also works on network and Docker Desktop mounts."""

import logging
import math
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from calclip.adapters.adapter import Adapter
from calclip.adapters.folder import CARD, weights_files
from calclip.adapters.store import load_version
from calclip.errors import CalclipError, OtherBackbone
from calclip_service.core.entry import Entry

log = logging.getLogger(__name__)

FIRST_PAUSE, LONGEST_PAUSE = 1.0, 60.0  # seconds before a failed load is tried again; the pause doubles

Stamp = dict[str, tuple[int, int, int]]  # by file


@dataclass(frozen=True)
class Folder:
    """What came of the last look at one adapter folder."""

    stamp: Stamp = field(default_factory=dict)
    entry: Entry | None = None  # after a damaged update, still the version before it
    problem: str | None = None
    pause: float = 0.0
    retry: float = math.inf  # when to read it again though it has not changed


class Watch:
    def __init__(self, root: Path, expected: bool, prepare: Callable[[Adapter], Entry]) -> None:
        """Unless it is `expected`, a `root` that has held no adapter need not exist."""
        self._root, self._expected, self._prepare = root, expected, prepare
        self._identity = (0, 0)
        self.folders: dict[str, Folder] = {}
        self.lost: str | None = None  # why `root` cannot be followed. Meanwhile `folders` stay as they were.

    def look(self) -> None:
        serving = any(folder.entry for folder in self.folders.values())
        try:
            paths = sorted(path for path in self._root.iterdir() if not path.name.startswith("."))
            folders = {path.name: self._look_at(path) for path in paths}
            status = self._root.stat()  # last, in case it went in the middle of the look
        except OSError as error:
            if serving or self._expected or not isinstance(error, FileNotFoundError):
                self._lose(str(error.strerror))
            return
        identity = status.st_dev, status.st_ino
        if serving and identity != self._identity and not any(folder.stamp for folder in folders.values()):
            self._lose("An empty folder has taken its place")  # as a lost mount leaves
            return
        if self.lost:
            log.info("Following the adapters folder %s", self._root)
        self.folders, self._identity, self.lost = folders, identity, None

    def _lose(self, cause: str) -> None:
        if cause != self.lost:
            log.warning("Cannot read the adapters folder %s (%s). Waiting for it.", self._root, cause)
        self.lost = cause

    def _look_at(self, path: Path) -> Folder:
        last, stamp = self.folders.get(path.name, Folder()), Stamp()
        try:
            if _serves_nothing(path, last):
                return Folder()
            # A folder may hold thousands of weights files, so while all is well only the served one is watched.
            if last.entry and not last.problem and _stamp(path, last.stamp) == last.stamp:
                return last
            stamp = _stamp(path, (CARD, *(file.name for file in path.glob("weights-*"))))
            if last.problem and stamp == last.stamp and time.monotonic() < last.retry:
                return last
            adapter = load_version(path, None)
            entry = last.entry
            if not entry or entry.version != adapter.version:
                entry = self._prepare(adapter)
                log.info("Serving adapter %r, version %s", entry.name, entry.version)
        except Exception as error:  # whatever is wrong with one adapter, the others serve
            problem = str(error) if isinstance(error, CalclipError) else repr(error)
            if problem != last.problem:
                log.error("Skipped adapter %r: %s", path.name, problem)
            pause = min(2 * last.pause, LONGEST_PAUSE) if last.pause and stamp == last.stamp else FIRST_PAUSE
            retry = math.inf if isinstance(error, OtherBackbone) else time.monotonic() + pause
            return Folder(stamp, last.entry, problem, pause, retry)
        weights = weights_files(adapter.stored or {}).values()
        return Folder({name: stamp.get(name, (0, 0, 0)) for name in (CARD, *weights)}, entry)


def _serves_nothing(path: Path, last: Folder) -> bool:
    """A read error or a broken link must not pass for a removal."""
    try:
        (path / CARD).stat()
    except (FileNotFoundError, NotADirectoryError):
        return not (last.entry and path.is_symlink() and not path.exists())
    except OSError:
        return path.name == "lost+found"
    return False


def _stamp(folder: Path, names: Iterable[str]) -> Stamp:
    stamp = {}
    for name in names:
        with suppress(FileNotFoundError):  # pruned a moment ago
            status = (folder / name).stat()
            stamp[name] = status.st_ino, status.st_size, status.st_ctime_ns
    return stamp
