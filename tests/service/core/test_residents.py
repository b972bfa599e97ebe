"""Backbones that have the same parameters, and so the same digest, and are not the same model."""

import shutil
from dataclasses import replace

import pytest
import safetensors.torch
import torch

import calclip
from calclip.adapters.store import save_adapter
from calclip.adapters.training import train_adapter
from calclip.backbone.backbone import load_backbone
from calclip.errors import AdapterError
from calclip.methods.recipe import Recipe
from calclip.support import vocabulary
from calclip.support.cache import embed_views
from calclip_service.core.residents import Residents
from calclip_service.settings import Settings
from tests.tiny import RESNET, TINY, save_backbone


def other_statistics(first, second):
    shutil.copytree(save_backbone(first, RESNET), second)
    file = second / "open_clip_model.safetensors"
    tensors = safetensors.torch.load(file.read_bytes())
    safetensors.torch.save_file({k: v + 0.5 if "running_mean" in k else v for k, v in tensors.items()}, file)


def other_heads(first, second):
    save_backbone(first)
    save_backbone(second, TINY | {"vision_cfg": TINY["vision_cfg"] | {"head_width": 16}})


@pytest.fixture(scope="module", params=[other_statistics, other_heads])
def twins(request, tmp_path_factory):
    folders = [tmp_path_factory.mktemp("twins") / "model" for _ in range(2)]
    request.param(*folders)
    return [load_backbone(str(folder), "cpu") for folder in folders]


@pytest.fixture(scope="module")
def adapters(twins, colours):
    return [train_adapter(backbone, colours, Recipe(method="gda")) for backbone in twins]


def test_twins_keep_their_version_and_share_no_embeddings(twins, colours):
    first, second = twins
    assert first.version == second.version
    assert first.fingerprint != second.fingerprint
    assert not torch.allclose(*(embed_views(backbone, colours.samples[:2]) for backbone in twins))


def test_an_adapter_is_refused_on_its_backbones_twin(twins, adapters, tmp_path):
    save_adapter(adapters[0], tmp_path)
    with pytest.raises(AdapterError, match="other weights or settings"):
        calclip.load(tmp_path, backbone=twins[1].name, device="cpu")


@pytest.mark.parametrize("card", [{}, {"backbone_fingerprint": None}], ids=["format 2", "format 1"])
def test_the_service_gives_each_adapter_its_own_twin(twins, adapters, card):
    residents = Residents(Settings(device="cpu"))
    residents.open(twins[0].name)
    entries = [residents.entry(replace(one, card=one.card.model_copy(update=card))) for one in adapters]
    assert [entry.backbone.fingerprint for entry in entries] == [one.fingerprint for one in twins]
    assert len({entry.name for entry in residents.plain.values()}) == 2


def test_a_backbone_that_has_moved_is_kept_once_and_takes_its_adapters(tiny_folder, probe, tmp_path):
    residents = Residents(Settings(device="cpu"))
    moved = residents.open(str(shutil.copytree(tiny_folder, tmp_path / "moved")))
    assert residents.entry(probe).backbone is residents.open(str(tiny_folder)) is moved


def test_the_nouns_are_encoded_at_the_first_start_alone(tiny_folder, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(vocabulary, "nouns", lambda: ["kettle", "rose"])
    (tmp_path / "file").touch()
    for cache, warnings in (("cache", ["Encoding"]), ("cache", []), ("file/cache", ["Encoding", "Cannot"])):
        monkeypatch.setenv("CALCLIP_CACHE", str(tmp_path / cache))
        caplog.clear()
        Residents(Settings(device="cpu")).open(str(tiny_folder))
        said = [record.message.split()[0] for record in caplog.records if record.name == vocabulary.__name__]
        assert said == warnings
