"""The source of dashboards/calclip.json, on Grafana's foundation SDK. Run it after a change."""

from itertools import count
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from grafana_foundation_sdk.builders import barchart, common, dashboard, heatmap, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as kinds
from grafana_foundation_sdk.models import dashboard as parts
from grafana_foundation_sdk.models.heatmap import HeatmapColorMode
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

OUTPUT = Path(__file__).parent / "dashboards" / "calclip.json"
SOURCE = kinds.DataSourceRef(type_val="prometheus", uid="prometheus")
MODEL = 'model="$model"'
SERVED = f"and on (model, version) calclip_model_info{{{MODEL}}}"
SHARE = "percentunit"
LATEST = "Of the latest traffic: the shortest window, from 10 seconds to a day, that holds"
LABELS, IMAGES = f"{LATEST} 200 labels.", f"{LATEST} 100 images."


def recorded(name: str, labels: str = "") -> str:
    """A recorded series of the versions being served."""
    return f"calclip:{name}{{{MODEL}{labels}}} {SERVED}"


def reference(statistic: str) -> str:
    return recorded("reference:max", f', statistic="{statistic}"')


def per_second(metric: str, by: str = "") -> str:
    return f"sum by ({by}) (rate(calclip_{metric}[$__rate_interval]))"


def labelled(counter: str) -> str:
    """A feedback counter over the dashboard's time range, by bin, counted as the rules count."""
    series = f'calclip:counter:total{{{MODEL}, counter="{counter}"}}'
    last = f"last_over_time({series}[$__range])"
    return f"sum by (bin) (({last} - last_over_time({series}[1h] offset $__range) or {last}) {SERVED})"


def panel(made: Any, title: str, text: str, unit: str, span: int, targets: list[Any]) -> Any:
    for name, target in zip(ascii_uppercase, targets, strict=False):
        made.with_target(target.ref_id(name).datasource(SOURCE))
    return made.title(title).description(text).unit(unit).span(span).height(8).datasource(SOURCE)


def query(expression: str, legend: str = "") -> prometheus.Dataquery:
    return prometheus.Dataquery().expr(expression).legend_format(legend)


def legend() -> common.VizLegendOptions:
    return common.VizLegendOptions().show_legend(True).placement(kinds.LegendPlacement.BOTTOM)


def colours(*steps: tuple[float | None, str]) -> dashboard.ThresholdsConfig:
    levels = [parts.Threshold(value=value, color=colour) for value, colour in steps]
    return dashboard.ThresholdsConfig().mode(parts.ThresholdsMode.ABSOLUTE).steps(levels)


def figure(title: str, text: str, unit: str, expression: str, name: str = "", span: int = 3) -> Any:
    made = stat.Panel().graph_mode(kinds.BigValueGraphMode.NONE).thresholds(colours((None, "text")))
    made.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"])).no_value("no data yet")
    return panel(made, title, text, unit, span, [query(expression, name).instant()]).height(4)


def chart(title: str, text: str, unit: str, lines: dict[str, str], span: int = 8) -> Any:
    dashed = parts.DynamicConfigValue(id_val="custom.lineStyle", value={"fill": "dash", "dash": [10, 10]})
    made = timeseries.Panel().min(0).legend(legend()).show_points(kinds.VisibilityMode.NEVER)
    made.tooltip(common.VizTooltipOptions().mode(kinds.TooltipDisplayMode.MULTI))
    made.override_by_regexp("/^(reference|noise floor|max_error).*/", [dashed])
    return panel(made, title, text, unit, span, [query(line, name).range() for name, line in lines.items()])


def bars(title: str, text: str, unit: str, label: str, columns: dict[str, str], span: int) -> Any:
    """Instant queries side by side, with a group of bars for each value of `label`."""
    made = barchart.Panel().x_field(label).min(0).legend(legend()).show_value(kinds.VisibilityMode.NEVER)
    made.orientation(kinds.VizOrientation.VERTICAL)
    made.color_scheme(dashboard.FieldColor().mode(parts.FieldColorModeId.PALETTE_CLASSIC))
    names = {f"Value #{letter}": name for letter, name in zip(ascii_uppercase, columns, strict=False)}
    for step, options in (
        ("merge", {}),
        ("organize", {"excludeByName": {"Time": True}, "renameByName": names}),
        ("sortBy", {"sort": [{"field": label}]}),
    ):
        made.with_transformation(parts.DataTransformerConfig(id_val=step, options=options))
    targets = [query(column).instant().format(PromQueryFormat.TABLE) for column in columns.values()]
    return panel(made, title, text, unit, span, targets)


