"""The shipped rules and dashboard, on a real Prometheus that scrapes two real replicas."""

import json
import re
import runpy
import subprocess
import time
from functools import partial
from statistics import fmean

import pytest
import yaml

from calclip.calibration.measures import ece, noise_floor
from calclip.data.datasets import read_dataset
from calclip.errors import CalclipError
from calclip.inference.model import Model
from calclip_service.traffic.client import Client
from calclip_service.traffic.replay import Replay
from tests.prometheus import SHIPPED, scraping
from tests.servers import serving, wait_for
from tests.tiny import COLOURS, save_colours

ROOT = SHIPPED.parents[1]
DASHBOARD = ROOT / "docker" / "grafana" / "dashboards" / "calclip.json"
PANELS = json.loads(DASHBOARD.read_text())["panels"]
GROUPS = yaml.safe_load((SHIPPED / "rules" / "alerts.yml").read_text())["groups"]
KEY = "a key"


@pytest.mark.filterwarnings(
    "ignore:Prefer using dashboardv2"
)  # the pinned Grafana provisions the first format
def test_the_dashboard_is_what_grafanas_sdk_builds_from_core_panels():
    assert runpy.run_path(ROOT / "docker" / "grafana" / "dashboard.py")["build"]() == DASHBOARD.read_text()
    assert {panel["type"] for panel in PANELS} == {"row", "stat", "timeseries", "barchart", "heatmap"}


def test_every_alert_has_a_runbook_entry_and_a_case_that_raises_it():
    cases = "".join(path.read_text() for path in SHIPPED.glob("tests/*.yml"))
    for rule in (rule for group in GROUPS for rule in group["rules"]):
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{rule['alert'].lower()}"
        assert f"\n## {rule['alert']}\n" in (ROOT / "docs" / "runbook.md").read_text()
        assert f'alertname="{rule["alert"]}"' in cases


@pytest.mark.programs
def test_the_rules_pass_their_cases():
    done = subprocess.run(
        ["promtool", "test", "rules", *SHIPPED.glob("tests/*.yml")], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def stack(tiny_folder, tiny, probe, adapters_folder, tmp_path_factory):
    """Prometheus, and the offline prediction and the label of all the traffic.

    The first replica gets true labels, before its first scrape. The second gets mostly wrong ones.
    """
    honest = save_colours(tmp_path_factory.mktemp("honest"), 40, 100)
    muddled = save_colours(tmp_path_factory.mktemp("muddled"), 30, 200)
    for old, new in (("red", "_"), ("green", "red"), ("_", "green")):
        (muddled / old).rename(muddled / new)
    (save_colours(honest, 10, 100, ["yellow"]) / "yellow").rename(honest / "_none")
    folders = [read_dataset(honest), read_dataset(muddled)]
    samples = [sample for data in folders for sample in data.samples + data.strangers]
    offline = list(Model(tiny, probe).classify_many(sample.path for sample in samples))

    options = "--backbone", tiny_folder, "--adapters", adapters_folder
    with (
        pytest.MonkeyPatch.context() as patch,
        serving(*options, CALCLIP_API_KEY=KEY) as first,
        serving(*options, CALCLIP_API_KEY=KEY) as second,
    ):
        patch.setenv("CALCLIP_API_KEY", KEY)
        with Client.open(first.url) as client:
            Replay("colours").send(client, folders[0])
        with scraping([first.url, second.url], KEY, "1s") as prometheus, Client.open(second.url) as client:
            wait_for(lambda: prometheus.value("sum(up)") == 2)
            Replay("colours").send(client, folders[1])
            Replay("zero-shot", limit=5).send(client, folders[0])
            with pytest.raises(CalclipError, match="404"):
                Replay("missing", limit=1).send(client, folders[0])
            wait_for(lambda: prometheus.value('sum(calclip_errors_total{reason="unknown_model"})'))
            wait_for(lambda: prometheus.value('calclip:measured:labels{model="colours"}') == len(samples))
            for alert in ("CalclipMiscalibrated", "CalclipWrongDecisions"):
                wait_for(partial(prometheus.value, f'ALERTS{{alertname="{alert}", model="colours"}}'))
            yield prometheus, list(zip(offline, (sample.label for sample in samples), strict=True))


@pytest.mark.programs
def test_the_figures_over_two_replicas_are_the_offline_ones(stack):
    prometheus, traffic = stack
    confidence, right = zip(*((one.confidence, one.label == true) for one, true in traffic), strict=True)
    strangers = sum(true == "_none" for _, true in traffic)
    wrong = [
        true != (one.label if one.decision == "accept" else "_none")
        for one, true in traffic
        if one.decision != "review"
    ]

    def measured(name):
        return prometheus.value(f'calclip:measured:{name}{{model="colours"}}')

    wait_for(lambda: measured("accuracy") == pytest.approx(sum(right) / (len(right) - strangers)))
    wait_for(lambda: measured("decided_error") == pytest.approx(fmean(wrong)))
    assert measured("strangers") == pytest.approx(strangers / len(traffic))
    assert measured("ece") == pytest.approx(ece(confidence, right), abs=1e-5)
    assert measured("noise_floor") == pytest.approx(noise_floor(confidence), rel=0.25)
    assert {rule["name"] for rule in prometheus.rules() if rule["health"] == "err"} == set()
    assert prometheus.values("calclip:drift:class_share", "class").keys() == {(name,) for name in COLOURS}


@pytest.mark.programs
def test_every_dashboard_query_returns_numbers(stack):
    prometheus, empty = stack[0], []
    for panel in PANELS:
        for target in panel.get("targets", ()):
            query = target["expr"].replace("$model", "colours").replace("$__range", "900s")
            query = query.replace("$__rate_interval", "20s")
            assert not re.search(r"\$\D", query)
            if target["instant"]:
                points = [one["value"] for one in prometheus.result("query", query=query)]
            else:
                now = time.time()
                found = prometheus.result("query_range", query=query, start=now - 300, end=now, step=1)
                points = [point for one in found for point in one["values"]]
            if all(value == "NaN" for _, value in points):
                empty.append((panel["title"], query))
    assert empty == []
    assert prometheus.values("calclip_model_info", "model").keys() >= {("colours",), ("zero-shot",)}
    (replicas,) = next(panel for panel in PANELS if panel["title"] == "Replicas")["targets"]
    assert prometheus.value(replicas["expr"].replace("$model", "colours")) == 2
