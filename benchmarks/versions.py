"""How soon a promotion or a rollback takes effect under load, and how long 1,000 versions take to list.

Usage: python benchmarks/versions.py TRAIN PHOTOS
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

import calclip
import contenders
import load
from calclip.adapters.store import save_adapter

VERSIONS, SWITCHES, SECONDS_APART, CLIENTS = 1000, 20, 4, 8


def fill(folder, train):
    """One trained adapter, and copies that each have a weights file of their own."""
    adapter = calclip.train(train, folder).adapter
    for number in range(1, VERSIONS):
        save_adapter(replace(adapter, known=adapter.known + 1e-6 * number), folder)


def listing(folder):
    for options in ([], ["--json"]):
        command, seconds = [sys.executable, "-m", "calclip_service", "versions", folder, *options], []
        for _ in range(5):
            start = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True)
            seconds.append(time.perf_counter() - start)
        print(
            "calclip versions", *options, f"median {np.median(seconds):.2f} s, slowest {max(seconds):.2f} s"
        )


def traffic(url, requests, seconds):
    """The clock is the same in every process."""
    return time.monotonic(), load.saturate(url, requests, seconds, CLIENTS)


def switching(folder, photos):
    """From the start of the command until every request that is sent gets the new version."""
    other, rng, switches = calclip.versions(folder)[0].version, random.Random(0), []
    requests = [contenders.raw_request(photo, model=folder.name) for photo in photos]
    with (
        contenders.running(contenders.calclip("--adapters", folder.parent)) as server,
        ProcessPoolExecutor(1) as pool,
    ):
        pool.submit(traffic, server.url, requests, 2).result()
        running = pool.submit(traffic, server.url, requests, (SWITCHES + 1) * SECONDS_APART)
        for turn in range(SWITCHES):
            time.sleep(SECONDS_APART - rng.random())  # at any phase of the service's poll
            start = time.monotonic()
            now = calclip.rollback(folder) if turn % 2 else calclip.promote(folder, other)
            switches.append((start, now.version))
        began, replies = running.result()
    print(f"{load.throughput(replies):.0f} images/s; statuses {dict(Counter(one.status for one in replies))}")
    delays = []
    for (start, version), (end, _) in zip(switches, [*switches[1:], (np.inf, "")], strict=True):
        sent = [(began + one.sent, f'"version":"{version}"'.encode() in one.body) for one in replies]
        first = min(at for at, new in sent if start < at < end and new)  # fails if the switch had no effect
        late = (
            at for at, new in sent if start < at < end - 0.5 and not new
        )  # later ones may meet the next switch
        delays.append(max([first, *late]) - start)
    print(
        f"{SWITCHES} switches took effect in {np.median(delays):.2f} s (median), at most {max(delays):.2f} s"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("train")
    parser.add_argument("photos")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        fill(folder := Path(scratch, "busy"), arguments.train)
        listing(folder)
        switching(folder, contenders.photos(arguments.photos))


if __name__ == "__main__":
    main()