def against_reference(title: str, text: str, unit: str, signal: str) -> Any:
    lines = {"live {{version}}": recorded(f"drift:{signal}"), "reference {{version}}": reference(signal)}
    return chart(title, f"{text} {IMAGES}", unit, lines)


def health() -> list[Any]:
    firing = f'ALERTS{{alertstate="firing", alertname=~"Calclip.+", {MODEL}}}'
    firing += ' or ALERTS{alertstate="firing", alertname=~"Calclip.+", model=""}'
    alerts = f'max by (alertname) ({firing}) or on () label_replace(vector(0), "alertname", "None", "", "")'
    return [
        figure(
            "Alerts",
            "For this model and the service. See docs/runbook.md.",
            "none",
            alerts,
            "{{alertname}}",
            9,
        )
        .text_mode(kinds.BigValueTextMode.NAME)
        .color_mode(kinds.BigValueColorMode.BACKGROUND)
        .thresholds(colours((None, "green"), (1, "red"))),
        figure(
            "Replicas",
            "That serve this model.",
            "none",
            f"count(group by (job, instance) (calclip_model_info{{{MODEL}}})) or vector(0)",
        ),
        figure(
            "Labels",
            f"Alerts on measured figures need 200. {LABELS}",
            "none",
            recorded("measured:labels"),
            "{{version}}",
        ),
        figure("Measured ECE", LABELS, SHARE, recorded("measured:ece"), "{{version}}"),
        figure("Measured accuracy", LABELS, SHARE, recorded("measured:accuracy"), "{{version}}"),
        figure(
            "Estimated accuracy",
            f"A guess, without labels. {IMAGES}",
            SHARE,
            recorded("drift:estimated_accuracy"),
            "{{version}}",
        ),
    ]


def decisions() -> list[Any]:
    error = {
        "measured {{version}}": recorded("measured:decided_error"),
        "max_error {{version}}": reference("max_error"),
    }
    strangers = {
        "expected {{version}}": recorded("drift:strangers"),
        "measured {{version}}": recorded("measured:strangers"),
        "reference {{version}}": reference("strangers"),
    }
    return [
        chart(
            "Decided images",
            f"Accepted or rejected. The rest need review. {IMAGES}",
            SHARE,
            {"{{version}}": recorded("drift:decided")},
        ).max(1),
        chart("Error among decided images", f"Measured from feedback. {LABELS}", SHARE, error),
        chart(
            "Strangers",
            "Images of no class. Expected: the mean none_of_these. Measured: the labels that were _none. "
            "Reference: the share that the adapter was set for.",
            SHARE,
            strangers,
        ),
    ]


def measured() -> list[Any]:
    def by_bin(counter: str) -> str:
        share = f"{labelled(counter)} / ({labelled('feedback')} > 0)"
        return f'label_replace({share}, "bin", "0$1", "bin", "(.)")'  # so that the bins sort as text

    confidence = per_second(f'confidence_bucket{{{MODEL}, le!="+Inf"}}', "le")
    heat = heatmap.Panel().calculate(False).y_axis(heatmap.YAxisConfig().unit(SHARE)).cell_gap(1)
    heat.color(
        heatmap.HeatmapColorOptions().mode(HeatmapColorMode.SCHEME).scheme("Blues").steps(64).exponent(0.5)
    )
    heat.filter_values(heatmap.FilterValueRange().le(1e-9)).max_data_points(120)
    return [
        bars(
            "Reliability diagram",
            "Labels of the time range, in 15 bins of confidence. A calibrated model's bars are level in pairs.",
            SHARE,
            "bin",
            {"confidence": by_bin("feedback_confidence"), "accuracy": by_bin("feedback_correct")},
            12,
        ).max(1),
        panel(
            heat,
            "Confidence heat map (all images)",
            "Images a second by confidence, labelled or not.",
            "none",
            12,
            [query(confidence, "{{le}}").range().format(PromQueryFormat.HEATMAP)],
        ),
        chart(
            "ECE",
            f"The noise floor is what a perfectly calibrated model would show on so few labels. {LABELS}",
            SHARE,
            {
                "measured {{version}}": recorded("measured:ece"),
                "noise floor {{version}}": recorded("measured:noise_floor"),
                "reference {{version}}": reference("ece"),
            },
            12,
        ),
        chart(
            "Accuracy",
            f"Strangers are left out. {LABELS}",
            SHARE,
            {
                "measured {{version}}": recorded("measured:accuracy"),
                "reference {{version}}": reference("accuracy"),
            },
            12,
        ).max(1),
    ]


