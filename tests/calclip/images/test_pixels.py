import io
import pickle

import numpy as np
import open_clip
import pytest
from PIL import ExifTags, Image
from torchvision.transforms import Compose

from calclip.errors import BackboneError
from calclip.images.pixels import Preprocess

CLIP = Preprocess((224, 224))
SIZES = [(500, 375), (375, 500), (333, 500), (240, 320), (501, 224), (224, 224), (64, 64), (97, 131), (1, 1)]


def picture(width, height, grain=3):
    coarse = np.random.default_rng(0).integers(
        40, 216, (height // grain + 1, width // grain + 1, 3), np.uint8
    )
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def gaps(pixels, image, preprocess=CLIP):
    steps = open_clip.image_transform(
        preprocess.size,
        is_train=False,
        resize_mode=preprocess.resize_mode,
        interpolation=preprocess.interpolation,
        fill_color=preprocess.fill_color,
    ).transforms
    assert (pixels.shape, pixels.dtype) == ((*preprocess.size, 3), np.uint8)
    return np.abs(pixels - np.asarray(Compose(steps[:-2])(image), dtype=int))


def jpeg(image, orientation=1):
    file, exif = io.BytesIO(), Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    image.save(file, "JPEG", quality=90, exif=exif)
    return file.getvalue()


@pytest.mark.parametrize("size", [(224, 224), (128, 192)])
@pytest.mark.parametrize("interpolation", ["bicubic", "bilinear"])
@pytest.mark.parametrize("resize_mode", ["shortest", "longest", "squash"])
def test_pixels_are_open_clips_within_a_level(resize_mode, interpolation, size):
    preprocess = Preprocess(size, resize_mode, interpolation, fill_color=99)
    for shape in [*SIZES, (900, 100), (100, 900)]:
        image = picture(*shape)
        assert gaps(preprocess.pixels(image), image, preprocess).max() <= 1, shape


def test_bytes_a_path_and_a_pil_image_give_the_same_pixels(tmp_path):
    data = jpeg(picture(500, 375))
    (tmp_path / "a.jpg").write_bytes(data)
    image = Image.open(io.BytesIO(data))
    for source in (data, tmp_path / "a.jpg", str(tmp_path / "a.jpg"), image):
        assert np.array_equal(CLIP.read(source), CLIP.pixels(image))


@pytest.mark.parametrize("orientation", [1, 6])
@pytest.mark.parametrize("shape", [(4032, 3024), (2591, 1943)])
def test_a_large_jpeg_gives_nearly_the_pixels_of_a_full_decode(shape, orientation):
    data = jpeg(picture(*shape, grain=60), orientation)
    upright = Image.open(io.BytesIO(data)).rotate(-90 if orientation == 6 else 0, expand=True)
    assert gaps(CLIP.read(data), upright).mean() < 1


@pytest.mark.parametrize("resize_mode", ["shortest", "longest", "squash"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 20_000), (20_000, 1)])
def test_a_thin_image_is_never_scaled_up_whole(shape, resize_mode, monkeypatch):
    resize, made = Image.Image.resize, []

    def watched(image, size, *options):
        made.append(size)
        return resize(image, size, *options)

    monkeypatch.setattr(Image.Image, "resize", watched)
    pixels = Preprocess((224, 224), resize_mode).read(Image.new("RGB", shape, "red"))
    assert pixels[111, 111].tolist() == [255, 0, 0]
    assert max(map(max, made)) == 224


def test_preprocessing_can_be_sent_to_another_process():
    assert pickle.loads(pickle.dumps(CLIP)) == CLIP


def test_an_unknown_resize_mode_is_refused():
    with pytest.raises(BackboneError, match="'widest'"):
        Preprocess((224, 224), "widest")
