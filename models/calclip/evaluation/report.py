"""An evaluation or a comparison as one HTML page that needs no other file."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import jinja2
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from calclip.adapters.folder import PathLike
from calclip.calibration.measures import BINS
from calclip.choices import ZERO_SHOT
from calclip.evaluation.outcomes import MEASURES, Outcomes
from calclip.evaluation.result import Result
from calclip.images.pixels import Preprocess

COLOURS = {ZERO_SHOT: "#777777", "none": "#d55e00", "sals": "#0072b2", "sals-fitted": "#009e73"}
MOST_MISTAKES = 18
MOST_POINTS = 2000  # of one calibration in the scatter plot
THUMBNAIL = Preprocess((160, 160))


@dataclass(frozen=True)
class Mistake:
    file: str
    thumbnail: str
    label: str
    predicted: str
    confidence: float


def _template(name: str) -> jinja2.Template:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("calclip.evaluation", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    return pages.get_template(name)


def comparison_page(
    verdict: str,
    names: Sequence[str],
    rows: Sequence[object],
    notes: Sequence[str],
    changed: Sequence[object],
) -> str:
    return _template("comparison.html.jinja").render(
        verdict=verdict,
        names=names,
        rows=rows,
        notes=notes,
        changed=changed,
        most=MOST_MISTAKES,
        thumbnail=thumbnail,
    )


def page(setting: Mapping[str, object], results: Sequence[Result]) -> str:
    return _template("report.html.jinja").render(
        setting=setting,
        results=results,
        measures=MEASURES,
        colours=COLOURS,
        reliability_diagram=reliability_diagram,
        range_against_norm=range_against_norm,
        mistakes=mistakes,
        bincount=np.bincount,
    )


def reliability_diagram(name: str, outcomes: Outcomes) -> str:
    figure = Figure((3, 3.7), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(4, 1))
    bins = outcomes.summary.reliability
    centres = [(b.bin - 0.5) / BINS for b in bins]
    said, right = [b.confidence for b in bins], [b.accuracy for b in bins]
    sizes = np.array([b.images for b in bins])
    top.plot([0, 1], [0, 1], "--", color="black", linewidth=0.8)
    top.vlines(said, said, right, color=COLOURS[name], alpha=0.4)
    top.scatter(said, right, 8 + 400 * sizes / sizes.sum(), COLOURS[name], clip_on=False, zorder=3)
    top.set(xlim=(0, 1), ylim=(0, 1), ylabel="accuracy")
    top.set_title(f"{name}: ECE {100 * outcomes.summary.ece:.1f}%", pad=12)
    bottom.bar(centres, sizes, 0.9 / BINS, color=COLOURS[name])
    bottom.set(xlabel="confidence", ylabel="images")
    return _picture(figure)


def range_against_norm(result: Result) -> str:
    figure = Figure((6, 3.7), layout="constrained")
    axes = figure.subplots()
    shown = np.random.default_rng(0).permutation(len(result.samples))[:MOST_POINTS]
    for name, outcomes in result.outcomes.items():
        points = outcomes.logit_norm[shown], outcomes.logit_range[shown]
        axes.scatter(*points, 9, COLOURS[name], alpha=0.5, linewidths=0, label=name)
    axes.set(xlabel="logit norm", ylabel="logit range")
    axes.set_ylim(bottom=0)
    figure.legend(loc="outside right upper", markerscale=2, frameon=False)
    return _picture(figure)


def mistakes(result: Result) -> list[Mistake]:
    """The wrong answers that the default calibration was surest of."""
    outcomes = result.outcomes[result.default]
    order = np.argsort(-outcomes.confidence, kind="stable")
    found = []
    for index in order[~outcomes.correct[order]][:MOST_MISTAKES].tolist():
        path = result.samples[index].path
        label, predicted = result.classes[outcomes.labels[index]], result.classes[outcomes.predicted[index]]
        found.append(Mistake(path.name, thumbnail(path), label, predicted, float(outcomes.confidence[index])))
    return found


def thumbnail(path: PathLike) -> str:
    buffer = io.BytesIO()
    Image.fromarray(THUMBNAIL.read(path)).save(buffer, "JPEG", quality=85)
    return _data_url("image/jpeg", buffer)


def _picture(figure: Figure) -> str:
    """No user's text is drawn: matplotlib would read `$` as mathematics, and its font lacks most scripts."""
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=160)
    return _data_url("image/png", buffer)


def _data_url(kind: str, buffer: io.BytesIO) -> str:
    return f"data:{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
