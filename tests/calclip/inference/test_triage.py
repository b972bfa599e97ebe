"""`none_of_these` and the decision, from training to a prediction."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from PIL import Image

from calclip.adapters.calibrating import calibrate_adapter
from calclip.adapters.store import load_adapter, save_adapter
from calclip.adapters.training import train_adapter
from calclip.data.datasets import read_dataset
from calclip.errors import InvalidInput, UnknownClasses
from calclip.inference.model import Model
from calclip.methods.recipe import Recipe
from tests.calclip.adapters.test_saved import SAVED
from tests.plain_clip import photos
from tests.tiny import COLOURS, picture, save_colours

RED, RAMP = picture("red", 999), Image.linear_gradient("L")
YELLOW, ORANGE = (220, 220, 30), (220, 50, 30)


def patch(colour, seed):
    noise = np.random.default_rng(seed).normal(0, 40, (40, 48, 3))
    return Image.fromarray((noise + colour).clip(0, 255).astype(np.uint8))


def with_strangers(folder, colour, count):
    (folder / "_none").mkdir()
    for seed in range(count):
        patch(colour, seed).save(folder / "_none" / f"{seed}.png")
    return read_dataset(folder)


@pytest.fixture(scope="module")
def model(tiny, colours):
    return Model(tiny, train_adapter(tiny, colours, Recipe(companion="none")))


@pytest.fixture(scope="module")
def traffic(tmp_path_factory):
    return with_strangers(save_colours(tmp_path_factory.mktemp("traffic"), 40, 300), YELLOW, 40)


@pytest.mark.parametrize(
    ("method", "classes"),
    [*product(["auto", "linear-probe"], [("red", "green"), tuple(COLOURS)]), ("coop", ("red", "green"))],
)
def test_an_adapter_that_was_given_no_stranger_rejects_one(tiny, tmp_path, method, classes):
    recipe = Recipe(method=method, companion="none", epochs=None if method == "auto" else 20)
    model = Model(
        tiny, train_adapter(tiny, read_dataset(save_colours(tmp_path, 12, colours=classes)), recipe)
    )
    member, stranger = model.classify_many([RED, RAMP])
    assert member.none_of_these < 0.2 < 0.9 < stranger.none_of_these
    assert (stranger.decision, stranger.max_error, stranger.certified) == ("reject", 0.05, False)
    assert stranger.confidence == pytest.approx(stranger.served.max() * (1 - stranger.none_of_these))


def test_a_member_is_accepted_unless_the_request_allows_less_error_than_can_be_had(model):
    usual, strict = model.classify(RED), model.classify(RED, max_error=1e-9)
    assert (usual.decision, usual.label, strict.decision, strict.max_error) == (
        "accept",
        "red",
        "review",
        1e-9,
    )


def test_without_strangers_confidence_is_the_first_probability(model, tiny):
    for one, classes in ((model, None), (model, ["red", "green"]), (Model(tiny), ["cat", "dog"])):
        plain = one.classify(RAMP, classes, strangers=0)
        assert (plain.none_of_these, plain.confidence) == (0, plain.served.max())
        np.testing.assert_array_equal(plain.served, one.classify(RAMP, classes).served)


@pytest.mark.parametrize("options", [{"calibration": "sals"}, {"calibration": "none"}, {"tuning": "tpt"}])
def test_the_papers_calibrations_know_no_strangers(model, tiny, options):
    for one in [Model(tiny)] if "tuning" in options else [Model(tiny), model]:
        answer = one.classify(RAMP, ["red", "green"], **options)
        assert (answer.none_of_these, answer.decision, answer.confidence) == (None, None, answer.served.max())


def test_the_classes_outside_a_subset_count_as_none_of_these(model):
    inside, outside = (model.classify(RED, pair) for pair in (["red", "green"], ["green", "deep_blue"]))
    assert inside.none_of_these < 0.1 < 0.5 < outside.none_of_these
    assert (inside.decision, outside.decision != "accept") == ("accept", True)
    assert model.classify(RED, ["red", "green", "deep_blue"]).confidence == pytest.approx(
        model.classify(RED).confidence
    )


def test_strangers_that_are_supplied_are_known_better(tiny, model, tmp_path):
    data = with_strangers(save_colours(tmp_path), ORANGE, 8)
    taught = Model(tiny, train_adapter(tiny, data, Recipe(companion="none")))
    assert taught.adapter.card.classes == model.adapter.card.classes
    before, after = (one.classify(patch(ORANGE, 99)).none_of_these for one in (model, taught))
    assert after / (1 - after) > 2 * before / (1 - before)
    assert taught.classify(RED).decision == "accept"


def test_one_shot_knows_a_stranger_and_makes_no_decision(tiny, colours):
    model = Model(tiny, train_adapter(tiny, colours, Recipe(shots=1, companion="none")))
    member, stranger = model.classify_many([RED, RAMP])
    assert member.none_of_these < stranger.none_of_these / 10
    assert (member.fitted, member.decision, member.max_error) == (False, None, None)


def test_traffic_teaches_the_share_of_strangers_and_certifies(tiny, model, traffic, tmp_path):
    saved = save_adapter(calibrate_adapter(tiny, model.adapter, traffic), tmp_path / "proven")
    proven = Model(tiny, load_adapter(tmp_path / "proven"))
    assert saved.card.detector.share == pytest.approx(0.25, abs=0.02)
    assert [(one.decision, one.certified) for one in proven.classify_many([RED, patch(YELLOW, 99)])] == [
        ("accept", True),
        ("reject", True),
    ]
    assert proven.classify(RED, max_error=0.1).certified
    for asked in ({"max_error": 0.001}, {"strangers": 0.5}, {"classes": ["red", "green"]}):
        assert not proven.classify(RED, **asked).certified
    assert (
        calibrate_adapter(tiny, saved, traffic).card == saved.card
    )  # nothing of the first fit is left in it


def test_traffic_without_strangers_says_that_it_takes_their_share_away(tiny, model, traffic, caplog):
    calibrate_adapter(tiny, model.adapter, traffic)
    assert "no fresh _none images" not in caplog.text
    assert calibrate_adapter(tiny, model.adapter, replace(traffic, strangers=())).card.detector.share < 0.01
    assert "no fresh _none images" in caplog.text


def test_too_little_traffic_gives_an_estimate(tiny, model, traffic):
    few = replace(traffic, samples=traffic.samples[::4], strangers=traffic.strangers[:2])
    answer = Model(tiny, calibrate_adapter(tiny, model.adapter, few)).classify(RED)
    assert (answer.decision, answer.certified) == ("accept", False)


def test_a_class_with_full_recall_is_never_decided_away(tiny, colours):
    model = Model(tiny, train_adapter(tiny, colours, Recipe(companion="none", min_recall={"Deep Blue": 1})))
    assert [one.decision for one in model.classify_many([picture("deep_blue", 99), RED])] == [
        "accept",
        "review",
    ]
    assert model.classify(RED, ["red", "green"]).decision == "accept"
    with pytest.raises(UnknownClasses, match="Did you mean 'green'"):
        train_adapter(tiny, colours, Recipe(min_recall={"gren": 0.9}))


def test_an_older_adapter_keeps_its_confidence_until_it_is_calibrated(real, tmp_path):
    older = load_adapter(SAVED / "format-1")
    answer = Model(real, older).classify(RAMP)
    assert (answer.none_of_these, answer.decision, answer.confidence) == (None, None, answer.served.max())
    again = calibrate_adapter(real, older, read_dataset(save_colours(tmp_path, 4, 500)))
    assert Model(real, again).classify(photos()[0]).none_of_these > 0.5


def test_zero_shot_knows_a_picture_of_something_else(real):
    model, flower = Model(real), photos()[1]
    named, other = (
        model.classify(flower, ["dahlia", "temple"]),
        model.classify(flower, ["person", "car", "dog"]),
    )
    assert named.none_of_these < 0.1 < 0.9 < other.none_of_these
    assert other.decision is None


@pytest.mark.parametrize(
    "options", [{"strangers": 1}, {"strangers": float("nan")}, {"max_error": 0}, {"max_error": 5}]
)
def test_a_share_outside_its_range_is_refused(model, options):
    with pytest.raises(InvalidInput, match=next(iter(options))):
        model.classify(RED, **options)
