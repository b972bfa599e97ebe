import io
import itertools
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import calclip
from calclip.backbone.checkpoints import open_checkpoint
from calclip.errors import AdapterError, InvalidImage
from tests.tiny import picture, png, save_backbone, save_colours

MANUAL = Path(__file__).parents[3] / "docs/python.md"


@pytest.fixture
def model(tiny, probe):
    return calclip.Model(tiny, probe)


def test_the_public_names_are_these_and_the_manual_has_each():
    assert calclip.__all__ == [
        "CalclipError",
        "Model",
        "Prediction",
        "audit",
        "calibrate",
        "compare",
        "evaluate",
        "load",
        "promote",
        "prune",
        "rollback",
        "train",
        "versions",
    ]
    for name in calclip.__all__:
        assert getattr(calclip, name).__name__ == name
        assert f"`{name}`" in MANUAL.read_text()
    assert not hasattr(calclip, "Classifier")


def test_importing_the_package_loads_no_torch():
    code = "import sys, calclip; calclip.Prediction, calclip.CalclipError; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_every_form_of_an_image_gives_one_answer(model, tmp_path):
    (path := tmp_path / "green.png").write_bytes(data := png("green", 99))
    (written := io.BytesIO()).write(data)
    array = np.asarray(picture("green", 99))
    with path.open("rb") as file:
        forms = (path, str(path), data, bytearray(data), picture("green", 99), file, written, array)
        first, *others = map(model.classify, (*forms, np.asfortranarray(array)))
        others += [result for form in forms for result in model.classify_many(form)]  # alone, not in a list
    assert (first.label, first.served.max()) == next(iter(first.probabilities.items()))
    assert first.label == "green"
    assert [other.probabilities for other in others] == 2 * len(forms) * [first.probabilities]


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (np.zeros((40, 48, 3)), "uint8"),
        (np.zeros((3, 40, 48), np.uint8), "height, width"),
        (np.zeros((0, 48, 3), np.uint8), "no pixels"),
        (io.StringIO("text"), "mode 'rb'"),
        (7, "not an image"),
    ],
)
def test_what_is_no_image_is_refused_with_the_cause(model, image, cause):
    with pytest.raises(InvalidImage, match=cause):
        model.classify(image)
    assert [type(result) for result in model.classify_many(image)] == [InvalidImage]


def test_a_generator_may_close_its_files_and_reuse_its_array(model):
    colours = ["red", "green", "deep_blue"] * 4

    def files():
        for colour in colours:
            with io.BytesIO(png(colour)) as file:
                yield file

    def frames():
        frame = np.array(picture().convert("RGBA"))
        for colour in colours:
            frame[..., :3] = picture(colour)
            yield frame

    for images in (files(), frames(), np.stack([picture(colour) for colour in colours])):
        assert [result.label for result in model.classify_many(images)] == colours


def test_a_loop_of_calls_prepares_its_classes_once(tiny, monkeypatch):
    model, calls, prototypes = calclip.Model(tiny), [], tiny.prototypes
    monkeypatch.setattr(tiny, "prototypes", lambda *given: calls.append(given) or prototypes(*given))
    for classes in (["cat", "dog"], ("cat", "dog"), ["cat", "bird"], ["cat", "dog"]):
        assert model.classify(png(), classes).classes == tuple(classes)
    assert len(calls) == 2


def test_many_images_keep_their_order_with_an_error_in_a_bad_ones_place(model):
    images = [png(colour, seed) for seed in range(7) for colour in ("red", "green", "deep_blue")]
    images[9] = b"not a picture"
    results = list(model.classify_many(images))
    assert isinstance(results.pop(9), InvalidImage)
    with pytest.raises(InvalidImage):
        model.classify(images.pop(9))
    for image, result in zip(images, results, strict=True):
        assert result.served == pytest.approx(model.classify(image).served, abs=1e-4)


def test_many_images_are_read_only_a_few_batches_ahead(model, tiny):
    counter = itertools.count()
    next(model.classify_many(png() for _ in counter))
    assert next(counter) <= 6 * tiny.batch_size


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"classes": "cat,dog"}, "classes"),
        ({"classes": ["cat", "dog"]}, "cannot score"),
        ({"calibraton": "none"}, "Did you mean 'calibration'"),
    ],
)
def test_a_wrong_question_is_refused_before_any_image_is_read(model, arguments, cause):
    with pytest.raises(calclip.CalclipError, match=cause):
        model.classify_many([], **arguments)


def test_an_adapter_loads_with_its_own_backbone_and_no_other(model, adapters_folder, tmp_path):
    loaded = calclip.load(adapters_folder / "colours", device="cpu")
    assert loaded.classify(png()).probabilities == model.classify(png()).probabilities
    with pytest.raises(AdapterError, match="other weights"):
        calclip.load(adapters_folder / "colours", backbone=str(save_backbone(tmp_path / "other", seed=1)))


def test_the_manuals_examples_run(tiny_folder, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(
        "calclip.backbone.backbone.open_checkpoint", lambda name: open_checkpoint(str(tiny_folder))
    )
    monkeypatch.chdir(tmp_path)
    for index, split in enumerate(["train", "fresh", "test"]):
        save_colours(tmp_path / "pets" / split, count=5, first_seed=10 * index)
    (tmp_path / "photos").mkdir()
    for name in ("cat.jpg", "photos/one.jpg"):
        picture().save(name)
    exec("\n".join(re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)), {})
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("photos/one.jpg", "sals-fitted", "invalid_image"))
    assert (tmp_path / "report.html").stat().st_size
