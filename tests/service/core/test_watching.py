"""Faults of the adapters folder that pass, or that must not pass for a removal."""

import errno
import os

import pytest

from calclip.adapters.store import load_version, save_adapter
from calclip_service.core import watching
from calclip_service.core.catalog import Catalog
from calclip_service.settings import Settings
from tests.servers import until
from tests.service.core.live import classify, exports, publish, served

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("error", [OSError(errno.EIO, os.strerror(errno.EIO)), MemoryError()], ids=repr)
async def test_a_passing_error_is_retried_though_no_file_changes(live, probe, monkeypatch, error):
    failures = [error] * 3

    def load(*where):
        if failures:
            raise failures.pop()
        return load_version(*where)

    monkeypatch.setattr(watching, "load_version", load)
    await publish(live, probe, "pets")
    assert (failures, live.core.catalog.damaged) == ([], 0)


@pytest.mark.parametrize("leaves_an_empty_folder", [False, True])
async def test_a_lost_folder_is_reported_and_its_adapters_go_on(
    live, variants, tmp_path, caplog, leaves_an_empty_folder
):
    for adapter in variants[:3]:
        await publish(live, adapter, "pets")
    await until(lambda: exports(live, "calclip_adapters_folder_lost 0.0"))
    caplog.clear()
    away = live.folder.rename(tmp_path / "away")
    if leaves_an_empty_folder:
        live.folder.mkdir()
    await until(lambda: exports(live, "calclip_adapters_folder_lost 1.0"))
    assert "Cannot read the adapters folder" in caplog.text
    assert (await classify(live, "pets")).json()["version"] == variants[2].version
    assert (await classify(live, f"pets@{variants[3].version}")).status_code == 503

    save_adapter(variants[3], away / "pets")
    away.replace(live.folder)
    await until(lambda: exports(live, "calclip_adapters_folder_lost 0.0"))
    assert served(live, "pets") == variants[3].version


def test_a_folder_that_goes_in_the_middle_of_a_look_takes_no_adapter_with_it(
    tiny_folder, probe, tmp_path, monkeypatch
):
    save_adapter(probe, tmp_path / "adapters" / "pets")
    (catalog := Catalog(Settings(backbone=[str(tiny_folder)], adapters=tmp_path / "adapters"))).load()
    look_at = watching.Watch._look_at

    def lose_then_look(watch, path):
        path.parent.rename(tmp_path / "away")
        return look_at(watch, path)

    monkeypatch.setattr(watching.Watch, "_look_at", lose_then_look)
    catalog.refresh()
    assert (catalog.lost, "pets" in catalog.entries) == (True, True)


def test_only_a_folder_that_was_asked_for_is_missed_at_the_start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    default, named = Catalog(Settings()), Catalog(Settings(adapters="adapters"))
    default.refresh()
    named.refresh()
    assert (default.lost, named.lost) == (False, True)


async def test_an_adapter_behind_a_broken_link_goes_on_and_counts_as_damaged(live, probe, tmp_path):
    save_adapter(probe, tmp_path / "elsewhere")
    live.folder.mkdir()
    (live.folder / "pets").symlink_to(tmp_path / "elsewhere")
    await until(lambda: served(live, "pets"))
    (tmp_path / "elsewhere").rename(tmp_path / "gone")
    await until(lambda: live.core.catalog.damaged == 1)
    assert (await classify(live, "pets")).status_code == 200


async def test_damage_to_the_served_weights_is_noticed_before_a_restart_would_meet_it(live, probe):
    await publish(live, probe, "pets")
    (weights,) = (live.folder / "pets").glob("weights-*")
    weights.write_bytes(b"cut")
    await until(lambda: live.core.catalog.damaged == 1)
    weights.write_bytes(probe.serialised_tensors())
    await until(lambda: live.core.catalog.damaged == 0)
