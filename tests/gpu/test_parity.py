"""The device gives the CPU's answers."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from calclip.adapters.training import train_adapter
from calclip.backbone.backbone import load_backbone
from calclip.inference.model import Model
from calclip.methods.recipe import Recipe
from tests.plain_clip import photos
from tests.tiny import COLOURS, OTHERS, picture, save_backbone

NAMES = ["temple", "flower", "great white shark", "great dane", "寺"]


def served(backbone, adapter=None, classes=None, **options):
    images = [*photos(), *(picture(colour, 99) for colour in COLOURS)]
    return np.stack(
        [one.served for one in Model(backbone, adapter).classify_many(images, classes, **options)]
    )


def test_zero_shot_in_the_default_precision(there, here):
    np.testing.assert_allclose(served(there, None, NAMES), served(here, None, NAMES), atol=0.01)


def test_zero_shot_in_fp32(weights, device, here):
    exact = load_backbone(weights, device, "fp32")
    np.testing.assert_allclose(served(exact, None, NAMES), served(here, None, NAMES), atol=1e-4)


@pytest.mark.parametrize("kind", OTHERS)
def test_towers_of_other_kinds(kind, device, tmp_path):
    config, pixels = OTHERS[kind]
    folder = str(save_backbone(tmp_path, config, 0, pixels))
    there, here = (served(load_backbone(folder, one), None, NAMES) for one in (device, "cpu"))
    np.testing.assert_allclose(there, here, atol=0.01)


def test_a_long_class_list(there, here):
    names = [f"{colour} thing {number}" for colour in COLOURS for number in range(300)]
    assert F.cosine_similarity(there.prototypes(names), here.prototypes(names)).min() > 0.99999


@pytest.mark.parametrize("method", ["auto", "coop", "cocoop", "maple"])
def test_an_adapter_trained_on_the_device(there, here, companion, colours, method):
    recipe = Recipe(companion=companion) if method == "auto" else Recipe(method=method, epochs=2)
    adapter = train_adapter(there, colours, recipe)
    np.testing.assert_allclose(served(there, adapter), served(here, adapter), atol=0.02)


def test_maple_learns_the_prompts_that_it_learns_on_the_cpu(there, here, colours):
    """Gradients pass through the image tower, where fp16 could round them to nothing."""
    recipes = (Recipe(method="maple", shots=1, epochs=4, learning_rate=rate) for rate in (1e-12, None))
    idle, recipe = recipes
    start = train_adapter(there, colours, idle).weights["coupling"]
    moves = [train_adapter(one, colours, recipe).weights["coupling"] - start for one in (there, here)]
    assert torch.cosine_similarity(*(move.flatten() for move in moves), dim=0) > 0.99


def test_tuning(there, here):
    answers = [Model(one).classify(photos()[0], NAMES, tuning="c-tpt").served for one in (there, here)]
    np.testing.assert_allclose(*answers, atol=0.05)
