import pytest

import calclip
from calclip.adapters.inheritance import inherited_recipe
from calclip.errors import InvalidData
from calclip.methods.recipe import Recipe
from tests.tiny import save_colours

EARLIER = Recipe(method="linear-probe", loss="penalty", penalty_weight=2, epochs=3, coverage=0.8, shots=4)


@pytest.fixture
def folder(tiny_folder, colours_folder, tmp_path):
    options = {"templates": ["a patch of {}"], "coverage": 0.8, "method": "gda"}
    calclip.train(colours_folder, tmp_path / "pets", backbone=str(tiny_folder), **options)
    return tmp_path / "pets"


def test_training_again_keeps_the_backbone_and_the_options_that_are_not_given(
    folder, tiny, fresh_folder, caplog
):
    card = calclip.train(fresh_folder, folder, coverage=0.9).adapter.card
    assert (card.backbone, card.recipe.method, card.recipe.coverage) == (tiny.name, "gda", 0.9)
    assert card.recipe.templates == ("a patch of {}",)
    assert "Keeping the earlier version's method='gda'" in caplog.text
    assert (
        calclip.train(fresh_folder, folder, backbone=tiny.name, inherit=False).adapter.card.recipe == Recipe()
    )


@pytest.mark.parametrize(
    ("given", "reset"),
    [
        ({}, []),
        ({"shots": None}, []),
        ({"loss": "ce"}, ["penalty_weight"]),
        ({"method": "taskres"}, ["penalty_weight", "epochs"]),
        ({"method": "auto"}, ["penalty_weight", "epochs", "loss"]),
    ],
)
def test_only_what_belongs_to_a_changed_method_or_loss_goes_back_to_its_default(given, reset):
    expected = EARLIER.model_copy(update=given | {name: getattr(Recipe(), name) for name in reset})
    assert dict(inherited_recipe(EARLIER, given)) == dict(expected)


def test_a_class_is_lost_only_on_request(folder, tmp_path):
    fewer = save_colours(tmp_path / "fewer", colours=["red", "green"])
    (fewer / "red").rename(fewer / "RED")
    with pytest.raises(InvalidData, match=r"no images of 'deep_blue', which .* --drop-classes"):
        calclip.train(fewer, folder, inherit=False)
    assert len(calclip.versions(folder)) == 1
    calclip.train(fewer, folder, drop_classes=True)
    assert [(one.classes, one.served) for one in calclip.versions(folder)] == [(3, False), (2, True)]


def test_training_again_says_that_it_drops_what_calibrate_fitted(
    folder, colours_folder, fresh_folder, caplog
):
    calclip.train(colours_folder, folder, seed=1)
    assert "drops" not in caplog.text
    calclip.calibrate(folder, fresh_folder)
    calclip.train(colours_folder, folder, seed=2)
    assert (
        "drops the class offsets, confidence, cut-offs and any certificate that `calibrate` fitted"
        in caplog.text
    )
