"""Which adapters have a companion, and what they do with it."""

import numpy as np
import pytest
import torch
from PIL import Image

import calclip
from calclip.adapters.store import save_adapter
from calclip.adapters.training import train_adapter
from calclip.backbone.backbone import load_backbone
from calclip.backbone.companion import DEFAULT_COMPANION, companion_named
from calclip.errors import Unsupported
from calclip.inference.model import Model
from calclip.methods.recipe import Recipe
from tests.tiny import picture, save_backbone


def test_the_companion_sees_what_the_backbone_does_not(colours, tmp_path):
    blind, rng = load_backbone(str(save_backbone(tmp_path, seed=77)), "cpu"), np.random.default_rng(0)
    blind.embed = lambda pixels: torch.from_numpy(rng.standard_normal((len(pixels), blind.size), np.float32))
    alone, both = (train_adapter(blind, colours, Recipe(companion=name)) for name in ("none", "auto"))
    assert both.card.companion.name == "dinov2-small"
    assert alone.card.reference.accuracy < 0.6 < 0.9 < both.card.reference.accuracy


def test_a_companion_that_adds_nothing_is_left_out_unless_it_was_named(tiny, colours, monkeypatch, caplog):
    idle = companion_named(tiny, DEFAULT_COMPANION)
    monkeypatch.setattr(idle, "embed", lambda pixels: torch.ones(len(pixels), idle.size))
    monkeypatch.setattr(idle, "precision", "idle")  # which keeps these embeddings apart in the cache
    assert train_adapter(tiny, colours, Recipe(companion=DEFAULT_COMPANION)).card.companion
    assert train_adapter(tiny, colours, Recipe()).card.companion is None
    assert "companion adds nothing" in caplog.text


def test_it_is_saved_with_the_adapter_and_zero_shot_does_not_read_it(
    tiny, colours, companion_folder, tmp_path
):
    adapter = train_adapter(tiny, colours, Recipe(companion=str(companion_folder)))
    save_adapter(adapter, tmp_path / "both")
    for image in (picture("green", 99), Image.linear_gradient("L")):
        before, after = (
            model.classify(image) for model in (Model(tiny, adapter), calclip.load(tmp_path / "both"))
        )
        np.testing.assert_allclose(after.served, before.served, atol=1e-6)
        np.testing.assert_allclose(
            after.zero_shot, Model(tiny).classify(image, colours.classes).served, atol=1e-6
        )


def test_the_papers_methods_take_none(tiny, colours):
    assert train_adapter(tiny, colours, Recipe(method="gda", companion="none")).card.companion is None
    assert train_adapter(tiny, colours, Recipe(method="gda")).card.companion is None
    with pytest.raises(Unsupported, match="--companion means nothing to gda"):
        train_adapter(tiny, colours, Recipe(method="gda", companion="dinov2-small"))
