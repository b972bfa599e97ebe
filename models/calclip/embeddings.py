"""Embeddings of labelled images, encoded once and kept on disk by content, view and backbone."""

import hashlib
import os
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import platformdirs
import torch
from torch import Tensor

from calclip.backbone import Backbone
from calclip.datasets import Sample
from calclip.prefetch import prefetch
from calclip.progress import track
from calclip.views import CLEAN, View, render

REVISION = 1  # raise it whenever decoding or a view gives other pixels than before


def cache_folder() -> Path:
    return Path(os.environ.get("CALCLIP_CACHE") or platformdirs.user_cache_dir("calclip"))


def embed_views(backbone: Backbone, samples: Sequence[Sample], views: Sequence[View] = (CLEAN,)) -> Tensor:
    """Raw embeddings [N, V, D]. Each batch is stored as it ends, so an interrupted run resumes."""
    setting = (REVISION, backbone.digest, backbone.precision, backbone.preprocess)

    def key(sample: Sample, view: View) -> bytes:
        return hashlib.sha256(repr((setting, sample.digest, view)).encode()).digest()[:16]

    def encode(batch: list[tuple[Sample, list[View]]]) -> dict[bytes, bytes]:
        pixels = np.concatenate(
            [render(s.path, wanted, backbone.preprocess, s.digest) for s, wanted in batch]
        )
        rows = backbone.embed(pixels).numpy()
        keys = [key(sample, view) for sample, wanted in batch for view in wanted]
        return {name: row.tobytes() for name, row in zip(keys, rows, strict=True)}

    cache_folder().mkdir(parents=True, exist_ok=True, mode=0o700)
    with closing(sqlite3.connect(cache_folder() / "embeddings.sqlite", timeout=120)) as cache:
        cache.execute("CREATE TABLE IF NOT EXISTS embeddings (key BLOB PRIMARY KEY, value BLOB)")
        found: dict[bytes, bytes] = {}
        missing = []
        for sample in {sample.digest: sample for sample in samples}.values():
            for view in views:
                found.update(cache.execute("SELECT * FROM embeddings WHERE key = ?", [key(sample, view)]))
            if wanted := [view for view in views if key(sample, view) not in found]:
                missing.append((sample, wanted))
        step = max(1, 2 * backbone.batch_size // len(views))
        batches = [missing[start : start + step] for start in range(0, len(missing), step)]
        encoded = prefetch(encode, batches, backbone.feeders, ahead=backbone.feeders)
        for fresh in track(encoded, "Encoding images", len(batches)):
            found |= fresh
            with cache:
                cache.executemany("INSERT OR REPLACE INTO embeddings VALUES (?, ?)", fresh.items())
    data = bytearray().join(found[key(sample, view)] for sample in samples for view in views)
    return torch.frombuffer(data, dtype=torch.float32).view(len(samples), len(views), -1)
