"""The seeded views of an image that training and test-time tuning look at."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import Image, ImageOps

from calclip.images.corruptions import corrupt
from calclip.images.decoding import open_image, upright_rgb
from calclip.images.pixels import Pixels, Preprocess
from calclip.images.sources import ImageSource

ViewKind = Literal["clean", "corrupted", "crop"]


@dataclass(frozen=True)
class View:
    kind: ViewKind = "clean"
    index: int = 0
    seed: int = 0
    min_area: float = 0.08  # of a crop, as a share of the image


CLEAN = View()
TUNING_VIEWS = (CLEAN, *(View("crop", index) for index in range(63)))


def render(source: ImageSource, views: Sequence[View], preprocess: Preprocess, digest: str = "0") -> Pixels:
    """Pixels [V, H, W, 3]. A view is a function of the image, the `View` and the hexadecimal `digest`."""
    image = open_image(source)
    clean = preprocess.decode(image)
    if areas := [view.min_area for view in views if view.kind == "crop"]:
        whole = upright_rgb(image, math.ceil(max(preprocess.size) / math.sqrt(min(areas))))

    def one(view: View) -> Pixels:
        if view.kind == "clean":
            return clean
        rng = np.random.default_rng([view.seed, int(digest[:16], 16), view.index])
        if view.kind == "corrupted":
            return np.asarray(corrupt(Image.fromarray(clean), rng, view.index))
        return np.asarray(_crop(whole, preprocess.size, view.min_area, rng))

    return np.stack([one(view) for view in views])


def _crop(
    image: Image.Image, size: tuple[int, int], min_area: float, rng: np.random.Generator
) -> Image.Image:
    """A random resized crop, mirrored half the time. torchvision's draws from the global generator."""
    area = image.width * image.height * rng.uniform(min_area, 1)
    aspect = (4 / 3) ** rng.uniform(-1, 1)
    width, height = min(image.width, math.sqrt(area * aspect)), min(image.height, math.sqrt(area / aspect))
    left, top = rng.uniform(0, image.width - width), rng.uniform(0, image.height - height)
    box = (left, top, min(image.width, left + width), min(image.height, top + height))
    crop = image.resize(size[::-1], Image.Resampling.BICUBIC, box, reducing_gap=2)
    return ImageOps.mirror(crop) if rng.random() < 0.5 else crop
