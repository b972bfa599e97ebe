"""The models being served: the resident backbones, and the adapters folder as it is now."""

import logging
import math
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from calclip.adapters.adapter import Adapter
from calclip.adapters.folder import CARD, check_name
from calclip.adapters.store import load_adapter
from calclip.backbone.backbone import Backbone, load_backbone
from calclip.choices import ZERO_SHOT
from calclip.errors import (
    AdapterError,
    BackboneError,
    CalclipError,
    Unavailable,
    UnknownModel,
    listed,
    suggestion,
)
from calclip.inference.cases import default_classifier
from calclip.inference.classifier import Classifier
from calclip.methods.registry import METHODS
from calclip_service.ids import digest
from calclip_service.protocol import ModelInfo
from calclip_service.settings import Settings

log = logging.getLogger(__name__)

RETIRED_SECONDS = 600  # how long requests that began on a replaced version have to finish
RETRY_SECONDS = 60  # a backbone's download may fail for a passing reason


@dataclass(frozen=True, eq=False)
class Entry:
    name: str
    version: str
    backbone: Backbone
    adapter: Adapter | None = None
    classifier: Classifier | None = None  # for an adapter's default query

    @cached_property
    def class_list(self) -> str:
        return digest(self.adapter.card.classes) if self.adapter else ""

    def info(self) -> ModelInfo:
        card = self.adapter and self.adapter.card
        method = card.recipe.method if card else ZERO_SHOT
        return ModelInfo(
            name=self.name,
            version=self.version,
            backbone=self.backbone.alias,
            device=",".join(map(str, self.backbone.devices)),
            precision=self.backbone.precision,
            method=method,
            classes=card.classes if card else None,
            templates=card.recipe.templates if card else None,
            unseen_classes=METHODS[method].unseen_classes,
            fitted=bool(card and card.calibration),
            accuracy=card.reference.accuracy if card and card.reference else None,
            ece=card.reference.ece if card and card.reference else None,
        )


@dataclass(frozen=True)
class Folder:
    """What came of the last look at one adapter folder."""

    stamp: object
    entry: Entry | None  # after a damaged update, still the version before it
    problem: str | None = None
    retry: float = math.inf  # when to read it again though it has not changed


class Catalog:
    """One thread loads and refreshes. Readers take no lock, as each dict is replaced whole."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._folders: dict[str, Folder] = {}
        self._plain: dict[str, Entry] = {}  # the backbones alone, by digest
        self._aliases: dict[str, Entry] = {}
        self._versions: dict[tuple[str, str], tuple[Entry, float]] = {}  # with when each was last current
        self.entries: dict[str, Entry] = {}

    @property
    def damaged(self) -> int:
        return sum(folder.problem is not None for folder in self._folders.values())

    def load(self) -> None:
        if (self._settings.adapters / CARD).exists():
            raise AdapterError(
                f"{self._settings.adapters} is itself an adapter. Give --adapters the folder above it."
            )
        for name in dict.fromkeys(self._settings.backbone):
            self._keep(self._open(name))
        self.refresh()

    def find(self, name: str) -> Entry:
        """A model by name. Names are only ever looked up, never opened."""
        if entry := self.entries.get(name) or self._aliases.get(name):
            return entry
        raise UnknownModel(f"There is no model {listed([name])}. {suggestion(name, self.entries)}")

    def version(self, name: str, version: str) -> Entry:
        if not (found := self._versions.get((name, version))):
            raise Unavailable(f"Model {name!r} changed while this request waited. Send it again.")
        return found[0]

    def refresh(self) -> None:
        """Polling, unlike file events, also works on network and Docker Desktop mounts."""
        paths = sorted(card.parent for card in self._settings.adapters.glob(f"[!.]*/{CARD}"))
        self._folders = {path.name: self._look_at(path) for path in paths}
        entries = {entry.name: entry for entry in self._plain.values()} | {
            name: folder.entry for name, folder in self._folders.items() if folder.entry
        }
        for name in self.entries.keys() - entries.keys():
            log.info("Removed adapter %r", name)
        now = time.monotonic()
        recent = {key: found for key, found in self._versions.items() if now - found[1] < RETIRED_SECONDS}
        self._versions = recent | {(entry.name, entry.version): (entry, now) for entry in entries.values()}
        self.entries = entries

    def _look_at(self, path: Path) -> Folder:
        last = self._folders.get(path.name, Folder(None, None))
        stamp = None
        try:
            files = (path / CARD, *path.glob("weights-*"))
            stamp = {(file.name, (s := file.stat()).st_ino, s.st_size, s.st_ctime_ns) for file in files}
            if stamp == last.stamp and time.monotonic() < last.retry:
                return last
            entry = self._entry(load_adapter(path))
        except Exception as error:  # whatever is wrong with one adapter, the others serve
            problem = str(error) if isinstance(error, CalclipError) else repr(error)
            if problem != last.problem:
                log.error("Skipped adapter %r: %s", path.name, problem)
            retry = time.monotonic() + RETRY_SECONDS if isinstance(error, BackboneError) else math.inf
            return Folder(stamp, last.entry, problem, retry)
        if last.entry and last.entry.version == entry.version:
            return Folder(stamp, last.entry)
        log.info("Serving adapter %r, version %s", entry.name, entry.version)
        return Folder(stamp, entry)

    def _entry(self, adapter: Adapter) -> Entry:
        check_name(adapter.name)
        card = adapter.card
        named = (entry for entry in self._plain.values() if entry.backbone.name == card.backbone)
        resident = self._plain.get(card.backbone_digest) or next(named, None)
        backbone = resident.backbone if resident else self._open(card.backbone)
        classifier = default_classifier(backbone, adapter)
        self._keep(backbone)
        return Entry(adapter.name, adapter.version, backbone, adapter, classifier)

    def _open(self, name: str) -> Backbone:
        log.info("Loading backbone %s", name)
        backbone = load_backbone(name, self._settings.device, self._settings.precision)
        backbone.warm_up()
        return backbone

    def _keep(self, backbone: Backbone) -> None:
        """One model under two names is kept once, and answers to both."""
        if backbone.digest not in self._plain:
            name = f"{ZERO_SHOT}:{backbone.alias}" if self._plain else ZERO_SHOT
            name += f"@{backbone.version}" if name in self._aliases else ""  # two folders of one name
            self._plain = self._plain | {backbone.digest: Entry(name, backbone.version, backbone)}
        aliases = (f"{ZERO_SHOT}:{alias}" for alias in (backbone.alias, backbone.alias.partition("/")[0]))
        self._aliases = dict.fromkeys(aliases, self._plain[backbone.digest]) | self._aliases
