"""Several backbones, and adapters that come, change and go while the service runs."""

import asyncio
import shutil

import pytest

from calclip.adapters.store import save_adapter
from calclip.adapters.training import train_adapter
from calclip.backbone.backbone import load_backbone
from calclip.images.views import CLEAN, render
from calclip.inference.model import Model
from calclip.inference.prediction import Query
from calclip.methods.recipe import Recipe
from calclip.methods.registry import METHODS
from calclip_service.core import local
from tests.servers import in_process, until
from tests.tiny import TINY, png, save_backbone

pytestmark = pytest.mark.anyio

IMAGE = png("red", 99)


@pytest.fixture
async def client(tiny_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(local, "REFRESH_SECONDS", 0.02)
    async with in_process(backbone=[str(tiny_folder)], adapters=tmp_path / "adapters") as client:
        client.folder = tmp_path / "adapters"  # it does not exist yet
        yield client


async def publish(client, adapter, name):
    save_adapter(adapter, client.folder / name)
    await until(lambda: getattr(client.core.catalog.entries.get(name), "version", None) == adapter.version)


def classify(client, model, **fields):
    return client.post("/classify", params={"model": model, **fields}, content=IMAGE)


async def test_an_adapter_is_added_retrained_and_removed_with_no_failed_request(client, tiny, colours, probe):
    retrained = train_adapter(tiny, colours, Recipe(method="gda"))
    await publish(client, probe, "live")
    replies = []

    async def traffic():
        while True:
            replies.append(await classify(client, "live"))

    running = asyncio.create_task(traffic())
    await until(lambda: replies)
    await publish(client, retrained, "live")
    await until(lambda: replies[-1].json().get("version") == retrained.version)
    running.cancel()
    expected = {a.version: Model(tiny, a).classify(IMAGE).confidence for a in (probe, retrained)}
    for reply in replies:
        assert reply.json()["confidence"] == pytest.approx(expected[reply.json()["version"]], abs=1e-5)
    assert f'version="{retrained.version}"' in (await client.get("/metrics")).text

    begun = await client.core.plan("live", Query())
    shutil.rmtree(client.folder / "live")
    await until(lambda: "live" not in client.core.catalog.entries)
    assert (await classify(client, "live")).status_code == 404
    (finished,) = await client.core.classify(begun, render(IMAGE, [CLEAN], begun.preprocess))
    assert finished.confidence == pytest.approx(expected[retrained.version], abs=1e-5)


async def test_a_damaged_adapter_is_logged_and_counted_while_the_others_serve(client, probe, caplog):
    await publish(client, probe, "good")
    (client.folder / "bad").mkdir()
    for name in ("bad", "good"):
        (client.folder / name / "adapter.json").write_text("{")
    await until(lambda: b"calclip_damaged_adapters 2.0" in client.core.metrics.exposition())
    assert "Skipped adapter 'bad'" in caplog.text
    assert (await classify(client, "bad")).status_code == 404
    assert (await classify(client, "good")).json()["version"] == probe.version
    await publish(client, probe, "good")
    await until(lambda: client.core.catalog.damaged == 1)


async def test_an_adapter_brings_its_own_backbone(client, colours, tmp_path):
    config = TINY | {"vision_cfg": TINY["vision_cfg"] | {"image_size": 48}}
    other = load_backbone(str(save_backbone(tmp_path / "wide", config)), "cpu")
    adapter = train_adapter(other, colours, Recipe(method="gda"))
    await publish(client, adapter, "second")
    names = ("second", "zero-shot:wide", "zero-shot:tiny", "zero-shot")
    replies = await asyncio.gather(*(classify(client, name, classes="red,green") for name in names))
    assert [reply.json()["model"] for reply in replies] == [
        "second",
        "zero-shot:wide",
        "zero-shot",
        "zero-shot",
    ]
    expected = Model(other).classify(IMAGE, ["red", "green"]).confidence
    assert replies[1].json()["confidence"] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("method", METHODS)
async def test_every_method_is_served_as_the_library_scores_it(client, tiny, colours, method):
    adapter = train_adapter(
        tiny, colours, Recipe(method=method, epochs=1 if METHODS[method].trained else None)
    )
    await publish(client, adapter, "mine")
    for calibration in ("sals-fitted", "sals", "none"):
        reply = (await classify(client, "mine", calibration=calibration)).json()
        expected = Model(tiny, adapter).classify(IMAGE, calibration=calibration)
        assert (reply["label"], reply["confidence"]) == (
            expected.label,
            pytest.approx(expected.confidence, abs=1e-5),
        )
