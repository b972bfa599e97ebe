from dataclasses import replace

import pytest
import torch

from calclip.images.views import CLEAN
from calclip.methods import auto
from calclip.methods.recipe import Recipe
from calclip.support.embedded import Embedded, unit
from calclip.support.support_set import Support
from calclip.support.task import Task

CENTRES = unit(torch.randn(4, 32, generator=torch.Generator().manual_seed(0)))


def around(centres, counts, noise, seed=1):
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    scatter = torch.randn(len(labels), 32, generator=torch.Generator().manual_seed(seed))
    return Support(
        tuple(range(len(labels))), labels, (CLEAN,), (centres[labels] + noise * scatter)[:, None], None
    )


def trained(tiny, support, prototypes):
    task, method = Task(tiny, tuple(map(str, range(len(prototypes)))), ("{}",), prototypes), auto.Auto()
    scorer = method.scorer(method.fit(task, support, Recipe()), task)
    return lambda test: scorer(Embedded(test.row_features, None))


def accuracy(scorer, test):
    return float((scorer(test).argmax(dim=1) == test.labels).float().mean())


def test_it_learns_classes_whose_names_mislead(tiny):
    scorer = trained(tiny, around(CENTRES, [8] * 4, 0.15), CENTRES.roll(1, dims=0))
    assert accuracy(scorer, around(CENTRES, [50] * 4, 0.15, seed=2)) > 0.95


def test_good_names_make_up_for_a_single_noisy_shot(tiny):
    support, test = around(CENTRES, [1] * 4, 0.3), around(CENTRES, [100] * 4, 0.3, seed=2)
    named, nameless = (trained(tiny, support, names) for names in (CENTRES, CENTRES[[0, 0, 0, 0]]))
    assert accuracy(named, test) > accuracy(nameless, test) + 0.1


def test_it_learns_a_class_that_comes_in_two_opposite_kinds(tiny):
    def crossed(count, seed):
        kinds = around(torch.cat([CENTRES[:2], -CENTRES[:2]]), [count] * 4, 0.1, seed)
        return replace(kinds, labels=kinds.labels % 2)

    assert accuracy(trained(tiny, crossed(20, 1), CENTRES[[2, 2]]), crossed(50, 2)) > 0.8


def test_a_rare_class_is_not_drowned_by_a_common_one(tiny):
    scorer = trained(tiny, around(CENTRES, [200, 5], 0.2), CENTRES[[2, 2]])
    assert accuracy(scorer, around(CENTRES, [0, 200], 0.2, seed=2)) > 0.8


def test_a_class_of_one_image_is_still_predicted_beside_a_large_one(tiny):
    scorer = trained(tiny, around(CENTRES, [200, 1], 0.2), CENTRES[[2, 2]])
    assert accuracy(scorer, around(CENTRES, [0, 200], 0.2, seed=2)) > 0.7
    assert accuracy(scorer, around(CENTRES, [200, 0], 0.2, seed=2)) > 0.9


def test_a_support_set_larger_than_the_landmarks_gives_much_the_same_model(tiny, monkeypatch):
    support, test = around(CENTRES, [100] * 4, 0.3), around(CENTRES, [100] * 4, 0.3, seed=2)
    exact = accuracy(trained(tiny, support, CENTRES.flip(0)), test)
    monkeypatch.setattr(auto, "LANDMARKS", 64)
    assert accuracy(trained(tiny, support, CENTRES.flip(0)), test) == pytest.approx(exact, abs=0.03)


def test_identical_images_in_every_class_give_no_preference(tiny):
    support = around(CENTRES[[0, 0]], [3, 3], noise=0)
    logits = trained(tiny, support, CENTRES[[1, 1]])(support)
    torch.testing.assert_close(logits.softmax(dim=1), torch.full([6, 2], 0.5), atol=0.01, rtol=0)
