import shutil
from dataclasses import replace

import pytest
from PIL import Image

from calclip.adapters.calibrating import calibrate_adapter
from calclip.adapters.store import load_adapter, save_adapter
from calclip.adapters.training import train_adapter
from calclip.data.datasets import read_dataset
from calclip.errors import InvalidData, UnknownClasses
from calclip.inference.model import Model
from calclip.methods.recipe import Recipe
from tests.tiny import COLOURS, png, save_colours


@pytest.fixture(scope="module")
def default(tiny, colours):
    return train_adapter(tiny, colours, Recipe())


@pytest.fixture(scope="module")
def fresh(fresh_folder):
    return read_dataset(fresh_folder)


def predictions(backbone, adapter, data):
    return list(Model(backbone, adapter).classify_many([sample.path for sample in data.samples]))


def test_the_default_is_right_and_sure_on_new_images_of_a_colour_task(tiny, default, fresh):
    answers = predictions(tiny, default, fresh)
    assert [answer.label for answer in answers] == [sample.label for sample in fresh.samples]
    assert all(a.fitted and a.served.max() > 0.8 and a.prediction_set == (a.label,) for a in answers)
    assert sum(answer.unfamiliar for answer in answers) < 0.15 * len(answers)


def test_an_image_unlike_the_support_set_is_unfamiliar(tiny, default, tmp_path):
    (tmp_path / "red").mkdir()
    Image.linear_gradient("L").save(tmp_path / "red" / "ramp.png")
    assert predictions(tiny, default, read_dataset(tmp_path))[0].unfamiliar


def test_the_reference_describes_every_held_out_image(default):
    reference = default.card.reference
    assert (reference.images, reference.accuracy) == (24, 1)
    assert reference.class_shares == pytest.approx([1 / 3] * 3)


def test_file_names_and_repeated_files_change_nothing(tiny, default, colours_folder, tmp_path):
    for number, file in enumerate(sorted(colours_folder.glob("*/*"), reverse=True)):
        (tmp_path / file.parent.name).mkdir(exist_ok=True)
        for copy in range(1 + number % 3):
            shutil.copy(file, tmp_path / file.parent.name / f"{number}-{copy}.png")
    assert train_adapter(tiny, read_dataset(tmp_path), Recipe()).version == default.version


def test_labels_that_cannot_be_learned_get_no_confidence(tiny, tmp_path):
    for seed in range(80):
        folder = tmp_path / f"type {'AB'[seed % 2]}"
        folder.mkdir(exist_ok=True)
        (folder / f"{seed}.png").write_bytes(png("red", seed))
    reference = train_adapter(tiny, read_dataset(tmp_path), Recipe()).card.reference
    assert reference.accuracy < 0.7
    assert reference.confidence < 0.7


def test_one_shot_is_served_with_the_prior_until_it_is_calibrated(tiny, colours, fresh):
    adapter = train_adapter(tiny, colours, Recipe(shots=1))
    assert adapter.card.calibration is adapter.card.reference is None
    assert not predictions(tiny, adapter, fresh)[0].fitted
    assert predictions(tiny, calibrate_adapter(tiny, adapter, fresh), fresh)[0].fitted


def test_nothing_is_fitted_when_only_one_class_can_be_held_out(tiny, colours):
    samples = tuple(s for s in colours.samples if s.label == "red" or s.path.stem == "0")
    assert train_adapter(tiny, replace(colours, samples=samples), Recipe()).card.calibration is None


def test_nothing_is_fitted_unless_most_classes_can_be_held_out(tiny, colours, caplog):
    samples = tuple(s for s in colours.samples if s.label != "red" or s.path.stem == "0")
    assert train_adapter(tiny, replace(colours, samples=samples), Recipe()).card.calibration is None
    assert "Add pictures of 'red':" in caplog.text


def test_a_costly_method_holds_out_only_as_many_folds_as_a_fit_needs(tiny, tmp_path):
    data = read_dataset(save_colours(tmp_path, 6, colours=["red", "green"]))
    assert train_adapter(tiny, data, Recipe(method="coop", epochs=1)).card.reference.images == 6


