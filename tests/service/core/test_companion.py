import pytest

from calclip.adapters.store import save_adapter
from calclip.adapters.training import train_adapter
from calclip.inference.model import Model
from calclip.methods.recipe import Recipe
from tests.servers import in_process
from tests.service.core.test_engine import GREEN, RED, Tower, one_batch


@pytest.mark.anyio
async def test_adapters_share_one_companion_pass_which_takes_only_their_images(
    tiny, tiny_folder, companion_folder, colours, tmp_path, monkeypatch
):
    monkeypatch.setattr("calclip.backbone.encoder.CPU_LANES", 1)
    adapters = [train_adapter(tiny, colours, Recipe(companion=str(companion_folder), seed=n)) for n in (0, 1)]
    for name, adapter in zip("ab", adapters, strict=True):
        save_adapter(adapter, tmp_path / name)
    async with in_process(backbone=[str(tiny_folder)], adapters=tmp_path) as client:
        classifier = client.core.catalog.find("a").classifier
        client.tower = classifier.backbone.embed = Tower(classifier.backbone.embed)
        second = classifier.companion.embed = Tower(classifier.companion.embed)
        requests = [(RED, "model=a"), (GREEN, "classes=cat,dog"), (GREEN, "model=b"), (GREEN, "model=a")]
        replies = [reply.json() for reply in await one_batch(client, requests)]
        models = (await client.get("/models")).json()["models"]
    assert (client.tower.sizes, second.sizes) == ([1, 4], [3])
    for row, adapter, image in ((0, 0, RED), (2, 1, GREEN), (3, 0, GREEN)):
        expected = Model(tiny, adapters[adapter]).classify(image)
        assert replies[row]["label"] == expected.label
        assert replies[row]["none_of_these"] == pytest.approx(expected.none_of_these, rel=1e-3)
    assert [model["companion"] for model in models] == [None, "second-look", "second-look"]
