import numpy as np
import pytest

from calclip.images.corruptions import VIEWS, corrupt
from tests.tiny import picture


@pytest.mark.parametrize("index", range(VIEWS))
@pytest.mark.parametrize("size", [(64, 64), (48, 32)])
def test_a_view_is_a_changed_image_of_the_same_size_that_its_seed_decides(index, size):
    image = picture(size=size)
    for seed in range(20):
        first, second = (corrupt(image, np.random.default_rng(seed), index) for _ in range(2))
        assert (first.mode, first.size) == ("RGB", size)
        assert first.tobytes() == second.tobytes() != image.tobytes()


@pytest.mark.parametrize("index", range(VIEWS))
def test_no_view_is_grey(index):
    for seed in range(20):
        pixels = np.asarray(corrupt(picture(), np.random.default_rng(seed), index))
        assert np.ptp(pixels, axis=2).any()