def test_zero_shot_gets_a_fit_and_no_weights(tiny, colours):
    adapter = train_adapter(tiny, colours, Recipe(method="zero-shot"))
    assert adapter.weights == {}
    assert adapter.card.reference.accuracy == adapter.card.reference.zero_shot_accuracy


def test_one_class_is_refused(tiny, tmp_path):
    with pytest.raises(InvalidData, match="only the class 'red'"):
        train_adapter(tiny, read_dataset(save_colours(tmp_path, 2, colours=["red"])), Recipe())


def test_calibrating_on_images_that_the_adapter_gets_wrong_lowers_its_confidence(tiny, default, fresh):
    names = list(COLOURS)
    shuffled = tuple(replace(sample, label=names[n % 3]) for n, sample in enumerate(fresh.samples))
    again = calibrate_adapter(tiny, default, replace(fresh, samples=shuffled))
    answers = predictions(tiny, again, fresh)
    assert max(answer.confidence for answer in answers) < 0.6
    assert min(len(answer.prediction_set) for answer in answers) > 1


def test_calibrating_makes_a_new_version_with_the_same_weights(tiny, default, fresh, tmp_path):
    again = calibrate_adapter(tiny, default, fresh)
    assert again.serialised_tensors() == default.serialised_tensors()
    assert again.card.reference.images == 60
    save_adapter(again, tmp_path / "again")
    assert default.version != again.version == load_adapter(tmp_path / "again").version


def test_calibrating_leaves_out_the_training_images(tiny, default, colours, fresh, caplog):
    with pytest.raises(InvalidData, match="besides 24 that the adapter was trained on"):
        calibrate_adapter(tiny, default, colours)
    mixed = calibrate_adapter(tiny, default, replace(fresh, samples=fresh.samples + colours.samples))
    assert mixed.card.reference.images == 60
    assert "Left out 24 images" in caplog.text


@pytest.mark.parametrize("chosen", [slice(0, 20), slice(0, 60, 10)], ids=["one class", "six images"])
def test_calibrating_on_too_little_is_refused(tiny, default, fresh, chosen):
    with pytest.raises(InvalidData, match="at least 10 new images, of two or more classes"):
        calibrate_adapter(tiny, default, replace(fresh, samples=fresh.samples[chosen]))


def test_calibrating_without_a_class_takes_no_image_from_it(tiny, default, fresh, caplog):
    before = predictions(tiny, default, fresh)
    names = "red", "green"
    samples = tuple(replace(s, label=names[n % 2]) for n, s in enumerate(fresh.samples) if s.label in names)
    after = predictions(tiny, calibrate_adapter(tiny, default, replace(fresh, samples=samples)), fresh)
    assert [one.label for one in after[:20]] == [one.label for one in before[:20]] == ["deep_blue"] * 20
    assert "too few images of 'deep_blue'" in caplog.text


def test_calibrating_on_two_classes_of_ten_is_refused(tiny, colours, fresh):
    def numbered(data, count):
        samples = tuple(replace(sample, label=str(n % count)) for n, sample in enumerate(data.samples))
        return replace(data, classes=tuple(map(str, range(count))), samples=samples)

    adapter = train_adapter(tiny, numbered(colours, 10), Recipe())
    with pytest.raises(InvalidData, match="only 2 of the adapter's 10 classes"):
        calibrate_adapter(tiny, adapter, numbered(fresh, 2))


def test_calibrating_on_a_class_that_the_adapter_lacks_is_refused(tiny, default, fresh):
    with pytest.raises(UnknownClasses, match="purple"):
        calibrate_adapter(tiny, default, replace(fresh, classes=(*fresh.classes, "purple")))


@pytest.mark.parametrize("shots", [1, 2])
def test_very_few_images_under_meaningless_names_are_not_timid_about_an_easy_task(
    tiny, colours, fresh, shots
):
    names = {name: f"type {number}" for number, name in enumerate(colours.classes)}
    samples = tuple(replace(sample, label=names[sample.label]) for sample in colours.samples)
    adapter = train_adapter(
        tiny, replace(colours, classes=tuple(names.values()), samples=samples), Recipe(shots=shots)
    )
    assert (
        sum(answer.served.max() for answer in predictions(tiny, adapter, fresh)) / len(fresh.samples) > 0.85
    )
