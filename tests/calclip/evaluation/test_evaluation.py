import shutil
from dataclasses import replace

import numpy as np
import pytest

import calclip
from calclip.adapters.training import train_adapter
from calclip.backbone.encoder import Encoder
from calclip.data.datasets import read_dataset
from calclip.errors import InferenceFailed, InvalidData, UnknownClasses
from calclip.evaluation import scoring
from calclip.inference.model import Model
from calclip.methods.recipe import Recipe
from calclip.support.prompts import Prompts
from calclip.support.support_set import Support
from tests.tiny import save_colours


@pytest.fixture
def two(tmp_path):
    return save_colours(tmp_path / "two", count=2, first_seed=50, colours=["red", "green"])


@pytest.fixture
def three(tmp_path):
    return save_colours(tmp_path / "three", count=2, first_seed=50)


def confidences(model, result, *classes, **options):
    """Given that one of the classes is right."""
    found = model.classify_many([s.path for s in result.samples], *classes, **options)
    return [prediction.served.max() for prediction in found]


def test_zero_shot_scores_each_folder_over_its_own_classes(tiny, two, three):
    results = calclip.evaluate(Model(tiny), [two, str(three)], templates=["some {} paint"]).results
    assert [len(result.classes) for result in results] == [2, 3]
    for result in results:
        assert list(result.outcomes) == ["zero-shot"]
        expected = confidences(Model(tiny), result, result.classes, templates=["some {} paint"])
        np.testing.assert_allclose(result.outcomes["zero-shot"].confidence, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("own", "classes"), [(False, ("deep_blue", "green", "red")), (True, ("green", "red"))]
)
def test_a_folder_with_some_of_the_classes_is_scored_over_all_unless_cut(tiny, probe, two, own, classes):
    model = Model(tiny, probe)
    (result,) = calclip.evaluate(model, two, own_classes=own).results
    assert result.classes == classes
    for name in ("none", "sals", "sals-fitted"):
        expected = confidences(model, result, classes, calibration=name)
        np.testing.assert_allclose(result.outcomes[name].confidence, expected, atol=1e-5)
    assert result.to_dict()["calibrations"]["none"]["class_accuracy"] == {"green": 1, "red": 1}


def test_sals_has_the_range_and_norm_of_the_papers_formula(tiny, probe, three):
    (result,) = calclip.evaluate(Model(tiny, probe), three).results
    task, features = (
        probe.task(tiny),
        Support.encode(tiny, read_dataset(three), probe.card.classes),
    )
    z, a = (
        task.head(p)(features.row_features).numpy() for p in (task.prototypes, probe.weights["prototypes"])
    )
    mapped = (a.T - a.min(axis=1)) * np.ptp(z, axis=1) / np.ptp(a, axis=1) + z.min(axis=1)
    np.testing.assert_allclose(result.outcomes["sals"].logit_norm, np.linalg.norm(mapped, axis=0), atol=1e-4)
    np.testing.assert_allclose(result.outcomes["sals"].logit_range, np.ptp(z, axis=1), atol=1e-4)


@pytest.mark.parametrize("own", [False, True])
def test_a_class_that_the_adapter_lacks_is_refused_before_any_encoding(
    tiny, probe, two, three, monkeypatch, own
):
    (three / "red").rename(three / "violet")
    monkeypatch.delattr(Support, "encode")
    with pytest.raises(UnknownClasses, match="violet"):
        calclip.evaluate(Model(tiny, probe), [two, three], own_classes=own)


def test_one_class_needs_an_adapters_others(tiny, probe, two):
    shutil.rmtree(two / "green")
    assert calclip.evaluate(Model(tiny, probe), two).results[0].outcomes["none"].summary.accuracy == 1
    with pytest.raises(InvalidData, match="only the class 'red'"):
        calclip.evaluate(Model(tiny), two)
    with pytest.raises(InvalidData, match="nothing to evaluate"):
        calclip.evaluate(Model(tiny), [])


def test_tuning_sees_the_views_that_a_request_sees(tiny, three, monkeypatch):
    monkeypatch.setattr(scoring, "VIEWS_IN_MEMORY", 4 * 64)
    options = {"tuning": "tpt", "tuning_loss": "penalty"}
    (result,) = calclip.evaluate(Model(tiny), three, **options).results
    assert list(result.outcomes) == ["zero-shot", "none", "sals"]
    for name in ("none", "sals"):
        expected = confidences(Model(tiny), result, result.classes, calibration=name, **options)
        np.testing.assert_allclose(result.outcomes[name].confidence, expected, atol=1e-5)


def test_a_costly_scorer_runs_once_an_image_and_a_second_run_encodes_nothing(
    tiny, colours, three, monkeypatch
):
    model = Model(tiny, train_adapter(tiny, colours, Recipe(method="cocoop", epochs=1)))
    first = calclip.evaluate(model, three).to_dict()
    encode, contexts = Prompts.encode, []
    monkeypatch.setattr(Prompts, "encode", lambda self, batch: contexts.extend(batch) or encode(self, batch))
    monkeypatch.delattr(Encoder, "embed")
    assert calclip.evaluate(model, three).to_dict() == first
    assert len(contexts) == 6


def test_scores_that_are_not_finite_are_an_error(tiny, probe, three):
    broken = replace(probe, weights={"prototypes": probe.weights["prototypes"] * float("nan")})
    with pytest.raises(InferenceFailed, match="no finite score"):
        calclip.evaluate(Model(tiny, broken), three)