def drift() -> list[Any]:
    estimate = {
        "estimate {{version}}": recorded("drift:estimated_accuracy"),
        "reference {{version}}": reference("accuracy"),
    }
    mix = {
        "live": f"avg by (class) ({recorded('drift:class_share')})",
        "reference": f"avg by (class) (calclip_reference_class_share{{{MODEL}}})",
    }
    return [
        against_reference(
            "Confidence",
            "The mean first probability, without the expected strangers. A drop of 10 points alerts.",
            SHARE,
            "confidence",
        ),
        against_reference(
            "Unfamiliar images",
            "Unlike the training images. Past 35%, besides the expected strangers, alerts.",
            SHARE,
            "unfamiliar",
        ),
        chart("Estimated accuracy", f"The reference, less the drop in confidence. {IMAGES}", SHARE, estimate),
        against_reference(
            "Logit range, adapted over zero-shot", "Before calibration.", "none", "range_ratio"
        ),
        against_reference("Disagreement with zero-shot", "On the top class.", SHARE, "disagreement"),
        chart(
            "Change in class mix",
            f"Total variation from the reference. Chance alone keeps it above zero. {IMAGES}",
            SHARE,
            {"{{version}}": recorded("drift:class_shift")},
        ),
        bars("Class mix", f"Predicted classes. {IMAGES}", SHARE, "class", mix, 24).x_tick_label_rotation(-45),
    ]


def serving() -> list[Any]:
    def latency(share: float, stages: str) -> str:
        return f"histogram_quantile({share}, {per_second(f'stage_seconds_bucket{{{stages}}}', 'stage, le')})"

    def used(metric: str, by: str) -> str:
        """Leaves out the series that stayed at zero."""
        return (
            f"{per_second(metric, by)} and sum by ({by}) (increase(calclip_{metric}[$__range] @ end())) > 0"
        )

    requests = used('requests_total{route=~"/classify.*|/hf/.*|/feedback"}', "route, status")
    total = {"median": latency(0.5, 'stage="total"'), "99th percentile": latency(0.99, 'stage="total"')}
    errors = {"all": per_second("errors_total"), "{{reason}}": used("errors_total", "reason")}
    batch = f"{per_second('batch_images_sum')} / {per_second('batch_images_count')}"
    memory = {
        "main process": "sum(process_resident_memory_bytes and on (job, instance) calclip_queued_images) or vector(0)",
        "GPU reserved": 'sum(calclip_gpu_memory_bytes{kind="reserved"}) or vector(0)',
    }
    return [
        chart(
            "Images a second", "By model.", "none", {"{{model}}": per_second("predictions_total", "model")}
        ),
        chart("Requests", "By route and status.", "reqps", {"{{route}} {{status}}": requests}),
        chart("Errors", "Failed requests, and failed images of a batch.", "reqps", errors),
        chart("Latency", "Of answered requests.", "s", total),
        chart("Latency by stage", "95th percentile.", "s", {"{{stage}}": latency(0.95, 'stage!="total"')}),
        chart(
            "Batch and queue",
            "In images.",
            "none",
            {"mean batch": batch, "waiting": "sum(calclip_queued_images)"},
        ),
        chart(
            "Class list cache",
            "A miss costs a text pass.",
            "reqps",
            {"{{result}}": per_second("class_cache_total", "result")},
            12,
        ),
        chart("Memory", "Of all replicas.", "bytes", memory, 12),
    ]


def build() -> str:
    model = dashboard.QueryVariable("model").label("Model").datasource(SOURCE)
    model.query("label_values(calclip_model_info, model)").sort(parts.VariableSort.ALPHABETICAL_ASC)
    model.refresh(parts.VariableRefresh.ON_TIME_RANGE_CHANGED)
    board = dashboard.Dashboard("calclip").uid("calclip").time("now-15m", "now").refresh("10s")
    board.tooltip(parts.DashboardCursorSync.CROSSHAIR).with_variable(model)
    ids = count(1)
    for title, panels in {
        "Is it healthy?": health(),
        "Decisions": decisions(),
        "Measured, from labels sent to /feedback": measured(),
        "Early warning, without labels: signs and estimates, not measurements": drift(),
        "Serving, all models": serving(),
    }.items():
        board.with_row(dashboard.Row(title).id(next(ids)))
        for made in panels:
            board.with_panel(made.id(next(ids)))
    return JSONEncoder(sort_keys=True, indent=1).encode(board.build()) + "\n"


if __name__ == "__main__":
    OUTPUT.write_text(build())
