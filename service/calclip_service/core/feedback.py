"""Turn true labels into the counters behind measured calibration."""

from cachetools import FIFOCache

from calclip.errors import InvalidClasses, UnknownClasses, listed, suggestion
from calclip.names import class_key
from calclip_service.core.catalog import Catalog
from calclip_service.core.metrics import Metrics
from calclip_service.ids import Claim, digest

REMEMBERED_IDS = 500_000


class Feedback:
    def __init__(self, catalog: Catalog, metrics: Metrics) -> None:
        self._catalog, self._metrics = catalog, metrics
        self._seen: FIFOCache[str, None] = FIFOCache(REMEMBERED_IDS)

    def count(self, labels: list[tuple[Claim, str]]) -> int:
        for claim, label in labels:
            self._check(claim, label)
        counted = 0
        for claim, label in labels:
            if claim.nonce not in self._seen:
                self._seen[claim.nonce] = None
                self._metrics.labelled(claim, correct=digest([label]) == claim.label)
                counted += 1
        return counted

    def _check(self, claim: Claim, label: str) -> None:
        if not class_key(label):
            raise InvalidClasses("The label is empty. Send the image's true class.")
        entry = self._catalog.entries.get(claim.model)
        if entry and entry.adapter and claim.class_list == entry.class_list:
            classes = entry.adapter.card.classes
            if digest([label]) not in {digest([name]) for name in classes}:
                raise UnknownClasses(
                    f"{claim.model!r} has no class {listed([label])}. {suggestion(label, classes)}"
                )
