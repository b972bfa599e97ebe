"""Decoding and resizing on one core, against open_clip's evaluation transform.

    python benchmarks/decode.py FOLDER

Both sides start from a file's bytes and stop at 8-bit pixels, so open_clip is not charged for normalising.
The 12-megapixel JPEGs are mosaics of the folder's images, which keeps real detail at every scale.
"""

import argparse
import io
import itertools
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import open_clip
from PIL import Image
from rich import print
from rich.table import Table
from torchvision.transforms import Compose

from calclip.data.files import find_images
from calclip.images.decoding import open_image, upright_rgb
from calclip.images.pixels import Pixels, Preprocess

PHONE_PHOTO = (4032, 3024)
TILE = (504, 378)


def mosaic(files: Sequence[bytes], first: int, quality: int) -> bytes:
    page = Image.new("RGB", PHONE_PHOTO)
    corners = itertools.product(range(0, page.width, TILE[0]), range(0, page.height, TILE[1]))
    for index, corner in enumerate(corners, start=first):
        page.paste(upright_rgb(open_image(files[index % len(files)])).resize(TILE), corner)
    jpeg = io.BytesIO()
    page.save(jpeg, "JPEG", quality=quality)
    return jpeg.getvalue()


def milliseconds(read: Callable[[bytes], Pixels], files: Sequence[bytes]) -> float:
    start = time.perf_counter()
    for data in files:
        read(data)
    return (time.perf_counter() - start) * 1000 / len(files)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--rounds", type=int, default=7, help="the median round is reported")
    options = parser.parse_args()
    files = [path.read_bytes() for path in itertools.islice(find_images([options.folder]), 200)]
    if not files:
        parser.error(f"{options.folder} holds no images")

    ours = Preprocess((options.size, options.size)).read
    before_tensor = Compose(open_clip.image_transform(options.size, is_train=False).transforms[:-2])

    def stock(data: bytes) -> Pixels:
        return np.asarray(before_tensor(Image.open(io.BytesIO(data))))

    table = Table("images", "kB", "open_clip ms", "calclip ms", "ratio", "within 1 level", "mean gap")
    sets = {f"{len(files)} as given": files}
    for quality in (75, 90):  # entropy decoding, which neither side can skip, grows with the file
        sets[f"12 MP, quality {quality}"] = [mosaic(files, 7 * n, quality) for n in range(3)]
    for name, images in sets.items():
        gaps = np.abs([ours(data).astype(np.int16) - stock(data) for data in images])  # also the warm-up
        rounds = [[milliseconds(read, images) for read in (stock, ours)] for _ in range(options.rounds)]
        slow, quick = np.median(rounds, axis=0)
        table.add_row(
            name,
            f"{np.mean([len(data) for data in images]) / 1000:.0f}",
            f"{slow:.2f}",
            f"{quick:.2f}",
            f"{slow / quick:.2f}x",
            f"{np.mean(gaps <= 1):.2%}",
            f"{gaps.mean():.3f}",
        )
    print(table)


if __name__ == "__main__":
    main()
