"""The models that can be asked for: the resident backbones, each adapter's served version, and its others."""

import logging

from cachetools import TTLCache

from calclip.adapters.folder import CARD, VERSION, find_card
from calclip.adapters.store import load_version
from calclip.errors import AdapterError, Unavailable, UnknownModel, UnknownVersion, listed, suggestion
from calclip_service.core.entry import Entry, Key
from calclip_service.core.residents import Residents
from calclip_service.core.shelf import Shelf
from calclip_service.core.watching import Watch
from calclip_service.settings import Settings

log = logging.getLogger(__name__)

FAILED_SECONDS = 5  # before a version that did not load is read again


class Catalog:
    """One thread loads and refreshes, and one fetches. Readers take no lock, as each dict is replaced whole."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._residents, self._shelf = settings, Residents(settings), Shelf()
        self._watch = Watch(settings.adapters, "adapters" in settings.model_fields_set, self._residents.entry)
        self._pinned: set[Key] = set()  # on the shelf, asked for by version, and still in their folders
        self._failed: TTLCache[Key, bool] = TTLCache(1024, FAILED_SECONDS)
        self.entries: dict[str, Entry] = {}  # what a name alone stands for

    @property
    def damaged(self) -> int:
        return sum(folder.problem is not None for folder in self._watch.folders.values())

    @property
    def lost(self) -> bool:
        return self._watch.lost is not None

    def answering(self) -> list[Entry]:
        """The served versions, and those that callers have pinned lately."""
        return [*self.entries.values(), *filter(None, map(self._shelf.get, self._pinned.copy()))]

    def in_memory(self) -> set[Key]:
        return {entry.key for entry in self.entries.values()} | self._shelf.keys()

    def load(self) -> None:
        if (self._settings.adapters / CARD).exists():
            raise AdapterError(
                f"{self._settings.adapters} is itself an adapter. Give --adapters the folder above it."
            )
        for name in self._settings.backbone:
            self._residents.open(name)
        self.refresh()

    def refresh(self) -> None:
        self._watch.look()
        entries = {entry.name: entry for entry in self._residents.plain.values()} | {
            name: folder.entry for name, folder in self._watch.folders.items() if folder.entry
        }
        for name, entry in self.entries.items():
            if name not in entries:
                log.info("Removed adapter %r", name)
            if entries.get(name) is not entry:
                self._shelf.put(entry)  # for the requests that began on it
        self.entries = entries
        shelved = self._shelf.keys()
        self._pinned -= {key for key in self._pinned.copy() if key not in shelved or self._pruned(*key)}

    def find(self, model: str) -> Entry | Key:
        """`NAME` or `NAME@VERSION`: its entry, or what to `fetch`. A name is only ever looked up, never opened."""
        name, _, version = model.rpartition("@")
        if entry := self._named(model):
            return entry
        if (entry := self._named(name)) and entry.version == version:
            return entry
        if not entry and name not in self._watch.folders:
            raise UnknownModel(
                f"There is no model {listed([model])}. {suggestion(name or model, self.entries)}"
            )
        if name not in self._watch.folders or not VERSION.fullmatch(version):
            raise _no_version(name, version)
        return self.use((name, version)) if (name, version) in self._pinned else (name, version)

    def use(self, key: Key) -> Entry | Key:
        """A version that `find` gave earlier: its entry, or what to `fetch` if it has left memory since."""
        entry = self.held(key)
        if entry and entry is not self.entries.get(entry.name):
            self._shelf.put(entry)
        return entry or key

    def held(self, key: Key) -> Entry | None:
        served = self._named(key[0])
        return served if served and served.key == key else self._shelf.get(key)

    def fetch(self, key: Key) -> Entry:
        """Read a version from its folder."""
        name, version = key
        if key not in self._failed:
            try:
                entry = self._shelf.get(key)
                if not entry or self._pruned(*key):
                    entry = self._residents.entry(load_version(self._settings.adapters / name, version))
                self._shelf.put(entry)
                self._pinned.add(key)
                return entry
            except Exception as error:  # its text holds paths, which are not the caller's business
                if isinstance(error, UnknownVersion) and not self.lost:
                    raise _no_version(name, version) from None
                log.error(
                    "Cannot load version %s of adapter %r: %s", version, name, str(error) or repr(error)
                )
                self._failed[key] = True
        raise Unavailable(f"Version {version} of {name!r} does not load. The service's log has the cause.")

    def _named(self, name: str) -> Entry | None:
        return self.entries.get(name) or self._residents.aliases.get(name)

    def _pruned(self, name: str, version: str) -> bool:
        try:
            return not self.lost and not find_card(self._settings.adapters / name, version)
        except (OSError, ValueError):
            return False  # what is in memory is still whole


def _no_version(name: str, version: str) -> UnknownModel:
    return UnknownModel(
        f"Model {listed([name])} has no version {listed([version])}. `calclip versions` lists an adapter's."
    )
