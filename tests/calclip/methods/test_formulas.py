"""Each method on cached embeddings, against its paper's formula written out in numpy."""

import numpy as np
import pytest
import torch
from scipy.special import softmax

from calclip.images.views import CLEAN, View
from calclip.methods.recipe import Recipe
from calclip.methods.registry import METHODS
from calclip.names import DEFAULT_TEMPLATES
from calclip.support.embedded import Embedded
from calclip.support.support_set import Support
from calclip.support.task import Task

QUERIES = np.random.default_rng(0).normal(size=(5, 32)).astype(np.float32)


@pytest.fixture(scope="module")
def task(tiny, colours):
    return Task.of(tiny, colours.classes, DEFAULT_TEMPLATES)


@pytest.fixture(scope="module")
def support(tiny, colours):
    return Support.encode(tiny, colours, colours.classes, [CLEAN, View("crop")])


def hat(vectors):
    vectors = np.asarray(vectors, dtype=float)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def cosines(task, features, prototypes):
    return task.backbone.scale * hat(features) @ hat(prototypes).T


def fitted(name, task, support, **options):
    """The trained weights as arrays, and their logits for QUERIES."""
    weights = METHODS[name].fit(task, support, Recipe(method=name, **options))
    logits = METHODS[name].scorer(weights, task)(Embedded(torch.from_numpy(QUERIES), None))
    return {key: value.numpy() for key, value in weights.items()}, logits.numpy()


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-3 * np.abs(expected).max())


def test_a_probes_first_step_descends_cross_entropy_from_the_raw_text_embeddings(task, support):
    clean = support.only(["clean"])
    f, t, y = hat(clean.row_features.numpy()), task.prototypes.numpy(), clean.labels.numpy()
    pull = task.backbone.scale * (softmax(cosines(task, f, t), axis=1) - np.eye(3)[y]).T @ f / len(y)
    gradient = (pull - (pull * hat(t)).sum(axis=1, keepdims=True) * hat(t)) / np.linalg.norm(t, axis=1)[
        :, None
    ]
    w, logits = fitted("linear-probe", task, clean, epochs=1)
    assert_close(w["prototypes"] - t, -0.1 * gradient)
    assert_close(logits, cosines(task, QUERIES, w["prototypes"]))


def test_taskres_is_a_probe_at_a_quarter_of_the_rate(task, support):
    w, logits = fitted("taskres", task, support, epochs=10, learning_rate=0.1)
    assert_close(logits, cosines(task, QUERIES, task.prototypes.numpy() + 0.5 * w["residuals"]))
    assert_close(logits, fitted("linear-probe", task, support, epochs=10, learning_rate=0.025)[1])


def test_clap_holds_a_class_to_its_text_by_how_well_zero_shot_knows_it(task, support):
    p = softmax(cosines(task, support.row_features.numpy(), task.prototypes.numpy()), axis=1)
    trust = np.array([p[support.row_labels.numpy() == k, k].mean() for k in range(3)])
    moved = {"prototypes": task.prototypes + torch.tensor([[1.0], [2.0], [3.0]])}
    assert_close(METHODS["clap"].regulariser(moved, task, support)().item(), 32 * trust @ [1, 4, 9] / 3)
    clap, probe = (
        fitted(name, task, support, epochs=30)[0]["prototypes"] for name in ("clap", "linear-probe")
    )
    assert np.linalg.norm(clap - task.prototypes.numpy()) < np.linalg.norm(probe - task.prototypes.numpy())


def test_clip_adapter_blends_in_a_fifth_of_a_bottleneck(task, support):
    w, logits = fitted("clip-adapter", task, support, epochs=5)
    assert (w["down"].shape, w["up"].shape) == ((8, 32), (32, 8))
    blended = [0.2 * np.maximum(w["up"] @ np.maximum(w["down"] @ f, 0), 0) + 0.8 * f for f in QUERIES]
    assert_close(logits, cosines(task, blended, task.prototypes.numpy()))


@pytest.mark.parametrize(("name", "options"), [("tip-adapter", {}), ("tip-adapter-f", {"epochs": 20})])
def test_tip_adapter_adds_each_keys_vote_for_the_unit_embedding(task, support, name, options):
    w, logits = fitted(name, task, support, **options)
    expected = cosines(task, QUERIES, task.prototypes.numpy())
    for key, label in zip(w["keys"], support.labels.tolist(), strict=True):
        expected[:, label] += w["alpha"] * np.exp(-w["beta"] * (1 - hat(QUERIES) @ key))
    assert_close(logits, expected)
    means = hat(hat(support.features.numpy()).mean(axis=1))
    assert np.allclose(w["keys"], means, atol=1e-5) == (name == "tip-adapter")


def test_gda_adds_a_discriminant_with_a_shrunk_shared_covariance(task, support):
    f, y = hat(support.row_features.numpy()), support.row_labels.numpy()
    means = np.stack([f[y == k].mean(axis=0) for k in range(3)])
    sigma = np.cov((f - means[y]).T)
    precision = 32 * np.linalg.pinv((len(y) - 1) * sigma + np.trace(sigma) * np.eye(32))
    term = np.stack([hat(QUERIES) @ precision @ m + np.log(1 / 3) - m @ precision @ m / 2 for m in means], 1)
    w, logits = fitted("gda", task, support)
    assert_close(logits - cosines(task, QUERIES, task.prototypes.numpy()), w["alpha"] * term)


def test_gda_with_one_view_a_class_is_zero_shot(task, support):
    _, logits = fitted("gda", task, support.only(["clean"]).images(torch.tensor([0, 8, 16])))
    expected = cosines(task, QUERIES, task.prototypes.numpy())
    assert_close(softmax(logits, axis=1), softmax(expected, axis=1))


def test_a_heavier_penalty_keeps_the_logits_nearer_zero_shots_interval(task, support):
    def outside(**options):
        weights = METHODS["linear-probe"].fit(task, support, Recipe(epochs=60, **options))
        adapted, z = (
            task.head(weights["prototypes"])(support.row_features),
            task.zero_shot(support.row_features),
        )
        return (adapted - adapted.clamp(z.amin(1, keepdim=True), z.amax(1, keepdim=True))).abs().mean()

    assert outside(loss="penalty", penalty_weight=1) < outside(loss="penalty") < outside()


@pytest.mark.parametrize("name", ["tip-adapter", "gda"])
def test_a_separable_support_set_does_not_buy_unbounded_confidence(task, support, name):
    weights = METHODS[name].fit(task, support, Recipe(method=name))
    logits = support.score(METHODS[name].scorer(weights, task))[:, 0]
    assert 0.9 < logits.softmax(dim=1)[range(24), support.labels].mean() < 0.9999
