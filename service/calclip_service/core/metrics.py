"""Prometheus metrics. Only what adds up across replicas is exported, and no label holds a caller's text."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from calclip.measures import confidence_bin
from calclip.prediction import Prediction
from calclip_service.ids import Claim
from calclip_service.protocol import Exchange, Plan

if TYPE_CHECKING:
    from calclip_service.core.catalog import Entry

SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
FEEDBACK = ("model", "version", "calibration", "bin")


class Metrics:
    def __init__(self) -> None:
        r = self.registry = CollectorRegistry()
        self.queued_images = Gauge("calclip_queued_images", "Images waiting for a batch.", registry=r)
        self.batch_images = Histogram(
            "calclip_batch_images", "Images in a batch.", registry=r, buckets=[2**n for n in range(8)]
        )
        self._stages = Histogram(
            "calclip_stage_seconds", "Time by stage.", ["stage"], registry=r, buckets=SECONDS
        )
        self._requests = Counter("calclip_requests", "HTTP requests.", ["route", "status"], registry=r)
        self._errors = Counter("calclip_errors", "Errors.", ["reason"], registry=r)
        self._cache = Counter("calclip_class_cache", "Class list lookups.", ["result"], registry=r)
        self._damaged = Gauge("calclip_damaged_adapters", "Adapter folders that do not load.", registry=r)
        self._predictions = Counter(
            "calclip_predictions", "Images classified.", ["model", "version"], registry=r
        )
        self._labels = Counter("calclip_feedback", "Labelled predictions.", FEEDBACK, registry=r)
        self._correct = Counter("calclip_feedback_correct", "Of those, the right ones.", FEEDBACK, registry=r)
        self._confidence = Counter(
            "calclip_feedback_confidence", "Their summed confidence.", FEEDBACK, registry=r
        )

    def exposition(self) -> bytes:
        return generate_latest(self.registry)

    def follow(self, entries: Iterable["Entry"], damaged: int) -> None:
        """Called every second with the models being served."""
        self._damaged.set(damaged)

    def stage(self, stage: str, seconds: float) -> None:
        self._stages.labels(stage).observe(seconds)

    def timing(self, stage: str) -> AbstractContextManager[object]:
        return self._stages.labels(stage).time()

    def cache_lookup(self, hit: bool) -> None:
        self._cache.labels("hit" if hit else "miss").inc()

    def exchanged(self, exchange: Exchange) -> None:
        self._requests.labels(exchange.route, exchange.status).inc()
        for reason in filter(None, (exchange.error, *exchange.failed_images)):
            self._errors.labels(reason).inc()
        for stage, seconds in exchange.seconds.items():
            self.stage(stage, seconds)

    def predicted(self, entry: "Entry", plan: Plan, predictions: list[Prediction]) -> None:
        self._predictions.labels(plan.model, plan.version).inc(len(predictions))

    def labelled(self, claim: Claim, correct: bool) -> None:
        labels = claim.model, claim.version, claim.calibration, int(confidence_bin(claim.confidence))
        self._labels.labels(*labels).inc()
        self._correct.labels(*labels).inc(correct)
        self._confidence.labels(*labels).inc(claim.confidence)
