"""Damaged copies of a support image, from which an adapter learns what to ignore.

Blur and grey are left out on purpose: they are the unforeseen shifts that the benchmark measures.
"""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

Corruption = Callable[[Image.Image, np.random.Generator], Image.Image]


def _pixelate(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    block = 2 ** rng.uniform(1.5, 3.7)
    coarse = (max(1, round(image.width / block)), max(1, round(image.height / block)))
    return image.resize(coarse, Image.Resampling.BOX).resize(image.size, Image.Resampling.NEAREST)


def _noise(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    pixels = np.asarray(image, dtype=np.float32)
    noisy = pixels + rng.uniform(8, 40) * rng.standard_normal(pixels.shape, dtype=np.float32)
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8))


def _jpeg(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=int(rng.integers(3, 16)))
    return Image.open(buffer).convert("RGB")


def _hue(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    hue, saturation, value = image.convert("HSV").split()
    turned = hue.point(np.roll(np.arange(256), rng.integers(16, 241)).tolist())
    return Image.merge("HSV", (turned, saturation, value)).convert("RGB")


def _contrast(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    faded = ImageEnhance.Contrast(image).enhance(rng.uniform(0.2, 0.7))
    return ImageEnhance.Brightness(faded).enhance(rng.uniform(0.5, 1.5))


def _solarise(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    return ImageOps.solarize(image, int(rng.integers(64, 192)))


def _posterise(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    return ImageOps.posterize(image, int(rng.integers(2, 5)))


def _reframe(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    side = rng.uniform(0.65, 0.95)
    left, top = rng.uniform(0, 1 - side, 2)
    box = np.array([left, top, left + side, top + side]) * (image.size * 2)
    turned = image.rotate(rng.uniform(-25, 25), Image.Resampling.BILINEAR)
    cropped = turned.resize(image.size, Image.Resampling.BICUBIC, tuple(box))
    return ImageOps.mirror(cropped) if rng.random() < 0.5 else cropped


_DETAIL: tuple[Corruption, ...] = (_pixelate, _noise, _jpeg)
_TONE: tuple[Corruption, ...] = (_contrast, _solarise, _posterise)
VIEWS = 3
MIXED = 2  # the view that ranges from harmless to severe


def corrupt(image: Image.Image, rng: np.random.Generator, index: int) -> Image.Image:
    """The `index`-th corrupted view of an RGB image, at the same size."""
    # A turned hue always comes with lost detail: a sharp green apple must never be labelled as a red one.
    heads = rng.random() < 0.5
    stages = (
        [(_hue,), (_pixelate,)],
        [_TONE if heads else (_noise, _jpeg)],
        [(_reframe,), (_hue, *_TONE), _DETAIL] if heads else [(_reframe,)],
    )[index % VIEWS]
    for choices in stages:
        image = choices[rng.integers(len(choices))](image, rng)
    return image
