"""The compose stack, as docker-compose reads it. No engine is needed."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

pytestmark = pytest.mark.programs

ROOT = Path(__file__).parents[2]


def services(*files, **environment):
    command = ["docker-compose", "--env-file", os.devnull, "--profile", "demo"]
    command += [f"--file={name}" for name in ("docker-compose.yml", *files)]
    environment["PATH"] = os.environ["PATH"]
    text = subprocess.check_output([*command, "config", "--format", "json"], cwd=ROOT, env=environment)
    return json.loads(text)["services"]


def test_only_the_override_asks_for_a_gpu():
    assert not any("deploy" in service for service in services().values())
    (device,) = services("docker-compose.gpu.yml")["calclip"]["deploy"]["resources"]["reservations"][
        "devices"
    ]
    assert device["capabilities"] == ["gpu"]


def test_ports_are_on_loopback_and_grafana_has_viewers_and_no_admin():
    stack = services()
    assert [port["host_ip"] for one in stack.values() for port in one.get("ports", ())] == ["127.0.0.1"] * 3
    grafana = stack["grafana"]["environment"]
    assert grafana["GF_AUTH_ANONYMOUS_ORG_ROLE"] == "Viewer"
    assert grafana["GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION"] == "true"


def test_what_is_mounted_exists_and_grafana_finds_its_home_page():
    stack = services()
    mounts = {
        m["target"]: Path(m["source"]) for s in stack.values() for m in s["volumes"] if m["type"] == "bind"
    }
    assert all(source.is_dir() for source in mounts.values())
    home = Path(stack["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert (mounts[str(home.parent)] / home.name).is_file()


def test_all_that_the_image_downloads_or_computes_is_on_a_volume():
    variables = dict(re.findall(r"(\w+)=(/home/\S+)", (ROOT / "Dockerfile").read_text()))
    for name in ("calclip", "demo"):
        kept = {mount["target"] for mount in services()[name]["volumes"] if mount["type"] == "volume"}
        assert {variables[key] for key in ("HF_HOME", "CALCLIP_CACHE", "XDG_STATE_HOME")} <= kept


def test_the_api_key_reaches_the_demo_and_prometheus_as_it_was_typed(tmp_path):
    key = """%s "a" 'b' `c` \\n"""
    stack = services(CALCLIP_API_KEY=key)
    assert {stack[name]["environment"]["CALCLIP_API_KEY"] for name in ("calclip", "demo", "prometheus")} == {
        key
    }

    (job,) = yaml.safe_load((ROOT / "docker/prometheus/prometheus.yml").read_text())["scrape_configs"]
    path, file = job["authorization"]["credentials_file"], tmp_path / "key"
    entrypoint = [
        part.replace("$$", "$").replace(path, str(file)) for part in stack["prometheus"]["entrypoint"]
    ]
    environment = {"PATH": os.environ["PATH"], "CALCLIP_API_KEY": key}
    subprocess.run([*entrypoint, "--version"], env=environment, check=True, capture_output=True, timeout=60)
    assert file.read_text() == key
