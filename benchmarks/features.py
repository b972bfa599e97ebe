"""What each feature costs over HTTP, beside the bare tower.

Usage: python benchmarks/features.py PHOTOS TRAIN [--device cuda]

TRAIN is a labelled folder, from which adapters are made.
"""

import argparse
import io
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import httpx
import numpy as np
from PIL import Image, ImageOps

import contenders
import load
from calclip.adapters.store import save_adapter
from calclip.adapters.training import train_adapter
from calclip.backbone.backbone import load_backbone
from calclip.backbone.companion import DEFAULT_COMPANION
from calclip.data.datasets import read_dataset
from calclip.inference.model import Model
from calclip.inference.prediction import Query
from calclip.methods.recipe import Recipe
from contenders import form_request, raw_request

METHODS = ("auto", "linear-probe", "tip-adapter", "gda", "clip-adapter")
ROUNDS = 4  # interleaved, so that a change in the machine's speed falls on all alike


def small(photo):
    file = io.BytesIO()
    ImageOps.fit(Image.open(io.BytesIO(photo)).convert("RGB"), (224, 224)).save(file, "JPEG", quality=90)
    return file.getvalue()


def rate(work, count, repeats=5):
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return count / statistics.median(seconds)


def bare_rate(backbone):
    """Images a second of the tower alone, with every lane full."""
    batches = (
        [np.zeros((backbone.batch_size, *backbone.preprocess.size, 3), dtype=np.uint8)] * 4 * backbone.lanes
    )
    with ThreadPoolExecutor(backbone.lanes) as pool:
        return rate(lambda: list(pool.map(backbone.embed, batches)), len(batches) * backbone.batch_size)


def in_process(backbone, photos):
    pixels = backbone.preprocess.read(photos[0])[None]
    print(f"bare tower: {bare_rate(backbone):.1f} images/s")
    print(f"bare tower, one image: {1000 / rate(lambda: backbone.embed(pixels), 1, 30):.1f} ms")
    model = Model(backbone)
    loop = rate(lambda: model.classify(pixels[0], contenders.CLASSES), 1, 30)
    print(f"a loop of classify calls on 224 px arrays: {1000 / loop:.1f} ms")
    many = photos * (backbone.batch_size // 4)
    bulk = rate(lambda: list(Model(backbone).classify_many(many, contenders.CLASSES)), len(many), 3)
    print(f"classify_many, as `calclip classify` runs it: {bulk:.1f} images/s")
    little = [small(photo) for photo in photos]
    decoding = rate(lambda: [backbone.preprocess.read(photo) for photo in little], len(little))
    print(f"decoding 224 px JPEGs on one core: {decoding:.0f} images/s")


def strangers_cost(name, model, classes, photos):
    """Too small to show over HTTP: what none_of_these and the decision add to a batch, beside its image pass."""
    usual = model.classifier(Query.of(classes))
    pixels = np.stack(
        [model.backbone.preprocess.read(photo) for photo in photos[: model.backbone.batch_size]]
    )
    batch, plain = usual.embed(pixels), replace(usual, triage=None)
    added = 1 / rate(lambda: usual.predict(batch), 1, 50) - 1 / rate(lambda: plain.predict(batch), 1, 50)
    print(
        f"none_of_these and the decision, {name}: {100 * added * rate(lambda: usual.embed(pixels), 1):.1f}% of the pass"
    )


def beside(url, ordinary, name, slow):
    """Time `slow` requests, one after the other, while one client sends ordinary ones."""

    def send(request):
        time.sleep(0.3)
        start = time.perf_counter()
        httpx.post(url + request[0], content=request[2], timeout=600).raise_for_status()
        return time.perf_counter() - start

    alone = statistics.median(map(send, slow[::2]))
    with ThreadPoolExecutor(1) as pool:
        times, replies = [pool.submit(send, request) for request in slow[1::2]], []
        while not times[-1].done():
            replies += load.saturate(url, ordinary, 0.5, 1)
    p50, p99 = load.latency(replies)
    busy = statistics.median(future.result() for future in times)
    print(
        f"{name}: {1000 * alone:.0f} ms; {1000 * busy:.0f} ms beside a client that saw p50 {p50:.0f}, p99 {p99:.0f} ms"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos")
    parser.add_argument("train")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    arguments = parser.parse_args()
    photos, data = contenders.photos(arguments.photos), read_dataset(arguments.train)
    backbone = load_backbone(device=arguments.device)
    backbone.warm_up()
    in_process(backbone, photos)
    clients, processes = (32, 1) if arguments.device == "cpu" else (512, 4)
    with tempfile.TemporaryDirectory() as folder:
        adapters = [
            train_adapter(backbone, data, Recipe(method=method, companion="none")) for method in METHODS
        ]
        for number in range(20):
            save_adapter(adapters[number % len(METHODS)], Path(folder, f"adapter{number}"))
        both = save_adapter(
            train_adapter(backbone, data, Recipe(companion=DEFAULT_COMPANION)), Path(folder, "both")
        )
        strangers_cost("zero-shot", Model(backbone), data.classes, photos)
        strangers_cost("auto, no companion", Model(backbone, adapters[0]), None, photos)
        strangers_cost("auto", Model(backbone, both), None, photos)
        traffic = {
            "zero-shot": [raw_request(photo, classes=data.classes) for photo in photos],
            "zero-shot, strangers=0": [
                raw_request(photo, classes=data.classes, strangers=0) for photo in photos
            ],
            "auto, no companion": [raw_request(photo, model="adapter0") for photo in photos],
            "auto": [raw_request(photo, model="both") for photo in photos],
            "20 adapters, mixed": [raw_request(p, model=f"adapter{n % 20}") for n, p in enumerate(photos)],
        }
        with contenders.running(
            contenders.calclip("--adapters", folder, "--device", arguments.device)
        ) as server:
            rates = {name: [] for name in traffic}
            for _ in range(ROUNDS):
                for name, requests in traffic.items():
                    rates[name].append(
                        load.throughput(load.saturate(server.url, requests, 4, clients, processes))
                    )
            for name, values in rates.items():
                print(
                    f"{name}: {statistics.median(values):.1f} images/s ({min(values):.1f} to {max(values):.1f})"
                )
            batch = [form_request([small(photo) for photo in photos[:32]], "/classify/batch")]
            replies = load.saturate(server.url, batch, 8, clients // 8, processes)
            print(
                f"/classify/batch of 32 JPEGs of 224 px: {len(photos[:32]) * load.throughput(replies):.1f} images/s"
            )
            lists = [
                [f"{noun} {word}{n}" for word in "abcdefghij" for noun in contenders.CLASSES]
                for n in range(20)
            ]
            fresh = [raw_request(photos[0], classes=classes) for classes in lists]
            beside(server.url, traffic["zero-shot"], "100 never-seen names", fresh)
            tuned = [raw_request(photos[0], classes=data.classes, tuning="tpt")] * 4
            beside(server.url, traffic["zero-shot"], "tuning=tpt", tuned)


if __name__ == "__main__":
    main()
