"""calclip against LitServe and Infinity over HTTP, one after the other in one run.

Usage: python benchmarks/serving.py PHOTOS PEERS_PYTHON [--device cuda] [--backbone ViT-B-16/openai]

Each peer runs in several settings, and is credited with its best figure in each column.
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import contenders
import load


def field(arguments, folder):
    python, device, backbone = arguments.python.absolute(), arguments.device, arguments.backbone
    ours = ("--backbone", backbone, "--device", device)
    yield contenders.calclip(*ours)
    cores = len(os.sched_getaffinity(0))
    if device == "cpu":
        yield contenders.calclip(*ours, "--precision", "int8", name="calclip int8")
        litserve, infinity = [(1, 1), (1, 16), (cores, 1), (cores, 8)], [8, 32]
    else:
        litserve, infinity = [(1, 1), (cores // 4, 32), (cores // 2, 32), (cores - 2, 16)], [32, 128]
    if arguments.peer != "infinity":
        yield from (contenders.litserve(python, backbone, device, *setting) for setting in litserve)
    if arguments.peer != "litserve":
        patch = "16" if "B-16" in backbone else "32"
        subprocess.run([python, contenders.PEERS / "infinity_model.py", folder, patch], check=True)
        yield from (contenders.infinity(python, folder, device, batch) for batch in infinity)


def measure(contender, arguments):
    requests = [contender.request(photo) for photo in contenders.photos(arguments.photos)]
    clients, processes = (32, 1) if arguments.device == "cpu" else (512, 4)
    with contenders.running(contender) as server:
        load.saturate(server.url, requests, 2, clients, processes)  # warm-up
        rate = load.throughput(load.saturate(server.url, requests, arguments.seconds, clients, processes))
        lone = load.saturate(server.url, requests, arguments.seconds / 2, 1)
        steady = load.arrive(
            server.url, requests, arguments.seconds / (1 if arguments.device == "cpu" else 2), arguments.rate
        )
        load.throughput(lone + steady)
        return [rate, *load.latency(lone), *load.latency(steady), server.megabytes()]


def row(name, figures):
    return f"| {name} | {figures[0]:.1f} | " + " | ".join(f"{figure:.0f}" for figure in figures[1:]) + " |"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", help="a folder of JPEGs")
    parser.add_argument("python", type=Path, help="the Python of an environment with peers/requirements.txt")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument(
        "--backbone", default="ViT-B-32/openai", help="ViT-B-32/openai, ViT-B-16/openai or a folder named so"
    )
    parser.add_argument("--peer", choices=["litserve", "infinity"], help="default: both")
    parser.add_argument("--seconds", type=float, default=12)
    parser.add_argument("--rate", type=float, help="of fixed arrivals, a second; default: 10, or 100 on CUDA")
    arguments = parser.parse_args()
    arguments.rate = arguments.rate or (10 if arguments.device == "cpu" else 100)

    print(f"| | images/s | lone p50 ms | lone p99 | p50 at {arguments.rate:g}/s | p99 | MB |")
    runs = {}
    with tempfile.TemporaryDirectory() as folder:
        for contender in field(arguments, folder):
            runs.setdefault(contender.name, []).append(figures := measure(contender, arguments))
            print(row(f"{contender.name} {contender.setting}", figures), flush=True)
    best = {name: [np.max(rows, axis=0)[0], *np.min(rows, axis=0)[1:]] for name, rows in runs.items()}
    print("\nBest of each:", *(row(name, figures) for name, figures in best.items()), sep="\n")
    for ours in (name for name in best if name.startswith("calclip")):
        for peer in (name for name in best if not name.startswith("calclip")):
            rate, lone = best[ours][0] / best[peer][0], best[peer][1] / best[ours][1]
            print(f"{ours} against {peer}: {rate:.2f}x the images/s, a lone request {lone:.2f}x quicker")


if __name__ == "__main__":
    main()
