"""Training and evaluation beside the time to encode their views, and how cost grows with ten times the input.

Usage: python benchmarks/growth.py SET [--device cuda]

SET holds `train` and `test`. Growth is timed on seeded random embeddings, so that encoding does not hide it.
"""

import argparse
import ctypes
import os
import tempfile
import threading
import time
from pathlib import Path
from unittest import mock

import psutil
import torch

import calclip
from calclip.adapters.preparation import training_views
from calclip.adapters.store import save_adapter
from calclip.adapters.training import train_adapter
from calclip.backbone.backbone import load_backbone
from calclip.data.datasets import Dataset, Sample, read_dataset
from calclip.methods.recipe import Recipe
from calclip_service.core.catalog import Catalog
from calclip_service.settings import Settings
from features import bare_rate

RECIPE = Recipe(companion="none")  # so that training can be held against the bare tower


def cost(work):
    """Seconds, and the peak growth of resident memory in MB."""
    ctypes.CDLL("libc.so.6").malloc_trim(0)
    process, done, sizes = psutil.Process(), threading.Event(), []

    def watch():
        while not sizes or not done.wait(0.01):
            sizes.append(process.memory_info().rss)

    (watcher := threading.Thread(target=watch)).start()
    start = time.perf_counter()
    work()
    seconds = time.perf_counter() - start
    done.set()
    watcher.join()
    return seconds, (max(*sizes, process.memory_info().rss) - sizes[0]) / 1e6


def beside_encoding(name, backbone, views, work):
    bare, (seconds, _) = views / bare_rate(backbone), cost(work)
    print(
        f"{name}: {seconds:.1f} s, {seconds / bare:.2f}x the tower on {views} views; {cost(work)[0]:.1f} s cached"
    )


def synthetic(backbone, classes, shots):
    """A function that trains `auto` on clusters of random embeddings."""
    names = tuple(f"part {number}" for number in range(classes))
    samples = tuple(
        Sample(Path(), name, f"{k * shots + i:016x}") for k, name in enumerate(names) for i in range(shots)
    )
    torch.manual_seed(0)
    centres = torch.randn(classes, 1, backbone.size).repeat_interleave(shots, dim=0)
    features = 0.3 * centres + torch.randn(len(samples), 1, backbone.size)
    features = features + 0.3 * torch.randn(len(samples), len(training_views(RECIPE)), backbone.size)
    backbone.prototypes(names)

    def train():
        with mock.patch("calclip.support.support_set.embed_with_each", return_value=[features]):
            return train_adapter(backbone, Dataset("random", names, samples), RECIPE)

    return train


def tenfold(name, sizes, make):
    (small_seconds, small_memory), (seconds, memory) = (cost(make(size)) for size in sizes)
    print(f"{name} {sizes}: {small_seconds:.2f} to {seconds:.2f} s, {small_memory:.0f} to {memory:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("set", type=Path)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    arguments = parser.parse_args()
    backbone = load_backbone(device=arguments.device)
    backbone.warm_up()
    train, test = arguments.set / "train", arguments.set / "test"
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["CALCLIP_CACHE"] = scratch
        views = len(read_dataset(train).samples) * len(training_views(RECIPE))
        beside_encoding(
            "train", backbone, views, lambda: train_adapter(backbone, read_dataset(train), RECIPE)
        )
        adapter = train_adapter(backbone, read_dataset(train), RECIPE)
        model = calclip.Model(backbone, adapter)
        beside_encoding(
            "evaluate", backbone, len(read_dataset(test).samples), lambda: calclip.evaluate(model, test)
        )

        def new_names(count):
            return lambda: backbone.prototypes([f"thing {count + n}" for n in range(count)])

        def serve(count):
            settings = Settings(adapters=Path(scratch, str(count)), device=arguments.device)
            (catalog := Catalog(settings)).load()
            for number in range(count):
                save_adapter(adapter, settings.adapters / str(number))
            return catalog.refresh

        tenfold("new class names", (500, 5000), new_names)
        tenfold(
            "classes in training, 8 images each", (100, 1000), lambda count: synthetic(backbone, count, 8)
        )
        tenfold(
            "images in training, 10 classes", (500, 5000), lambda count: synthetic(backbone, 10, count // 10)
        )
        tenfold("adapters to load", (20, 200), serve)


if __name__ == "__main__":
    main()
