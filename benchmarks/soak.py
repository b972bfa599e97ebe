"""Ten times the capacity for minutes on end, then a stream of distinct class lists.

Usage: python benchmarks/soak.py PHOTOS [--seconds 300]
"""

import argparse
import re
import threading
from collections import Counter

import httpx
import numpy as np

import contenders
import load
from contenders import raw_request

PARTS = 5


def confidence(reply):
    return float(re.search(rb'"confidence":([\d.e-]+)', reply.body)[1])


def overload(server, photos, seconds):
    requests = [raw_request(photo, classes=contenders.CLASSES[n % 5 :]) for n, photo in enumerate(photos)]
    expected = {reply.request: confidence(reply) for reply in load.saturate(server.url, requests, 3, 1)}
    assert len(expected) == len(requests), "every photo needs its own answer first"
    peak = load.throughput(load.saturate(server.url, requests, 15, 32))
    done, memory = threading.Event(), []

    def watch():
        while not done.wait(seconds / PARTS - 1):
            memory.append(round(server.megabytes()))

    threading.Thread(target=watch).start()
    replies = load.arrive(server.url, requests, seconds, 10 * peak)
    done.set()
    answered, refused = ([reply for reply in replies if reply.status == status] for status in (200, 503))
    counts, _ = np.histogram([reply.sent + reply.seconds for reply in answered], PARTS, (0, seconds))
    print(f"peak {peak:.1f} images/s; statuses {dict(Counter(reply.status for reply in replies))}")
    print("share of peak in each fifth:", *(f"{count * PARTS / seconds / peak:.0%}" for count in counts))
    print(
        "p50 and p99 ms: answers {:.0f} {:.0f}, refusals {:.1f} {:.1f}".format(
            *load.latency(answered), *load.latency(refused)
        )
    )
    wrong = sum(abs(confidence(reply) - expected[reply.request]) > 1e-4 for reply in answered)
    print(f"answers unlike the request's own: {wrong}; MB in each fifth: {memory}")


def distinct_lists(server, photos):
    """More names than the caches hold, so that they must turn over."""
    with httpx.Client(base_url=server.url, timeout=60) as client:
        for part in range(6):
            for number in range(200 * part, 200 * part + 200):
                classes = [f"part {number} {index}" for index in range(100)]
                client.post("/classify", params={"classes": classes}, content=photos[0]).raise_for_status()
            series = sum(not line.startswith("#") for line in client.get("/metrics").text.splitlines())
            print(
                f"{200 * part + 200} lists of 100 new names: {server.megabytes():.0f} MB, {series} series",
                flush=True,
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos")
    parser.add_argument("--seconds", type=float, default=300)
    arguments = parser.parse_args()
    photos = contenders.photos(arguments.photos)
    with contenders.running(contenders.calclip()) as server:
        overload(server, photos, arguments.seconds)
        distinct_lists(server, photos)


if __name__ == "__main__":
    main()
