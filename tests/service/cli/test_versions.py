"""`calclip versions`, `promote`, `rollback` and `compare`, and the other commands' part in versions."""

import json
import re
import shlex
import subprocess
import sys

import pytest

from calclip.adapters.store import load_adapter, save_adapter


@pytest.fixture
def folder(variants, tmp_path):
    for adapter in variants[:3]:
        save_adapter(adapter, tmp_path / "my pets")
    return tmp_path / "my pets"


def test_a_candidate_is_saved_compared_promoted_and_rolled_back(
    command, folder, variants, fresh_folder, tmp_path
):
    old = variants[2].version
    status, output = command("train", fresh_folder, "--out", folder, "--shots", 5, "--no-promote")
    new = json.loads(command("versions", folder, "--json")[1])["versions"][-1]
    assert (status, new["served"], new["parent"]) == (0, False, old)
    assert f"The served version is still {old}" in output
    assert f"--adapters {tmp_path} answers for it as model=my pets@{new['version']}" in output

    both = folder, f"{folder}@{new['version']}", fresh_folder
    found = json.loads(command("compare", *both, "--json", "--report", tmp_path / "report.html")[1])
    assert (found["first"]["version"], found["second"]["version"], found["images"]) == (
        old,
        new["version"],
        45,
    )
    assert command("compare", *both)[1].splitlines()[-1] == found["summary"]
    assert found["summary"] in (tmp_path / "report.html").read_text()

    command(*shlex.split(re.search("To serve it: calclip (.*)", output)[1]))
    assert re.findall(r"^served +(\w+)", command("versions", folder)[1], re.M) == [new["version"]]
    assert old in command("rollback", folder)[1]
    assert load_adapter(folder).version == old


def test_keep_prunes_and_lists_what_is_left(command, folder, variants):
    left = json.loads(command("versions", folder, "--keep", 1, "--json")[1])["versions"]
    assert [one["version"] for one in left] == [variants[1].version, variants[2].version]


@pytest.mark.parametrize("name", ["classify", "evaluate"])
def test_adapter_takes_a_version_and_is_given_once(command, folder, variants, fresh_folder, name):
    options = name, fresh_folder, "--adapter", f"{folder}@{variants[0].version}"
    assert variants[0].version in command(*options, *(["--json"] if name == "evaluate" else []))[1]
    assert "Give --adapter once" in command(*options, "--adapter", folder)[0]


def test_listing_and_rolling_back_load_no_torch(folder):
    code = "import sys, calclip; calclip.versions(p := sys.argv[1]); calclip.rollback(p); print(*sys.modules)"
    assert "torch" not in subprocess.check_output([sys.executable, "-c", code, folder], text=True).split()
