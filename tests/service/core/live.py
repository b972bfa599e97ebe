"""For tests of a service whose adapters change while it runs."""

from calclip.adapters.store import save_adapter
from tests.servers import until
from tests.tiny import png

IMAGE = png("red", 99)


def served(live, name):
    return getattr(live.core.catalog.entries.get(name), "version", None)


async def publish(live, adapter, name):
    save_adapter(adapter, live.folder / name)
    await until(lambda: served(live, name) == adapter.version)


def classify(live, model, **fields):
    return live.post("/classify", params={"model": model, **fields}, content=IMAGE)


def exports(live, text):
    return text.encode() in live.core.metrics.exposition()
