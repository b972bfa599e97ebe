"""Ways in which a camera or a pipeline goes wrong."""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from calclip.data.datasets import Sample
from calclip.images.decoding import open_image, upright_rgb

SIDE = 512  # a larger image is scaled down first, or the model's own resizing would average noise away


def _noise(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    noisy = rng.normal(np.asarray(image), 64)
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8))


SHIFTS: dict[str, Callable[[Image.Image, np.random.Generator], Image.Image]] = {
    "blur": lambda image, _: image.filter(ImageFilter.GaussianBlur(min(image.size) / 32)),
    "gray": lambda image, _: ImageOps.grayscale(image),
    "noise": _noise,
    "dark": lambda image, _: ImageEnhance.Brightness(image).enhance(0.1),
    "invert": lambda image, _: ImageOps.invert(image),
    "upside-down": lambda image, _: image.rotate(180),
}


def shifted(sample: Sample, shift: str) -> bytes:
    """A PNG file that depends on the image and the shift alone."""
    image = upright_rgb(open_image(sample.path), at_least=SIDE // 2)
    image.thumbnail((SIDE, SIDE))
    file = io.BytesIO()
    SHIFTS[shift](image, np.random.default_rng(int(sample.digest, 16))).save(file, "PNG", compress_level=1)
    return file.getvalue()
