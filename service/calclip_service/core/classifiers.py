"""The classifiers of recent queries, so that a class list pays for its text pass once."""

import asyncio
from weakref import WeakSet, WeakValueDictionary

from cachetools import LRUCache

from calclip.inference.cases import classifier_for
from calclip.inference.classifier import Classifier
from calclip.inference.prediction import Query
from calclip.limits import MAX_CLASSES
from calclip_service.core.aside import Aside
from calclip_service.core.entry import Entry, Key
from calclip_service.core.metrics.registry import Metrics

CACHED_CLASSES = 4 * MAX_CLASSES


class Classifiers:
    def __init__(self, prepare: Aside, metrics: Metrics) -> None:
        self._prepare, self._metrics = prepare, metrics
        self._made: LRUCache[tuple[Key, Query], Classifier] = LRUCache(CACHED_CLASSES, _cost)
        self._preparing: WeakValueDictionary[tuple[Key, Query], asyncio.Lock] = WeakValueDictionary()
        self._unused: WeakSet[Classifier] = WeakSet()  # each one's first use is the cache miss

    async def get(self, entry: Entry, query: Query) -> Classifier:
        if entry.classifier and query == Query():
            return entry.classifier
        key = entry.key, query
        if cached := self._made.get(key):
            return cached
        async with self._preparing.setdefault(key, asyncio.Lock()):  # equal requests share one text pass
            if key not in self._made:
                with self._metrics.timing("text"):
                    made = await self._prepare(
                        lambda: classifier_for(entry.backbone, entry.adapter, query, entry.classifier)
                    )
                self._made[key] = made
                self._unused.add(made)
            return self._made[key]

    def count_use(self, classifier: Classifier) -> None:
        self._metrics.cache_lookup(hit=classifier not in self._unused)
        self._unused.discard(classifier)

    def keep_only(self, versions: set[Key]) -> None:
        """A classifier holds its adapter, and would keep a retired one in memory."""
        for key in [key for key in self._made if key[0] not in versions]:
            del self._made[key]


def _cost(classifier: Classifier) -> int:
    return max(32, len(classifier.classes))
