"""Reduced precision, and what a CPU can show of the CUDA path. The rest is in tests/gpu."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from calclip.backbone.checkpoints import open_checkpoint
from calclip.backbone.towers import int8, threads
from calclip.backbone.towers.graphs import LADDER
from calclip.backbone.towers.image import image_tower
from calclip.backbone.towers.placement import Placement
from tests.plain_clip import photos

CPU = torch.device("cpu")


def noise(count, side=32, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (count, side, side, 3), dtype=np.uint8)


@pytest.fixture(scope="module")
def visual():
    return open_checkpoint("ViT-B-32/openai").model.visual


@pytest.fixture(scope="module")
def pixels(real):
    return torch.from_numpy(
        np.stack([real.preprocess.read(photo) for photo in photos()] + list(noise(3, 224)))
    )


@pytest.mark.parametrize("levels", [127, 63])
def test_int8_is_near_float32_and_no_answer_depends_on_its_batch_mates(
    real, visual, pixels, levels, monkeypatch
):
    levels = min(levels, int8.weight_levels())
    monkeypatch.setattr(int8, "weight_levels", lambda: levels)
    tower = image_tower(visual, Placement(CPU, int8=True))
    together = tower(pixels)
    assert F.cosine_similarity(together, real.embed(pixels.numpy())).min() > 0.995
    assert torch.equal(together, torch.cat([tower(one[None]) for one in pixels]))


def test_the_fp16_tower_is_near_float32_with_real_weights(real, visual, pixels):
    half = image_tower(visual, Placement(CPU, torch.float16))(pixels[:1])
    assert half.dtype == torch.float32
    assert F.cosine_similarity(half, real.embed(pixels[:1].numpy())).min() > 0.9999


def test_the_image_tower_reads_no_value_on_the_host_which_a_cuda_graph_could_not_capture(tiny_folder):
    tower = image_tower(
        open_checkpoint(str(tiny_folder)).model.visual, Placement(torch.device("meta"), torch.float16)
    )
    assert tower(torch.zeros((3, 32, 32, 3), dtype=torch.uint8)).shape == (3, 32)


def test_passes_share_the_cores_and_give_them_back(monkeypatch):
    used, inside, finish = [], threading.Event(), threading.Event()
    monkeypatch.setattr(threads, "all_threads", lambda: 8)
    monkeypatch.setattr(threads, "_use", used.append)

    @threads.counted()
    def other():
        inside.set()
        finish.wait(60)

    with threads.counted(), ThreadPoolExecutor(1) as pool:
        running = pool.submit(other)
        inside.wait(60)
        threads.take_share()
        finish.set()
        running.result()
        threads.take_share()
    assert used == [8, 4, 4, 8, 8, 8]


def test_every_batch_size_has_a_graph_that_wastes_less_than_half():
    assert LADDER[0] == 1
    assert all(larger <= 2 * smaller for smaller, larger in pairwise(LADDER))


@pytest.mark.parametrize("width", [48, 40, 7])
def test_int8_is_right_at_a_width_that_is_no_multiple_of_its_rotation(width):
    x, weight = torch.randn((2, 32, width), generator=torch.Generator().manual_seed(0))
    layer = Placement(CPU, int8=True).dense(weight, torch.zeros(32))
    assert F.cosine_similarity(layer(x), x @ weight.T).min() > 0.999
