"""The core itself: the one owner of a replica's state. Its methods run on one event loop."""

import asyncio
import ctypes
import itertools
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import torch
from torch import Tensor

from calclip.backbone.devices import resolve_devices
from calclip.errors import CalclipError, InferenceFailed, Unavailable
from calclip.images.pixels import Pixels
from calclip.inference.prediction import Prediction, Query
from calclip.support.embedded import Embedded
from calclip_service.core.aside import Aside
from calclip_service.core.catalog import Catalog
from calclip_service.core.classifiers import Classifiers
from calclip_service.core.engine import Engine, Job
from calclip_service.core.entry import Entry, Key
from calclip_service.core.feedback import Feedback
from calclip_service.core.metrics.registry import Metrics
from calclip_service.ids import Claim
from calclip_service.protocol import Exchange, ModelInfo, Plan, Status
from calclip_service.settings import Settings
from calclip_service.watchdog import Watchdog

log = logging.getLogger(__name__)

REFRESH_SECONDS = 1.0
TRIM_TURNS = 10
LARGEST_CHUNK = 32
HUNG_ASIDE_SECONDS = 1800  # the largest class list takes minutes on a CPU


class LocalCore:
    def __init__(self, settings: Settings) -> None:
        self.catalog = Catalog(settings)
        self.metrics = Metrics()
        self.engine = Engine(self.metrics)
        self._feedback = Feedback(self.catalog, self.metrics)
        watchdog = Watchdog(HUNG_ASIDE_SECONDS)
        cuda = resolve_devices(settings.device)[0].type == "cuda"
        # Several threads, so that a long list blocks no short one.
        self._classifiers = Classifiers(Aside("Encoding class names", 4, watchdog, cuda), self.metrics)
        self._score = Aside("Scoring with learned prompts", 1, watchdog, cuda)
        self._tune = Aside("Test-time tuning", 1, watchdog, cuda)
        self._load = Aside("Loading a model", 1, Watchdog(float("inf")), cuda)
        self._fetch = Aside("Loading a version", 1, Watchdog(float("inf")), cuda)
        self.faults: list[Callable[[], str | None]] = [self.engine.fault, watchdog.fault]
        self._ready = False

    @asynccontextmanager
    async def running(self) -> AsyncIterator["LocalCore"]:
        """Load and warm the models, and follow the adapters folder until the block ends."""
        await self._load(self.catalog.load)
        self._keep_up()
        self.engine.start(max(entry.backbone.lanes for entry in self.catalog.entries.values()))
        following = asyncio.create_task(self._follow())
        self._ready = True
        try:
            yield self
        finally:
            self._ready = False
            following.cancel()
            self.engine.stop()

    async def _follow(self) -> None:
        for turn in itertools.count():
            await asyncio.sleep(REFRESH_SECONDS)
            try:
                if turn % TRIM_TURNS == 0:
                    await self._load(_return_free_memory)
                await self._load(self.catalog.refresh)
                self._keep_up()
            except Exception:
                log.exception("Cannot read the adapters folder")

    def _keep_up(self) -> None:
        self.metrics.follow(self.catalog.answering(), self.catalog.damaged, self.catalog.lost)
        self._classifiers.keep_only(self.catalog.in_memory())

    async def _entry(self, found: Entry | Key) -> Entry:
        return found if isinstance(found, Entry) else await self._fetch(lambda: self.catalog.fetch(found))

    async def plan(self, model: str, query: Query) -> Plan:
        self._require_ready()
        entry = await self._entry(self.catalog.find(model))
        classifier = await self._classifiers.get(entry, query)
        return Plan(
            model=entry.name,
            version=entry.version,
            query=query,
            preprocess=entry.backbone.preprocess,
            chunk=1 if query.tuning else min(LARGEST_CHUNK, entry.backbone.batch_size),
            classes=len(classifier.classes),
            longest_name=classifier.longest_name,
            spaces_matter=classifier.spaces_matter,
            default=classifier.default,
            class_list=entry.class_list if classifier.own_classes else "",
        )

    async def classify(self, plan: Plan, pixels: Pixels) -> list[Prediction | CalclipError]:
        entry = await self._entry(self.catalog.use((plan.model, plan.version)))
        classifier = await self._classifiers.get(entry, plan.query)
        self._classifiers.count_use(classifier)
        # One piece at a time, so that others get their turn between the 64 views of a tuned image.
        step = entry.backbone.batch_size
        jobs = (Job(classifier, pixels[start : start + step]) for start in range(0, len(pixels), step))
        parts = [await asyncio.wrap_future(self.engine.submit(job)) for job in jobs]
        results: list[Prediction | CalclipError] = []
        if features := [part for part in parts if isinstance(part, Tensor)]:
            aside = self._tune if plan.query.tuning else self._score
            try:
                results += await aside(lambda: classifier.predict(Embedded(torch.cat(features), pixels.copy)))
            except Exception:
                log.exception("Scoring failed")
                results += [InferenceFailed()] * (len(pixels) // len(classifier.views))
        else:
            results += [result for part in parts for result in part]
        self.metrics.predicted(entry, plan, [result for result in results if isinstance(result, Prediction)])
        return results

    async def feedback(self, labels: list[tuple[Claim, str]]) -> int:
        self._require_ready()
        return self._feedback.count(labels)

    async def models(self) -> list[ModelInfo]:
        self._require_ready()
        return [entry.info() for entry in self.catalog.entries.values()]

    async def status(self) -> Status:
        return Status(self._ready, next(filter(None, (fault() for fault in self.faults)), None))

    async def exposition(self) -> bytes:
        return await asyncio.to_thread(self.metrics.exposition)

    def record(self, exchange: Exchange) -> None:
        self.metrics.exchanged(exchange)

    def _require_ready(self) -> None:
        if not self._ready:
            raise Unavailable("The models are still loading. Wait until /readyz answers 200.")


def _return_free_memory() -> None:
    """glibc keeps what a load or a cache's turnover has freed, scattered over each thread's heap."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
