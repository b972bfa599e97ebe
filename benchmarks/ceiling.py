"""What the service costs around the tower, which is what would limit a fast GPU.

Usage: python benchmarks/ceiling.py PHOTOS

The image pass is replaced by one that takes no time and has a GPU's batch size. Figures are CPU time an image.
"""

import sys
from dataclasses import replace

import contenders
import load
from contenders import form_request, raw_request
from features import small

INSTANT_TOWER = """
import os; os.environ["OMP_NUM_THREADS"] = "1"
import torch, calclip.backbone.encoder as encoder, calclip_service.cli as cli
from calclip.backbone.towers.graphs import LADDER
encoder.CPU_BATCH = LADDER[-1]
encoder.Encoder.embed = lambda self, pixels: torch.ones(len(pixels), self.size)
cli.main()
"""


def main():
    photos = contenders.photos(sys.argv[1])
    little = [small(photo) for photo in photos[:32]]
    traffic = {
        "/classify, photos": ([raw_request(photo) for photo in photos], 1, 128),
        "/classify, 224 px": ([raw_request(photo) for photo in little], 1, 128),
        "/classify/batch, 224 px": ([form_request(little * 4, "/classify/batch")], 4 * len(little), 3),
    }
    command = [sys.executable, "-c", INSTANT_TOWER, "serve", "--device", "cpu", "--workers", "1", "--port"]
    with contenders.running(replace(contenders.calclip(), command=command)) as server:
        for name, (requests, images, clients) in traffic.items():
            before = [sum(process.cpu_times()[:2]) for process in server.family()]
            replies = load.saturate(server.url, requests, 6, clients)
            core, *others = (
                (sum(process.cpu_times()[:2]) - start) / len(replies) / images * 1e6
                for process, start in zip(server.family(), before, strict=True)
            )
            rate = images * load.throughput(replies)
            print(f"{name}: core {core:.0f} us, worker {sum(others):.0f} us; {rate:.0f} images/s here")


if __name__ == "__main__":
    main()
