import shutil

import pytest

import calclip
from calclip.adapters.store import save_adapter
from calclip.adapters.training import train_adapter
from calclip.data.datasets import read_dataset
from calclip.errors import InvalidData
from calclip.methods.recipe import Recipe
from tests.tiny import save_colours


@pytest.fixture(scope="module")
def pair(tiny, probe, colours_folder, tmp_path_factory):
    """The probe, and a version that was taught red for green and green for red."""
    root = tmp_path_factory.mktemp("pair")
    swapped = shutil.copytree(colours_folder, root / "swapped")
    for old, new in (("red", "_"), ("green", "red"), ("_", "green")):
        (swapped / old).rename(swapped / new)
    adapters = probe, train_adapter(tiny, read_dataset(swapped), Recipe())
    return [f"{root / '<b>pets'}@{save_adapter(one, root / '<b>pets').version}" for one in adapters]


def test_the_figures_are_those_of_evaluate_and_the_changed_images_are_named(pair, fresh_folder):
    found = calclip.compare(*pair, fresh_folder).to_dict()
    for side, adapter in zip(("first", "second"), pair, strict=True):
        alone = (
            calclip.evaluate(calclip.load(adapter), fresh_folder).results[0].outcomes["sals-fitted"].summary
        )
        for measure in ("accuracy", "log_loss", "ece"):
            assert found[measure][side] == pytest.approx(getattr(alone, measure))
    assert (found["verdict"], found["images"]) == ("worse", 60)
    assert found["accuracy"]["interval"][0] < -2 / 3 < found["accuracy"]["interval"][1] < 0
    assert {name: one["second"] for name, one in found["recall"].items()} == {
        "red": 0,
        "green": 0,
        "deep_blue": 1,
    }
    assert {one["path"] for one in found["changed"]} == set(map(str, fresh_folder.glob("[rg]*/*")))
    assert {one["change"] for one in found["changed"]} == {"broken"}
    assert calclip.compare(*pair[::-1], fresh_folder).paired.verdict == "better"


def test_a_handful_of_images_is_too_few_to_tell(pair, tmp_path):
    assert "too few images to tell" in calclip.compare(*pair, save_colours(tmp_path, 2, 100)).verdict


def test_images_that_either_has_seen_are_left_out(pair, colours_folder, fresh_folder, tmp_path):
    for source in (colours_folder, fresh_folder):
        shutil.copytree(source, tmp_path, dirs_exist_ok=True)
    comparison = calclip.compare(*pair, tmp_path)
    assert (comparison.paired.images, comparison.seen) == (60, 24)
    with pytest.raises(InvalidData, match="too few images to tell: 0 that neither"):
        calclip.compare(*pair, colours_folder)


def test_versions_with_other_classes_are_compared_on_those_that_they_share(
    pair, tiny, fresh_folder, tmp_path
):
    calclip.train(
        save_colours(tmp_path / "data", colours=["red", "green"]), tmp_path / "two", backbone=tiny.name
    )
    comparison = calclip.compare(pair[0], tmp_path / "two", fresh_folder)
    assert (comparison.paired.images, comparison.paired.accuracy.second) == (40, 1)
    assert (comparison.unshared, comparison.changed) == (("deep_blue",), [])


def test_strangers_count_towards_the_decisions_and_not_the_verdict(pair, fresh_folder, tmp_path):
    data = shutil.copytree(fresh_folder, tmp_path / "data")
    (data / "deep_blue").rename(data / "_none")
    comparison = calclip.compare(*pair, data)
    found = comparison.to_dict()
    assert (found["images"], found["strangers"]) == (40, 20)
    assert any("20 images labelled _none" in note for note in comparison.notes())
    for side, adapter in zip(("first", "second"), pair, strict=True):
        alone = calclip.evaluate(calclip.load(adapter), data).to_dict()["results"][0]["served"]
        assert {name: one[side] for name, one in found["decisions"].items()} == {
            "decided": alone["decided"],
            "decided_wrongly": alone["wrong"] / 60,
            "strangers_accepted": alone["strangers_accepted"],
        }
        assert alone["strangers_accepted"] > 0


def test_strangers_are_named_as_left_out_where_one_version_does_not_decide(pair, tiny, tmp_path):
    calclip.train(save_colours(tmp_path / "few", 1), tmp_path / "unfitted", backbone=tiny.name)
    data = save_colours(tmp_path / "data", 5, 100)
    (data / "red").rename(data / "_none")
    comparison = calclip.compare(pair[0], tmp_path / "unfitted", data)
    assert comparison.to_dict()["decisions"] is None
    assert any("5 images labelled _none are left out" in note for note in comparison.notes())


def test_the_report_shows_the_changed_images_and_keeps_names_as_text(pair, fresh_folder):
    page = calclip.compare(*pair, fresh_folder).to_html()
    assert "data:image/jpeg" in page
    assert "&lt;b&gt;pets" in page
    assert "<b>pets" not in page
