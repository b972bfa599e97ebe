"""Which versions a folder holds and which is served, and the steps that change that.

A version's weights are written before its card, and its card before adapter.json, which alone decides what is
served. So a kill between any two writes loses nothing. The steps are taken under `folder.writing`.
"""

import logging
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from calclip.adapters.folder import (
    CARD,
    PREVIOUS_CARD,
    VERSION,
    WEIGHTS,
    Document,
    card_name,
    check_format,
    no_version,
    read_card,
    reading,
    write,
    write_card,
)

log = logging.getLogger(__name__)

BEFORE = "served_before"  # the field that adapter.json adds to its version's card
DAMAGED_CARD = "adapter.damaged.json"
_KEPT_CARD = re.compile(rf"adapter\.({VERSION.pattern})\.json")


@dataclass
class History:
    folder: Path
    cards: dict[str, Document]  # by version, oldest first
    served: str | None  # None until a version is promoted, or if adapter.json is damaged
    before: list[str]  # those that were served before it, the latest last
    loose: list[str]  # those whose own file lacks some or all of the card: format 1 has no such files

    @classmethod
    def read(cls, folder: Path) -> "History":
        with reading(folder):
            names = {path.name for path in folder.iterdir()} if folder.is_dir() else set()
            kept = (_card(folder / name) for name in sorted(names) if _KEPT_CARD.fullmatch(name))
            in_order = sorted(filter(None, kept), key=lambda card: card.get("number", 0))
            history = cls(folder, {card["version"]: card for card in in_order}, None, [], [])
            for name in (PREVIOUS_CARD, CARD):
                if name in names and (card := _card(folder / name)):
                    history._adopt(card, folder / name)
            return history

    def _adopt(self, card: Document, path: Path) -> None:
        version, parent = card["version"], self.before[-1] if self.before else None
        before = card.pop(BEFORE, self.before)
        known = self.cards.get(version) or card | self.stamp(parent, path.stat().st_mtime)
        if (whole := card | known) != self.cards.get(version):
            self.cards[version] = whole
            self.loose.append(version)
        if path.name == CARD:
            self.served = version
            self.before = [name for name in before if name in self.cards and name != version]
        else:
            self.before = [version]

    def stamp(self, parent: str | None, time: float) -> Document:
        """The next version's place. The number orders them, as the clocks of two machines may differ."""
        number = 1 + max((card.get("number", 0) for card in self.cards.values()), default=0)
        created = datetime.fromtimestamp(time, UTC).isoformat(timespec="seconds")
        return {"number": number, "created": created, "parent": parent}

    def card(self, version: str) -> Document:
        if version not in self.cards:
            raise no_version(self.folder, version)
        return self.cards[version]

    def secure(self) -> None:
        """Give every card its own file, before adapter.json is replaced."""
        if self.served:
            check_format(self.folder, self.cards[self.served])
        for version in self.loose:
            write_card(self.folder / card_name(version), self.cards[version])
        self.loose = []

    def add(self, card: Document) -> None:
        self.secure()
        write_card(self.folder / card_name(card["version"]), card)
        self.cards[card["version"]] = card

    def serve(self, version: str, *, back: bool = False) -> None:
        """Going `back` forgets that the present version was served, so the next rollback goes further back."""
        self.secure()
        if not self.served and (self.folder / CARD).exists():
            write(self.folder / DAMAGED_CARD, (self.folder / CARD).read_bytes())  # it may be mended by hand
        before = [name for name in (*self.before, None if back else self.served) if name and name != version]
        write_card(self.folder / CARD, self.card(version) | {BEFORE: before})
        self.served, self.before = version, before
        (self.folder / PREVIOUS_CARD).unlink(missing_ok=True)

    def remove(self, versions: list[str]) -> None:
        """Delete their cards, and then the weights that no card names, be it a damaged one or a user's copy."""
        self.secure()
        if (previous := _card(self.folder / PREVIOUS_CARD)) and previous["version"] in versions:
            (self.folder / PREVIOUS_CARD).unlink()
        for version in versions:
            (self.folder / card_name(version)).unlink()
            del self.cards[version]
        paths = list(self.folder.iterdir())
        texts = (path.read_text(errors="replace") for path in paths if path.match("adapter*.json"))
        named = {name for text in texts for name in WEIGHTS.findall(text)}
        for path in paths:
            if WEIGHTS.fullmatch(path.name) and path.name not in named:
                path.unlink()


def _card(path: Path) -> Document | None:
    """One damaged card must not bar the way to the others."""
    with suppress(FileNotFoundError):  # pruned a moment ago
        try:
            return read_card(path)
        except ValueError as error:
            log.warning("Left out %s, which is damaged (%s).", path, error)
    return None
