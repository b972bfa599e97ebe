"""`calclip train` and `calclip calibrate`, through the entry point that a shell uses."""

import subprocess
import sys

import pytest

from calclip.adapters.store import load_adapter
from calclip.methods.registry import METHODS
from tests.tiny import save_colours


@pytest.fixture
def calclip(command, tiny_folder):
    return lambda *arguments: command(*arguments, "--backbone", tiny_folder)


def test_training_ends_with_held_out_figures_and_calibrating_makes_a_new_version(
    calclip, colours_folder, tmp_path
):
    status, output = calclip("train", colours_folder, "--out", tmp_path / "mine", "--shots", 6, "--seed", 3)
    adapter = load_adapter(tmp_path / "mine")
    assert (status, adapter.card.recipe.method, adapter.card.reference.images) == (0, "auto", 18)
    assert f"{100 * adapter.card.reference.zero_shot_ece:.1f}" in output
    assert "model=mine" in output

    status, output = calclip("calibrate", tmp_path / "mine", save_colours(tmp_path / "fresh", first_seed=100))
    assert status == 0
    assert adapter.version not in output
    assert load_adapter(tmp_path / "mine").version in output


def test_one_image_a_class_trains_and_says_that_nothing_was_fitted(calclip, colours_folder, tmp_path):
    assert "fitted: false" in calclip("train", colours_folder, "--out", tmp_path, "--shots", 1)[1]


def test_an_adapter_that_gains_nothing_says_so(calclip, colours_folder, tmp_path):
    options = "--method", "taskres", "--epochs", 1, "--learning-rate", 1e-12
    assert "does not beat zero-shot" in calclip("train", colours_folder, "--out", tmp_path, *options)[1]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--method", "linearprobe"], "Did you mean 'linear-probe'?"),
        (["--method", "gda", "--loss", "penalty"], "takes no gradient steps"),
        (["--shots", "0"], "'shots' cannot be 0"),
        (["--template", "a photo"], "has no {}"),
        (["--device", "cuda:99"], "CUDA devices"),
    ],
)
def test_a_mistake_ends_in_one_line_and_writes_nothing(calclip, colours_folder, tmp_path, options, words):
    message, _ = calclip("train", colours_folder, "--out", tmp_path / "mine", *options)
    assert words in message
    assert "\n" not in message
    assert not (tmp_path / "mine").exists()


def test_help_names_every_method(calclip):
    assert [name for name in METHODS if name not in "".join(calclip("train", "--help")[1].split())] == []


def test_the_command_line_starts_without_the_heavy_libraries():
    code = "import sys, calclip_service.cli; print(*{'torch', 'numpy', 'fastapi', 'PIL'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_a_least_recall_is_inherited_until_it_is_cleared(calclip, colours_folder, tmp_path):
    def guarded():
        return load_adapter(tmp_path / "mine").card.recipe.min_recall

    out = "--out", tmp_path / "mine", "--companion", "none"
    output = calclip("train", colours_folder, *out, "--min-recall", "deep_blue=1")[1]
    assert "--min-recall sends more to review with few images of 'deep_blue'" in output
    fewer = save_colours(tmp_path / "fewer", 12, 100, colours=["red", "green"])
    assert "too few fresh images of 'deep_blue'" in calclip("calibrate", tmp_path / "mine", fewer)[0]
    assert "--min-recall none clears" in calclip("train", fewer, *out, "--drop-classes")[0]
    assert guarded() == {"deep_blue": 1}
    assert calclip("calibrate", tmp_path / "mine", fewer, "--min-recall", "none")[0] == 0
    assert guarded() == {}
