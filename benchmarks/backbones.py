"""Accuracy, calibration, speed and memory of several backbones, each in a process of its own.

    python benchmarks/backbones.py DATA ViT-B-32/openai ViT-B-16/openai ViT-B-16-SigLIP2/webli

Cells are accuracy / ECE on the other half of each test folder, given that one of the classes is right.
"""

import ctypes
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np
import psutil

from calclip.adapters.training import train_adapter
from calclip.backbone.backbone import load_backbone
from calclip.methods.recipe import Recipe
from labelled import PARTS, answers, figures, parser_for, read_sets, served


def measure(name, sets, shots):
    backbone = load_backbone(name)
    pixels = np.random.default_rng(0).integers(0, 256, (8, *backbone.preprocess.size, 3), dtype=np.uint8)
    seconds = []
    for _ in range(4):
        start = time.perf_counter()
        backbone.embed(pixels)
        seconds.append(time.perf_counter() - start)
    ctypes.CDLL(None).malloc_trim(0)
    megabytes = psutil.Process().memory_info().rss / 1e6

    results = []
    for folders in sets.values():
        test = replace(folders["test"], samples=folders["test"].samples[PARTS["other half"]])
        adapters = [
            train_adapter(backbone, folders["train"], Recipe(companion=c, shots=shots))
            for c in ("none", "auto")
        ]
        alone, both = (answers(backbone, adapter, test.samples) for adapter in adapters)
        found = map(figures, (served(alone, test, "zero_shot"), served(alone, test), served(both, test)))
        results.append([(one["accuracy"], one["ECE"]) for one in found])
    cells = (f"{accuracy:.1f} / {error:.1f}" for accuracy, error in np.mean(results, axis=0))
    return f"| {name} | {' | '.join(cells)} | {len(pixels) / min(seconds):.1f} | {megabytes:,.0f} |"


def main():
    parser = parser_for(__doc__)
    parser.add_argument("backbones", nargs="+")
    parser.add_argument("--shots", type=int, help="default: all the training images")
    arguments = parser.parse_args()
    sets = read_sets(arguments, ("train", "test"))
    print("| | zero-shot | adapted | adapted, with the companion | images/s, bare tower | MB |")
    for name in arguments.backbones:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            print(process.submit(measure, name, sets, arguments.shots).result(), flush=True)


if __name__ == "__main__":
    main()
