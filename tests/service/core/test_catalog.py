"""Several backbones, and adapters that come, change and go while the service runs."""

import asyncio
import shutil

import pytest

from calclip.adapters.training import train_adapter
from calclip.backbone.backbone import load_backbone
from calclip.images.views import CLEAN, render
from calclip.inference.model import Model
from calclip.inference.prediction import Query
from calclip.methods.recipe import Recipe
from calclip.methods.registry import METHODS
from tests.servers import until
from tests.service.core.live import IMAGE, classify, publish
from tests.tiny import TINY, save_backbone

pytestmark = pytest.mark.anyio


async def test_an_adapter_is_added_retrained_and_removed_with_no_failed_request(live, tiny, colours, probe):
    retrained = train_adapter(tiny, colours, Recipe(method="gda"))
    await publish(live, probe, "pets")
    replies = []

    async def traffic():
        while True:
            replies.append(await classify(live, "pets"))

    running = asyncio.create_task(traffic())
    await until(lambda: replies)
    await publish(live, retrained, "pets")
    await until(lambda: replies[-1].json().get("version") == retrained.version)
    running.cancel()
    expected = {a.version: Model(tiny, a).classify(IMAGE).confidence for a in (probe, retrained)}
    for reply in replies:
        assert reply.json()["confidence"] == pytest.approx(expected[reply.json()["version"]], abs=1e-5)
    assert f'version="{retrained.version}"' in (await live.get("/metrics")).text

    begun = await live.core.plan("pets", Query())
    shutil.rmtree(live.folder / "pets")
    await until(lambda: "pets" not in live.core.catalog.entries)
    assert (await classify(live, "pets")).status_code == 404
    (finished,) = await live.core.classify(begun, render(IMAGE, [CLEAN], begun.preprocess))
    assert finished.confidence == pytest.approx(expected[retrained.version], abs=1e-5)


async def test_a_damaged_adapter_is_logged_and_counted_while_the_others_serve(live, probe, caplog):
    await publish(live, probe, "good")
    (live.folder / "bad").mkdir()
    for name in ("bad", "good"):
        (live.folder / name / "adapter.json").write_text("{")
    await until(lambda: b"calclip_damaged_adapters 2.0" in live.core.metrics.exposition())
    assert "Skipped adapter 'bad'" in caplog.text
    assert (await classify(live, "bad")).status_code == 404
    assert (await classify(live, "good")).json()["version"] == probe.version
    await publish(live, probe, "good")
    await until(lambda: live.core.catalog.damaged == 1)


async def test_an_adapter_brings_its_own_backbone(live, colours, tmp_path):
    config = TINY | {"vision_cfg": TINY["vision_cfg"] | {"image_size": 48}}
    other = load_backbone(str(save_backbone(tmp_path / "wide", config)), "cpu")
    adapter = train_adapter(other, colours, Recipe(method="gda"))
    await publish(live, adapter, "second")
    names = ("second", "zero-shot:wide", "zero-shot:tiny", "zero-shot")
    replies = await asyncio.gather(*(classify(live, name, classes="red,green") for name in names))
    assert [reply.json()["model"] for reply in replies] == [
        "second",
        "zero-shot:wide",
        "zero-shot",
        "zero-shot",
    ]
    expected = Model(other).classify(IMAGE, ["red", "green"]).confidence
    assert replies[1].json()["confidence"] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("method", METHODS)
async def test_every_method_is_served_as_the_library_scores_it(live, tiny, colours, method):
    adapter = train_adapter(
        tiny, colours, Recipe(method=method, epochs=1 if METHODS[method].trained else None)
    )
    await publish(live, adapter, "mine")
    for calibration in ("sals-fitted", "sals", "none"):
        reply = (await classify(live, "mine", calibration=calibration)).json()
        expected = Model(tiny, adapter).classify(IMAGE, calibration=calibration)
        assert (reply["label"], reply["confidence"]) == (
            expected.label,
            pytest.approx(expected.confidence, abs=1e-5),
        )
