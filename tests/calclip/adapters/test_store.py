import errno
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from calclip.adapters.store import load_adapter, save_adapter
from calclip.adapters.training import train_adapter
from calclip.api import load
from calclip.backbone.backbone import load_backbone
from calclip.errors import AdapterError
from calclip.inference.model import Model
from calclip.methods.recipe import Recipe
from tests.tiny import picture, save_backbone


@pytest.fixture(scope="module")
def later(tiny, colours):
    return [train_adapter(tiny, colours, Recipe(method="linear-probe", epochs=epochs)) for epochs in (2, 3)]


def test_an_adapter_comes_back_whole_under_its_folders_name(tiny, probe, tmp_path):
    save_adapter(probe, tmp_path / "new" / "größe")
    again = load_adapter(tmp_path / "new" / "größe")
    assert (again.name, again.version, again.card) == ("größe", probe.version, probe.card)
    before, after = (Model(tiny, adapter).classify(picture()).probabilities for adapter in (probe, again))
    assert before == after


def test_the_same_seed_gives_the_same_version(tiny, colours):
    recipes = [Recipe(method="clip-adapter", epochs=3, seed=seed) for seed in (1, 1, 2)]
    first, same, other = (train_adapter(tiny, colours, recipe).version for recipe in recipes)
    assert first == same != other


def test_the_version_before_is_kept_and_older_ones_go(probe, later, tmp_path):
    for adapter in (probe, *later, later[1]):
        save_adapter(adapter, tmp_path)
    assert len(list(tmp_path.glob("*.safetensors"))) == 2
    (tmp_path / "adapter.previous.json").replace(tmp_path / "adapter.json")
    assert load_adapter(tmp_path).version == later[0].version


def test_an_update_does_not_undo_one_that_came_in_the_meantime(probe, later, tmp_path):
    save_adapter(later[0], tmp_path)
    with pytest.raises(AdapterError, match="in the meantime"):
        save_adapter(later[1], tmp_path, replacing=probe.version)
    assert load_adapter(tmp_path).version == later[0].version


def test_an_adapter_is_refused_on_other_weights(probe, adapters_folder, tmp_path):
    other = save_backbone(tmp_path / "other", seed=1)
    with pytest.raises(AdapterError, match="has other weights"):
        load(adapters_folder / "colours", backbone=str(other), device="cpu")
    with pytest.raises(AdapterError, match="has other weights"):
        Model(load_backbone(str(other), "cpu"), probe).classify(picture())


@pytest.mark.parametrize("name", ["holiday.jpg", "adapter.json"])
def test_a_folder_of_other_files_is_left_alone(probe, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(AdapterError, match="holds other files"):
        save_adapter(probe, tmp_path)
    with pytest.raises(AdapterError, match="is a file"):
        save_adapter(probe, tmp_path / name)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "mine")]


def test_a_users_own_file_in_an_adapter_survives_an_update(probe, later, tmp_path):
    save_adapter(probe, tmp_path)
    (tmp_path / "weights-mine.safetensors").write_text("mine")
    save_adapter(later[0], tmp_path)
    assert (tmp_path / "weights-mine.safetensors").read_text() == "mine"


@pytest.mark.parametrize("name", ["zero-shot", ".hidden", "caf\udce9"])
def test_a_name_that_could_not_be_served_is_refused(probe, tmp_path, name):
    with pytest.raises(AdapterError, match="folder's name"):
        save_adapter(probe, tmp_path / name)


@pytest.mark.parametrize("writes_that_succeed", range(3))
def test_a_full_disk_leaves_the_earlier_version_whole(
    probe, later, tmp_path, monkeypatch, writes_that_succeed
):
    save_adapter(probe, tmp_path)
    allowed = iter(range(writes_that_succeed))

    def fsync(_):
        if next(allowed, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(AdapterError, match="No space left"):
        save_adapter(later[0], tmp_path)
    assert load_adapter(tmp_path).version == probe.version


def test_a_kill_at_any_step_leaves_a_whole_version_and_the_next_save_works(
    probe, later, tmp_path, monkeypatch
):
    """A copy of the folder taken before each rename is what a kill there would leave."""
    save_adapter(probe, tmp_path / "live")
    copies, rename = [], Path.replace

    def copy_then_rename(source, target):
        copies.append(shutil.copytree(tmp_path / "live", tmp_path / str(len(copies))))
        return rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", copy_then_rename)
        save_adapter(later[0], tmp_path / "live")
    assert [load_adapter(copy).version for copy in copies] == [probe.version] * 3
    for copy in copies:
        save_adapter(later[1], copy)
        assert load_adapter(copy).version == later[1].version


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 99}, "Upgrade calclip"),
        ({"method": "magic"}, "unknown method"),
        ({"weights": "../secret"}, "damaged"),
        ({"classes": ["one", "two"]}, "lists 2 classes"),
        ({"calibration": {"coverage": "high"}}, "damaged"),
    ],
)
def test_a_card_that_is_wrong_is_refused(probe, tmp_path, change, message):
    save_adapter(probe, tmp_path)
    card = tmp_path / "adapter.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | change))
    with pytest.raises(AdapterError, match=message):
        load_adapter(tmp_path)


def test_weights_that_do_not_fit_their_method_are_refused_on_loading(probe, tmp_path):
    save_adapter(replace(probe, weights={}), tmp_path)
    with pytest.raises(AdapterError, match="do not work"):
        load(tmp_path, device="cpu")


def test_one_flipped_bit_in_the_weights_is_noticed(probe, tmp_path):
    save_adapter(probe, tmp_path)
    (weights,) = tmp_path.glob("*.safetensors")
    data = weights.read_bytes()
    weights.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    with pytest.raises(AdapterError, match="does not match its digest"):
        load_adapter(tmp_path)
