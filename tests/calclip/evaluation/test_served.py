"""The figures of `served`, worked out again from the predictions that the service gives."""

import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.stats import binomtest
from sklearn.metrics import precision_recall_fscore_support

import calclip
from calclip.adapters.training import train_adapter
from calclip.calibration.measures import ece
from calclip.errors import InvalidData
from calclip.evaluation import scoring
from calclip.evaluation.tradeoff import interval
from calclip.inference.model import Model
from calclip.methods.recipe import Recipe
from tests.tiny import picture, save_colours


@pytest.fixture(scope="module")
def traffic(tmp_path_factory):
    """Red and green, which fade into each other, and strangers that fade from red into white."""
    root = save_colours(tmp_path_factory.mktemp("traffic"), 6, 200, ["red", "green"])
    (root / "_none").mkdir()
    for step in range(16):
        red = picture("red", 300 + step)
        Image.blend(red, picture("green", step), step / 15).save(root / "red" / f"faded{step}.png")
        Image.blend(red, Image.new("RGB", red.size, "white"), (step + 1) / 16).save(
            root / f"_none/{step}.png"
        )
    return root


@pytest.fixture(scope="module")
def guarded(tiny, colours):
    return train_adapter(tiny, colours, Recipe(method="linear-probe", epochs=50, min_recall={"red": 0.999}))


def evaluated(model, data, **options):
    return calclip.evaluate(model, data, **options).to_dict()["results"][0]


def replies(model, folder, classes=None, **options):
    paths = sorted(folder.glob("*/*"))
    return [path.parent.name for path in paths], list(model.classify_many(paths, classes, **options))


def counts(labels, predictions):
    answers = [{"accept": p.label, "reject": "_none", "review": None}[p.decision] for p in predictions]
    decisions = Counter(p.decision for p in predictions)
    wrong = sum(answer not in (None, label) for answer, label in zip(answers, labels, strict=True))
    return {"accepted": decisions["accept"], "rejected": decisions["reject"], "wrong": wrong}


@pytest.mark.parametrize("name", ["probe", "guarded"])
@pytest.mark.parametrize("own", [False, True])
@pytest.mark.parametrize("options", [{}, {"strangers": 0.4, "max_error": 0.15}])
def test_each_row_is_what_the_service_decides_at_that_error_rate(request, tiny, traffic, name, own, options):
    model = Model(tiny, request.getfixturevalue(name))
    found = evaluated(model, traffic, own_classes=own, **options)
    served, classes = found["served"], found["classes"]
    assert (found["images"], found["strangers"], len(classes)) == (28, 16, 2 if own else 3)
    assert served["max_error"] == options.get("max_error", 0.05)
    for row in (served, *served["table"]):
        expected = counts(*replies(model, traffic, classes, **options | {"max_error": row["max_error"]}))
        assert {key: row[key] for key in expected} == expected
        assert row["decided"] == (expected["accepted"] + expected["rejected"]) / 44
    assert any(0 < row["decided"] < 1 for row in served["table"])


@pytest.mark.parametrize("adapted", [False, True])
def test_confidence_classes_and_confusions_count_the_strangers(tiny, probe, traffic, adapted, monkeypatch):
    monkeypatch.setattr(scoring, "CHEAP_BATCH", 8)  # some batches hold strangers alone
    monkeypatch.setattr(scoring, "VIEWS_IN_MEMORY", 20)
    model = Model(tiny, probe if adapted else None)
    found = evaluated(model, traffic)
    served, (labels, predictions) = found["served"], replies(model, traffic, found["classes"])
    right = [p.label == label for p, label in zip(predictions, labels, strict=True)]
    assert served["ece"] == pytest.approx(ece([p.confidence for p in predictions], right), abs=1e-4)

    answers = ["_none" if p.none_of_these > p.confidence else p.label for p in predictions]
    rows = served["classes"]
    precision, recall, _, images = precision_recall_fscore_support(
        labels, answers, labels=list(rows), average=None, zero_division=np.nan
    )
    for key, expected in {"precision": precision, "recall": recall, "images": images}.items():
        np.testing.assert_allclose(np.array([row[key] for row in rows.values()], dtype=float), expected)
    pairs = Counter(pair for pair in zip(labels, answers, strict=True) if pair[0] != pair[1])
    assert {(one["label"], one["answer"]): len(one["paths"]) for one in served["confusions"]} == pairs
    assert len(served["confusions"][0]["paths"]) == max(pairs.values())
    assert (served["curve"][-1]["decided"], served["curve"][-1]["error"]) == (1, pairs.total() / 44)


def test_sets_and_unfamiliar_images_are_counted_apart_from_strangers(tiny, probe, traffic):
    served = evaluated(Model(tiny, probe), traffic)["served"]
    pairs = list(zip(*replies(Model(tiny, probe), traffic), strict=True))
    members = [(label, p) for label, p in pairs if label != "_none"]
    assert served["set_coverage"] == np.mean([label in p.prediction_set for label, p in members])
    assert served["unfamiliar"] == np.mean([p.unfamiliar for _, p in members])
    assert served["strangers_unfamiliar"] == np.mean([p.unfamiliar for label, p in pairs if label == "_none"])
    assert evaluated(Model(tiny), traffic)["served"]["set_coverage"] is None


def test_strangers_change_no_figure_of_a_calibration(tiny, probe, traffic, tmp_path):
    members = shutil.copytree(traffic, tmp_path / "members", ignore=shutil.ignore_patterns("_none"))
    with_them, without = (evaluated(Model(tiny, probe), data)["calibrations"] for data in (traffic, members))
    for key in ("accuracy", "confidence", "ece", "class_accuracy"):
        assert with_them["sals-fitted"][key] == pytest.approx(without["sals-fitted"][key])


def test_strangers_alone_take_their_classes_from_the_adapter_or_the_other_folders(
    tiny, probe, traffic, tmp_path
):
    shutil.copytree(traffic / "_none", tmp_path / "_none")
    for model, others, classes in ((Model(tiny, probe), [], 3), (Model(tiny), [traffic], 2)):
        evaluation = calclip.evaluate(model, [tmp_path, *others], own_classes=True)
        found = evaluation.to_dict()["results"][0]
        assert (found["images"], found["calibrations"], len(found["classes"])) == (0, {}, classes)
        assert found["served"]["strangers_accepted"] == found["served"]["accepted"] / 16
        assert found["conclusion"]["verdict"] == "unclear"
        assert "Of 16 strangers" in evaluation.to_html()
    with pytest.raises(InvalidData, match="only _none images"):
        calclip.evaluate(Model(tiny), tmp_path)


def test_an_adapter_without_decisions_is_judged_by_its_sure_answers(tiny, probe, traffic):
    older = Model(tiny, replace(probe, card=probe.card.model_copy(update={"detector": None})))
    found = evaluated(older, traffic, max_error=0.2)
    sure = sum(p.confidence >= 0.8 for p in replies(older, traffic)[1])
    assert (found["served"]["decides"], found["served"]["accepted"]) == (False, sure)
    assert "is at least 80% sure of" in found["conclusion"]["summary"]
    assert "Train or calibrate it again" in found["conclusion"]["notes"][-1]


@pytest.mark.parametrize(("hits", "trials"), [(0, 1), (0, 72), (7, 218), (5, 5)])
def test_the_interval_is_the_exact_one(hits, trials):
    assert interval(hits, trials) == pytest.approx(tuple(binomtest(hits, trials).proportion_ci()))
