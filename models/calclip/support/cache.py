"""Embeddings of labelled images, encoded once and kept on disk by content, view and backbone."""

import hashlib
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import platformdirs
import torch
from torch import Tensor

from calclip.backbone.backbone import Backbone
from calclip.data.datasets import Sample
from calclip.errors import CalclipError, InferenceFailed, listed
from calclip.images.views import CLEAN, View, render
from calclip.prefetch import prefetch
from calclip.progress import track

REVISION = 1  # raise it whenever decoding or a view gives other pixels than before


def cache_folder() -> Path:
    return Path(os.environ.get("CALCLIP_CACHE") or platformdirs.user_cache_dir("calclip"))


@contextmanager
def _opened_cache() -> Iterator[sqlite3.Connection]:
    path = cache_folder() / "embeddings.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    try:
        with closing(sqlite3.connect(path, timeout=120)) as cache:
            cache.execute("CREATE TABLE IF NOT EXISTS embeddings (key BLOB PRIMARY KEY, value BLOB)")
            yield cache
    except sqlite3.Error as error:
        raise CalclipError(
            f"Cannot use the cache {path}: {error}. Free some space, delete it, or set CALCLIP_CACHE."
        ) from error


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
        if not np.isfinite(rows).all():
            paths = listed([sample.path for sample, _ in batch])
            raise InferenceFailed(f"The backbone gave no finite embedding for one of {paths}. Try fp32.")
        keys = [key(sample, view) for sample, wanted in batch for view in wanted]
        return {name: row.tobytes() for name, row in zip(keys, rows, strict=True)}

    with _opened_cache() as cache:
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
