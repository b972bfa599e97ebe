"""What `calibrate` does to all the classes, when its images show only some of them.

Usage: python benchmarks/partial.py TRAIN FRESH...

Every second image of each FRESH folder is calibrated on, and the others are measured on.
"""

import argparse
import logging
from dataclasses import replace

import numpy as np

from calclip.adapters.calibrating import calibrate_adapter
from calclip.adapters.training import train_adapter
from calclip.backbone.backbone import load_backbone
from calclip.data.datasets import read_dataset
from calclip.errors import InvalidData
from calclip.evaluation.pairing import answers
from calclip.methods.recipe import Recipe

SHARES, DRAWS = (0.2, 0.5, 0.8, 1.0), 10


def changes(backbone, adapter, fresh, share, seed):
    """In accuracy, in accuracy on the classes that were left out, and in log loss. None for a refusal."""
    count = len(fresh.classes)
    shown = np.random.default_rng(seed).permutation(fresh.classes)[: round(share * count)]
    sample = replace(fresh, samples=tuple(one for one in fresh.samples[::2] if one.label in shown))
    try:
        calibrated = calibrate_adapter(backbone, adapter, sample)
    except InvalidData:
        return None
    test = replace(fresh, samples=fresh.samples[1::2])
    before, after = (answers(backbone, one, test) for one in (adapter, calibrated))
    gain = 100 * (after.correct.astype(float) - before.correct)
    absent = gain[[one.label not in shown for one in test.samples]]
    return gain.mean(), absent.mean() if len(absent) else 0, (after.log_loss - before.log_loss).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("train")
    parser.add_argument("fresh", nargs="+")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)  # each draw would name its absent classes
    backbone = load_backbone()
    adapter = train_adapter(backbone, read_dataset(arguments.train), Recipe())
    for fresh in map(read_dataset, arguments.fresh):
        for share in SHARES:
            draws = [
                changes(backbone, adapter, fresh, share, seed) for seed in range(DRAWS if share < 1 else 1)
            ]
            print(
                f"{fresh.name}, {share:.0%} of the classes: {draws.count(None)} of {len(draws)} refused",
                end="",
            )
            if found := list(filter(None, draws)):
                accuracy, absent, loss = np.transpose(found)
                print(f"; accuracy {accuracy.mean():+.1f} (worst {accuracy.min():+.1f})", end="")
                print(f", of the absent {absent.mean():+.1f} (worst {absent.min():+.1f})", end="")
                print(f", log loss {loss.mean():+.3f} (worst {loss.max():+.3f})", end="")
            print(flush=True)


if __name__ == "__main__":
    main()
