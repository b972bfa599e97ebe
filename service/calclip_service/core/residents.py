"""The backbones in memory, each once however many names and adapters it has."""

import logging
import threading
from pathlib import Path

from calclip.adapters.adapter import Adapter
from calclip.adapters.folder import check_name
from calclip.backbone.backbone import Backbone, load_backbone
from calclip.choices import ZERO_SHOT
from calclip.inference.cases import default_classifier
from calclip.support.vocabulary import vocabulary
from calclip_service.core.entry import Entry
from calclip_service.settings import Settings

log = logging.getLogger(__name__)


class Residents:
    """Readers take no lock, as each dict is replaced whole."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._opened: dict[str, Backbone] = {}  # by the name that it was loaded under
        self._opening = threading.Lock()
        self.plain: dict[str, Entry] = {}  # the backbones alone, by fingerprint
        self.aliases: dict[str, Entry] = {}

    def open(self, name: str, only_for: Adapter | None = None) -> Backbone:
        """A backbone that does not fit `only_for` is returned, and not kept."""
        with self._opening:
            if name not in self._opened:
                log.info("Loading backbone %s", name)
                backbone = load_backbone(name, self._settings.device, self._settings.precision)
                if only_for and not only_for.fits(backbone):
                    return backbone
                backbone.warm_up()
                vocabulary(backbone)  # so that no request waits for it
                self._opened = self._opened | {name: self._keep(backbone)}
            return self._opened[name]

    def entry(self, adapter: Adapter) -> Entry:
        check_name(adapter.name)
        backbone = self._backbone_for(adapter)
        return Entry(adapter.name, adapter.version, backbone, adapter, default_classifier(backbone, adapter))

    def _backbone_for(self, adapter: Adapter) -> Backbone:
        """Any that fits. Format 1's digest can fit two, so there the adapter's own goes first, if it is at hand."""
        name = adapter.card.backbone
        fitting = [entry.backbone for entry in self.plain.values() if adapter.fits(entry.backbone)]
        if fitting and (
            adapter.card.backbone_fingerprint or not (name in self._opened or Path(name).is_dir())
        ):
            return fitting[0]
        own = self._opened.get(name) or self.open(name, adapter)
        return fitting[0] if fitting and not adapter.fits(own) else own

    def _keep(self, backbone: Backbone) -> Backbone:
        """One model under two names is kept once, and answers to both."""
        if backbone.fingerprint not in self.plain:
            short = f"{ZERO_SHOT}:{backbone.alias}" if self.plain else ZERO_SHOT
            taken = {
                *self.aliases,
                *(entry.name for entry in self.plain.values()),
            }  # folders may share a name
            names = (short, f"{short}@{backbone.version}", f"{short}@{backbone.fingerprint}")
            name = next(name for name in names if name not in taken)
            self.plain = self.plain | {backbone.fingerprint: Entry(name, backbone.version, backbone)}
        kept = self.plain[backbone.fingerprint]
        aliases = (f"{ZERO_SHOT}:{alias}" for alias in (backbone.alias, backbone.alias.partition("/")[0]))
        self.aliases = dict.fromkeys(aliases, kept) | self.aliases
        return kept.backbone
