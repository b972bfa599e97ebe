"""Severe shifts, unlike any view that training sees.

    python benchmarks/severe.py DATA OUT

Writes OUT/<set>/<kind>/<class>/*.png for each DATA/<set>/test. The DESIGN kinds take every second image and were
used to choose settings. The REPORT kinds take the other images, and were not.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter, ImageOps
from scipy import ndimage

from calclip.data.datasets import read_dataset
from calclip.images.pixels import Preprocess

SIDE = 224


def ripple(image):
    rows, columns = np.indices((SIDE, SIDE))
    moved = rows + 6 * np.sin(columns / 4), columns + 6 * np.sin(rows / 4)
    bands = [
        ndimage.map_coordinates(np.asarray(band), moved, order=1, mode="reflect") for band in image.split()
    ]
    return Image.fromarray(np.stack(bands, axis=2))


def fog(image):
    cloud = np.random.default_rng(0).uniform(150, 240, (6, 6)).astype(np.uint8)
    mask = Image.fromarray(cloud).resize(image.size, Image.Resampling.BICUBIC)
    return Image.composite(Image.new("RGB", image.size, (225, 225, 230)), image, mask)


def shrink(image):
    return ImageOps.expand(image.resize((SIDE // 4,) * 2), 3 * SIDE // 8, "gray")


def outline(image):
    edges = ndimage.gaussian_gradient_magnitude(np.asarray(image.convert("L"), float), 1.5)
    return Image.fromarray(
        (255 - 255 * edges / max(np.quantile(edges, 0.98), 1e-6)).clip(0, 255).astype(np.uint8)
    )


def streak(image):
    return Image.fromarray(ndimage.uniform_filter1d(np.asarray(image), 31, axis=1))


def shuffle(image):
    tiles = np.asarray(image).reshape(7, 32, 7, 32, 3).swapaxes(1, 2).reshape(49, 32, 32, 3)
    tiles = np.random.default_rng(0).permutation(tiles)
    return Image.fromarray(tiles.reshape(7, 7, 32, 32, 3).swapaxes(1, 2).reshape(SIDE, SIDE, 3))


def dither(image):
    return image.resize((SIDE // 2,) * 2).convert("1").resize(image.size)


def emboss(image):
    return ImageOps.autocontrast(image.filter(ImageFilter.EMBOSS), cutoff=1)


DESIGN = (ripple, fog, shrink, outline)
REPORT = (streak, shuffle, dither, emboss)


def write(test, out, chosen=DESIGN + REPORT):
    """The folder of each kind, written unless it is there."""
    samples, folders = read_dataset(test).samples, {}
    for half, kinds in enumerate((DESIGN, REPORT)):
        for kind in (one for one in kinds if one in chosen):
            folder = folders[kind.__name__] = out / kind.__name__
            for sample in samples[half::2]:
                if not (path := folder / sample.label / f"{sample.path.stem}.png").exists():
                    path.parent.mkdir(parents=True, exist_ok=True)
                    kind(Image.fromarray(Preprocess((SIDE, SIDE)).read(sample.path))).save(
                        path, compress_level=1
                    )
    return folders


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    for test in sorted(arguments.data.glob("*/test")):
        write(test, arguments.out / test.parent.name)
