"""The versions in memory that are not the served ones: just replaced, or asked for as NAME@VERSION."""

import threading

from cachetools import TTLCache

from calclip_service.core.entry import Entry, Key

MOST_VERSIONS, MOST_BYTES = 32, 2**30
RETIRED_SECONDS = 600  # after its last use


class Shelf:
    """Safe to share between threads. When it is full, the version that has waited longest goes."""

    def __init__(self) -> None:
        self._entries: TTLCache[Key, Entry] = TTLCache(MOST_BYTES, RETIRED_SECONDS, getsizeof=_cost)
        self._lock = threading.Lock()

    def put(self, entry: Entry) -> None:
        """Or renew its time."""
        with self._lock:
            self._entries[entry.key] = entry

    def get(self, key: Key) -> Entry | None:
        with self._lock:
            return self._entries.get(key)

    def keys(self) -> set[Key]:
        """This also frees those whose time is over."""
        with self._lock:
            self._entries.expire()
            return set(self._entries)


def _cost(entry: Entry) -> int:
    tensors = (
        [*entry.adapter.all_tensors().values(), *entry.adapter.refitted.values()] if entry.adapter else []
    )
    size = sum(tensor.nbytes for tensor in tensors)
    return min(max(size, MOST_BYTES // MOST_VERSIONS), MOST_BYTES)
