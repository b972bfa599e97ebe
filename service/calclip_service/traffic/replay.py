"""Replay a labelled folder as traffic, and sum up the replies."""

import json
import random
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from rich.console import Console
from rich.table import Column, Table

from calclip.calibration.measures import ece, noise_floor
from calclip.choices import ZERO_SHOT
from calclip.data.datasets import Dataset, Sample
from calclip.errors import CalclipError
from calclip.images.sources import file_bytes
from calclip.names import class_key
from calclip.prefetch import prefetch
from calclip.progress import track
from calclip_service.traffic.client import Client
from calclip_service.traffic.shifts import shifted

CONNECTIONS = 8


class Reply(NamedTuple):
    confidence: float
    unfamiliar: bool | None
    correct: bool
    labelled: bool  # whether its true class went to /feedback


@dataclass(frozen=True)
class Replay:
    model: str
    shift: str | None = None
    feedback: float = 1.0  # the share of images
    limit: int | None = None
    rate: float | None = None  # images a second, at most
    seed: int = 0

    def send(self, client: Client, data: Dataset) -> list[Reply]:
        fields = {"model": self.model, "top_k": "1"}
        if classes := client.models().get(self.model, {}).get("classes"):
            data.labels(classes)  # refuses a class that the adapter lacks, before anything is counted
        elif re.split("[:@]", self.model)[0] == ZERO_SHOT:  # /models lists no adapter's other versions
            fields["classes"] = json.dumps(data.classes)
        # Shuffled: class after class would look like drift, and rightly so.
        samples = random.Random(self.seed).sample(data.samples, len(data.samples))[: self.limit]

        def one(numbered: tuple[int, Sample]) -> Reply:
            index, sample = numbered
            image = shifted(sample, self.shift) if self.shift else file_bytes(sample.path)
            try:
                body = client.call("POST", "/classify", "id", data=fields, files={"image": ("image", image)})
            except CalclipError as error:
                raise CalclipError(f"Stopped at {sample.path}. {error}") from None
            if labelled := round((index + 1) * self.feedback) > round(index * self.feedback):
                client.call("POST", "/feedback", "counted", json={"id": body["id"], "label": sample.label})
            correct = class_key(body["label"]) == class_key(sample.label)
            return Reply(body["confidence"], body["unfamiliar"], correct, labelled)

        replies = prefetch(one, self._paced(samples), CONNECTIONS, ahead=CONNECTIONS)
        return list(track(replies, "Replaying", len(samples)))

    def _paced(self, samples: Sequence[Sample]) -> Iterator[tuple[int, Sample]]:
        for numbered in enumerate(samples):
            yield numbered
            if self.rate:
                time.sleep(1 / self.rate)


def figures(replies: Sequence[Reply]) -> dict[str, str]:
    confidence, unfamiliar, correct, labelled = zip(*replies, strict=True)

    def percent(share: Any) -> str:
        return f"{100 * share:.1f}"

    return {
        "images": str(len(replies)),
        "without labels: mean confidence %": percent(np.mean(confidence)),
        "without labels: unfamiliar %": "-" if None in unfamiliar else percent(np.mean(unfamiliar)),
        "with labels: accuracy %": percent(np.mean(correct)),
        "with labels: ECE %": percent(ece(confidence, correct)),
        "with labels: ECE % of a perfect model": percent(noise_floor(confidence)),
        "labels sent to /feedback": str(sum(labelled)),
    }


def print_figures(replays: Mapping[str, Sequence[Reply]]) -> None:
    """A column for each replay."""
    columns = [figures(replies) for replies in replays.values()]
    table = Table("", *(Column(name, justify="right") for name in replays))
    for name in columns[0]:
        table.add_row(name, *(column[name] for column in columns))
    Console(markup=False, emoji=False, highlight=False).print(table)
