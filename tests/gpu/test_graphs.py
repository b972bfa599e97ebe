"""Replaying CUDA graphs, and capturing them in hard conditions."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from calclip.backbone.backbone import load_backbone
from calclip.backbone.companion import companion_named
from calclip.backbone.towers.graphs import LADDER, GraphedTower
from calclip.errors import BackboneError


def mosaics(encoder, count):
    """Coarse noise, so that even random weights tell the pictures apart."""
    height, width = encoder.preprocess.size
    tiles = np.random.default_rng(0).integers(0, 256, (count, 2, 2, 3), dtype=np.uint8)
    return tiles.repeat(height // 2, axis=1).repeat(width // 2, axis=2)


def assert_same(embeddings, expected):
    assert F.cosine_similarity(embeddings, expected).min() > 0.9999


@contextmanager
def memory_left(device, size):
    gc.collect()
    torch.cuda.empty_cache()
    total = torch.cuda.mem_get_info(device)[1]
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved(device) + size) / total, device)
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0, device)


@pytest.mark.parametrize("tower", ["backbone", "companion"])
def test_every_batch_size_from_many_threads(there, here, companion, tower):
    if tower == "companion":
        there, here = (companion_named(backbone, companion) for backbone in (there, here))
    pixels = mosaics(there, there.batch_size + 3)
    expected = here.embed(pixels)
    counts = range(1, len(pixels) + 1)
    with ThreadPoolExecutor(6) as pool:
        for count, embeddings in zip(
            counts, pool.map(lambda n: there.embed(pixels[-n:]), counts), strict=True
        ):
            assert_same(embeddings, expected[-count:])


@pytest.mark.gpu
def test_more_towers_than_pytorch_has_streams_are_captured_beside_traffic(there, tiny_folder, device):
    small, pixels, done = load_backbone(str(tiny_folder), device), mosaics(there, 5), threading.Event()
    expected, few = there.embed(pixels), mosaics(small, 3)

    def traffic(thread):
        turns = 0
        while not done.is_set():
            assert_same(there.embed(pixels), expected)
            assert there.prototypes([f"new {thread} {turns}", "old"]).isfinite().all()
            turns += 1
        return turns

    with ThreadPoolExecutor(2) as pool:
        clients = [pool.submit(traffic, thread) for thread in range(2)]
        try:
            for _ in range(18):
                tower = GraphedTower(small.image, small.preprocess.size)
                assert_same(tower(torch.from_numpy(few)), small.embed(few))
        finally:
            done.set()
        assert all(client.result() for client in clients)


@pytest.mark.gpu
def test_a_gpu_that_is_short_of_memory_gets_smaller_batches(there, device):
    if there.preprocess.size[0] < 224:
        pytest.skip("the tiny backbone needs too little memory")
    pixels = mosaics(there, 4)
    with memory_left(device, 150e6):
        tower = GraphedTower(there.image, there.preprocess.size)
        assert 4 <= tower.batch_size < LADDER[-1]
        assert_same(tower(torch.from_numpy(pixels)), there.embed(pixels))
    with memory_left(device, 50e6), pytest.raises(BackboneError, match="too little free memory"):
        load_backbone(there.name, device)
