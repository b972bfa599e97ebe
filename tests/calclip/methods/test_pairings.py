"""Every method with every loss, from training to an answer."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from calclip.adapters.store import load_adapter, save_adapter
from calclip.adapters.training import train_adapter
from calclip.backbone.backbone import load_backbone
from calclip.calibration.sals import sals
from calclip.data.datasets import read_dataset
from calclip.errors import LimitExceeded, UnknownClasses, Unsupported
from calclip.evaluation.evaluation import evaluate
from calclip.inference.model import Model
from calclip.methods.recipe import Recipe
from calclip.methods.registry import METHODS
from calclip.names import DEFAULT_TEMPLATES
from calclip.support.support_set import Support
from calclip.support.task import Task
from tests.tiny import TINY, png, save_backbone, save_colours

TRAINED = [name for name, method in METHODS.items() if method.trained]
PAIRINGS = [(m, "ce") for m in METHODS] + [(m, loss) for m in TRAINED for loss in ("zs-norm", "penalty")]


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    return read_dataset(save_colours(tmp_path_factory.mktemp("fresh"), count=2, first_seed=100))


def brief(method, **options):
    return Recipe(method=method, **({"epochs": 2} if method in TRAINED else {}), **options)


@pytest.mark.parametrize(("method", "loss"), PAIRINGS)
def test_training_evaluate_and_classify_give_the_same_probabilities(
    tiny, colours, fresh, tmp_path, method, loss
):
    trained = train_adapter(tiny, colours, brief(method, loss=loss))
    task, images = (
        trained.task(tiny),
        Support.encode(tiny, fresh, colours.classes, companion=trained.companion(tiny)),
    )
    adapted = images.score(METHODS[method].scorer(trained.weights, task))[:, 0]
    in_training = {"none": adapted, "sals": sals(adapted, task.zero_shot(images.row_features))}

    save_adapter(trained, tmp_path)
    model = Model(tiny, load_adapter(tmp_path))
    (result,) = evaluate(model, fresh.name).results
    offered = ["sals", "sals-fitted"] if loss == "zs-norm" else ["none", "sals", "sals-fitted"]
    assert list(result.outcomes) == ["zero-shot", *offered]
    for name in offered:
        served = np.stack(
            [p.served for p in model.classify_many([s.path for s in fresh.samples], calibration=name)]
        )
        outcomes = result.outcomes[name]
        np.testing.assert_allclose(outcomes.confidence, served.max(axis=1), atol=1e-4)
        np.testing.assert_allclose(np.exp(-outcomes.log_loss), served[range(6), outcomes.labels], atol=1e-4)
        if name in in_training:
            np.testing.assert_allclose(in_training[name].softmax(dim=1), served, atol=1e-4)


@pytest.mark.parametrize("method", TRAINED)
def test_descent_is_seeded_and_lowers_the_loss(tiny, colours, method):
    task = Task.of(tiny, colours.classes, DEFAULT_TEMPLATES)
    support, recipe = Support.encode(tiny, colours, colours.classes), Recipe(method=method, epochs=3)
    support, chosen = replace(support, labels=support.labels.roll(3)), METHODS[method]  # leaves some to learn

    def loss(weights):
        logits = support.score(chosen.scorer(weights, task))[:, 0]
        return torch.nn.functional.cross_entropy(logits.double(), support.labels)

    first, second = (chosen.fit(task, support, recipe) for _ in range(2))
    assert all(torch.equal(first[name], second[name]) for name in first)
    assert loss(first) < loss(chosen.initial(task, support, recipe))


@pytest.mark.parametrize("method", ["coop", "cocoop", "maple"])
def test_learned_prompts_score_unseen_names_beside_their_own(tiny, colours, method):
    model = Model(tiny, train_adapter(tiny, colours, brief(method)))
    own, mixed = model.classify(png()), model.classify(png(), ["violet", *colours.classes])
    assert not mixed.fitted
    np.testing.assert_allclose(mixed.raw[1:] / mixed.raw[1:].sum(), own.raw, atol=1e-4)
    np.testing.assert_allclose(own.zero_shot, Model(tiny).classify(png(), colours.classes).served, atol=1e-5)


def test_a_probe_refuses_unseen_names(tiny, probe):
    with pytest.raises(UnknownClasses, match="violet"):
        Model(tiny, probe).classify(png(), ["red", "violet"])


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"method": "gda", "loss": "penalty"}, "no gradient steps"),
        ({"method": "tip-adapter", "loss": "zs-norm"}, "no gradient steps"),
        ({"method": "zero-shot", "loss": "penalty"}, "no gradient steps"),
        ({"method": "gda", "epochs": 3}, "--epochs means nothing"),
        ({"method": "taskres", "penalty_weight": 1}, "--penalty-weight means nothing"),
        ({"method": "maple", "context_tokens": 4}, "--context-tokens means nothing"),
        ({"method": "coop", "prompt_depth": 2}, "--prompt-depth means nothing"),
        ({"method": "maple", "prompt_depth": 4}, "has 3 blocks"),
        ({"method": "coop", "templates": ["a {}", "the {}"]}, "one template"),
        ({"method": "coop", "context_tokens": 10**9}, "room for 29 context tokens"),
    ],
)
def test_a_pairing_without_meaning_is_refused_before_any_encoding(
    tiny, colours, monkeypatch, options, reason
):
    monkeypatch.delattr(Support, "encode")
    with pytest.raises((Unsupported, LimitExceeded), match=reason):
        train_adapter(tiny, colours, Recipe(**options))


def test_zs_norm_is_refused_for_two_classes(tiny):
    with pytest.raises(Unsupported, match="two classes"):
        METHODS["clap"].check(Task.of(tiny, ["a", "b"], DEFAULT_TEMPLATES), Recipe(loss="zs-norm"))


def test_maple_is_refused_for_a_resnet(colours, tmp_path):
    config = TINY | {"vision_cfg": {"image_size": 32, "layers": [1, 1, 1, 1], "width": 8, "patch_size": None}}
    resnet = load_backbone(str(save_backbone(tmp_path, config)), "cpu")
    with pytest.raises(Unsupported, match="Choose a ViT"):
        train_adapter(resnet, colours, Recipe(method="maple"))
