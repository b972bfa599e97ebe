import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from calclip.backbone.backbone import load_backbone
from calclip.errors import CalclipError
from calclip.images.views import CLEAN, View, render
from calclip.prefetch import prefetch
from calclip.support.cache import embed_views
from tests.tiny import png, save_backbone

VIEWS = (CLEAN, View("crop"), View("crop", 1), View("crop", seed=1), View("corrupted"))


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("CALCLIP_CACHE", str(tmp_path / "cache"))


def test_views_differ_from_each_other_and_repeat_exactly(tiny):
    first, second = (render(png(), VIEWS, tiny.preprocess, "ab") for _ in range(2))
    assert np.array_equal(first, second)
    assert len({view.tobytes() for view in first}) == len(VIEWS)


def test_an_image_is_encoded_once_wherever_it_moves(tiny, colours, tmp_path, monkeypatch):
    sample = colours.samples[0]
    first = embed_views(tiny, [sample], VIEWS)
    torch.testing.assert_close(
        first[0], tiny.embed(render(sample.path, VIEWS, tiny.preprocess, sample.digest))
    )
    moved = replace(sample, path=shutil.copy(sample.path, tmp_path / "moved.png"))
    monkeypatch.setattr(tiny, "embed", lambda _: pytest.fail("encoded again"))
    assert torch.equal(embed_views(tiny, [moved, sample], VIEWS[::-1]), first.flip(1).expand(2, -1, -1))


def test_another_backbone_gets_its_own_embeddings(tiny, colours, tmp_path):
    other = load_backbone(str(save_backbone(tmp_path / "other", seed=1)), "cpu")
    assert not torch.allclose(embed_views(tiny, colours.samples[:2]), embed_views(other, colours.samples[:2]))


def test_a_file_that_changes_after_it_was_hashed_is_refused_and_poisons_nothing(tiny, colours, tmp_path):
    sample = colours.samples[0]
    (tmp_path / "changed.png").write_bytes(png("green", 999))
    with pytest.raises(CalclipError, match="changed while it was being read"):
        embed_views(tiny, [replace(sample, path=tmp_path / "changed.png")])
    expected = tiny.embed(render(sample.path, [CLEAN], tiny.preprocess))
    torch.testing.assert_close(embed_views(tiny, [sample])[0], expected)


def test_a_damaged_cache_is_named(tiny, colours, tmp_path):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / "embeddings.sqlite").write_text("not a database" * 100)
    with pytest.raises(CalclipError, match=r"embeddings\.sqlite.*CALCLIP_CACHE"):
        embed_views(tiny, colours.samples)


def test_prefetch_keeps_the_order_and_reads_only_a_little_ahead():
    source = iter(range(1000))
    results = prefetch(lambda number: -number, source, threads=2, ahead=3)
    assert [next(results) for _ in range(5)] == [0, -1, -2, -3, -4]
    assert next(source) <= 9
