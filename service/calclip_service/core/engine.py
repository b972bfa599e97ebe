"""The queue and the shared image pass. Requests with any classes and adapters ride in one batch."""

import itertools
import logging
import threading
import time
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from calclip.backbone.encoder import Encoder
from calclip.errors import InferenceFailed
from calclip.images.pixels import Pixels
from calclip.inference.classifier import Classifier
from calclip.inference.prediction import Prediction
from calclip.support.embedded import Embedded
from calclip_service.core.metrics.registry import Metrics
from calclip_service.watchdog import Watchdog

log = logging.getLogger(__name__)

HUNG_SECONDS = 120
BROKEN_AFTER = 16  # images in a row, in failures that no picture can cause

Results = list[Prediction | InferenceFailed]


@dataclass(eq=False)
class Job:
    """At most one batch of pixels. A costly classifier gets its features back, to score them elsewhere."""

    classifier: Classifier
    pixels: Pixels
    result: Future[Results | Tensor] = field(default_factory=Future)
    queued: float = field(default_factory=time.perf_counter)


class Engine:
    """The queue needs no bound of its own: the fronts admit only so many images."""

    def __init__(self, metrics: Metrics) -> None:
        self.watchdog = Watchdog(HUNG_SECONDS)
        self._metrics = metrics
        self._queue: deque[Job] = deque()
        self._changed = threading.Condition()
        self._threads: list[threading.Thread] = []
        self._stopped = False
        self._failures: dict[Encoder, int] = {}  # of the towers whose last image failed

    def start(self, lanes: int) -> None:
        self._threads = [
            threading.Thread(target=self._serve, name="engine", daemon=True) for _ in range(lanes)
        ]
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join(timeout=10)

    def fault(self) -> str | None:
        if not all(thread.is_alive() for thread in self._threads):
            return "An inference thread has died"
        if (failures := max(self._failures.copy().values(), default=0)) >= BROKEN_AFTER:
            return f"The last {failures} images all failed on the device"
        return self.watchdog.fault()

    def submit(self, job: Job) -> Future[Results | Tensor]:
        with self._changed:
            self._queue.append(job)
            self._metrics.queued_images.inc(len(job.pixels))
            self._changed.notify()
        return job.result

    def _serve(self) -> None:
        while not self._stopped:
            if jobs := self._next_batch():
                with self.watchdog.watching("An image batch"):
                    self._run(jobs)
            del jobs  # or an idle thread would keep a retired adapter in memory

    def _next_batch(self) -> list[Job]:
        """Whatever waits now for the oldest job's backbone. No timer: batches form while the device is busy."""
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._stopped)
            if self._stopped:
                return []
            backbone = self._queue[0].classifier.backbone
            room, batch, passed = backbone.batch_size, [], []
            while self._queue and room:
                job = self._queue.popleft()
                if job.classifier.backbone is not backbone or len(job.pixels) > room:
                    passed.append(job)
                    continue
                self._metrics.queued_images.dec(len(job.pixels))
                if job.result.set_running_or_notify_cancel():  # false once its client has left
                    batch.append(job)
                    room -= len(job.pixels)
            self._queue.extendleft(reversed(passed))
            return batch

    def _run(self, jobs: list[Job]) -> None:
        start = time.perf_counter()
        groups: dict[Classifier, list[Job]] = {}
        for job in jobs:
            groups.setdefault(job.classifier, []).append(job)
            self._metrics.stage("queue", start - job.queued)
        features = self._pass(jobs[0].classifier.backbone, groups)
        embedding = time.perf_counter() - start
        # Those that need no companion go first, and do not wait for it.
        for companion in sorted({classifier.companion for classifier in groups}, key=bool):
            needy = {
                classifier: group for classifier, group in groups.items() if classifier.companion is companion
            }
            began = time.perf_counter()
            second = self._pass(companion, needy) if companion else {}
            embedding += time.perf_counter() - began
            for classifier, group in needy.items():
                self._finish(group, features[classifier], second.get(classifier))
        self._metrics.batch_images.observe(sum(len(job.pixels) for job in jobs))
        self._metrics.stage("embed", embedding)
        self._metrics.stage("score", time.perf_counter() - start - embedding)

    def _pass(self, encoder: Encoder, groups: dict[Classifier, list[Job]]) -> dict[Classifier, Tensor]:
        pixels = np.concatenate([job.pixels for job in itertools.chain(*groups.values())])
        sizes = [sum(len(job.pixels) for job in group) for group in groups.values()]
        return dict(zip(groups, self._embed(encoder, pixels).split(sizes), strict=True))

    def _embed(self, encoder: Encoder, pixels: Pixels) -> Tensor:
        """A batch that fails, say for want of memory, is halved. An image that fails alone gets NaN."""
        try:
            features = encoder.embed(pixels)
            if features.isfinite().any() or encoder.works():  # a picture may overflow fp16 by itself
                self._failures.pop(encoder, None)
            else:
                self._failures[encoder] = self._failures.get(encoder, 0) + len(pixels)
            return features
        except Exception as error:
            log.error("A batch of %d failed: %r", len(pixels), error)
        if len(pixels) > 1:
            return torch.cat([self._embed(encoder, half) for half in np.array_split(pixels, 2)])
        self._failures[encoder] = self._failures.get(encoder, 0) + 1
        return torch.full((1, encoder.size), torch.nan)

    def _finish(self, group: list[Job], features: Tensor, second: Tensor | None) -> None:
        classifier = group[0].classifier
        try:
            batch = Embedded(features, lambda: np.concatenate([job.pixels for job in group]), second)
            results = features if classifier.costly else classifier.predict(batch)
        except Exception:
            log.exception("Scoring failed")
            results = [InferenceFailed()] * len(features)
        start = 0
        for job in group:
            job.result.set_result(results[start : (start := start + len(job.pixels))])
