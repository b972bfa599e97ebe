"""Any decoded mode, depth and colour profile to 8-bit sRGB over white."""

import io
from functools import lru_cache

import numpy as np
from PIL import ExifTags, Image, ImageCms

_PROFILE_SPACES = {"L": "GRAY", "RGB": "RGB ", "CMYK": "CMYK"}
_CACHED_PROFILE_BYTES = 1 << 20
_STRAIGHT_ALPHA = {"La": "LA", "RGBa": "RGBA"}


def srgb(image: Image.Image) -> Image.Image:
    """`image` is left as it is, and is itself the result where nothing needs doing."""
    profile = image.info.get("icc_profile")
    if image.mode.startswith(("I", "F")):
        image = _eight_bit(image)
    colours, alpha = _split_alpha(image)
    if isinstance(profile, bytes):
        colours = _through_profile(colours, profile)
    colours = _as(colours, "RGB")
    if alpha is None:
        return colours
    page = Image.new("RGB", image.size, "white")
    page.paste(colours, mask=alpha)
    return page


def _as(image: Image.Image, mode: str) -> Image.Image:
    return image if image.mode == mode else image.convert(mode)


def _eight_bit(image: Image.Image) -> Image.Image:
    """Scale deep grey to L. Pillow scales deep colour as it decodes, but would clip this."""
    tags = getattr(image, "tag_v2", {})
    stored = np.asarray(image)
    if image.mode == "I" and tags.get(ExifTags.Base.SampleFormat, (1,)) == (1,) and tags:
        stored = stored.view(np.uint32)  # Pillow has no unsigned 32-bit mode
    levels = np.nan_to_num(stored.astype(np.float32), copy=False, posinf=0, neginf=0)
    if image.mode.startswith("I;16"):
        white = 2.0 ** tags.get(ExifTags.Base.BitsPerSample, (16,))[0] - 1
    else:
        # These modes state no white, so take the first usual one that the picture does not far exceed.
        peak = float(levels.max())
        usual = (1.0, 255.0, 65535.0) if image.mode == "F" else (255.0, 65535.0, 2.0**32 - 1)
        white = next((level for level in usual if peak <= 2 * level), peak)
    levels.clip(0, white, out=levels)
    levels *= 255 / white
    grey = levels.round(out=levels).astype(np.uint8)
    if tags.get(ExifTags.Base.PhotometricInterpretation) == 0:  # zero is white
        grey = 255 - grey
    if "transparency" in image.info:
        grey[stored == image.info["transparency"]] = 255
    return Image.fromarray(grey)


def _split_alpha(image: Image.Image) -> tuple[Image.Image, Image.Image | None]:
    """The colours in a mode that a profile can describe, and the opacity if there is any."""
    base = "CMYK" if image.mode == "CMYK" else "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    if not image.has_transparency_data:
        return _as(image, base), None
    key = image.info.get("transparency")
    if isinstance(key, tuple) and max(key) > 255:  # a 16-bit colour key, for pixels that are now 8-bit
        image = image.copy()
        image.info["transparency"] = tuple(level >> 8 for level in key)
    image = _as(_as(image, _STRAIGHT_ALPHA.get(image.mode, image.mode)), "RGBA")
    return image.convert(base), image.getchannel("A")


def _through_profile(image: Image.Image, profile: bytes) -> Image.Image:
    build = _transform if len(profile) <= _CACHED_PROFILE_BYTES else _transform.__wrapped__
    transform = build(profile, image.mode)
    return image if transform is None else transform.apply(image)


@lru_cache(maxsize=32)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None where the profile is sRGB already, or is damaged or for other channels, which viewers ignore."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if source.profile.xcolor_space != _PROFILE_SPACES[mode]:
            return None
        # Without its one-pixel cache, a transform can be shared between threads.
        transform = ImageCms.buildTransform(
            source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except (OSError, ValueError, ImageCms.PyCMSError):
        return None
    return None if mode == "RGB" and _changes_nothing(transform) else transform


def _changes_nothing(transform: ImageCms.ImageCmsTransform) -> bool:
    """sRGB goes by many names, so try the transform on a colour cube."""
    cube = (np.indices((16, 16, 16)).reshape(3, 64, 64).transpose(1, 2, 0) * 17).astype(np.uint8)
    after = np.asarray(transform.apply(Image.fromarray(cube)), dtype=np.int16)
    return bool(np.abs(after - cube).max() <= 1)
