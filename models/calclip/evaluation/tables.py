"""The tables of an evaluation, which the terminal and the report both show."""

from dataclasses import astuple, dataclass

from calclip.evaluation.outcomes import MEASURES
from calclip.evaluation.result import Result


@dataclass(frozen=True)
class Table:
    head: tuple[str, ...]
    rows: list[tuple[str, ...]]


def percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f}"


def title(result: Result) -> str:
    counts = {"images": len(result.samples), "strangers": len(result.strangers)}
    images = " and ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
    return f"{images}, scored over {len(result.classes):,} classes"


def tradeoff(result: Result) -> Table:
    rows: list[tuple[str, ...]] = []
    for setting, point in result.steps:
        if result.rule:
            marks = ["served"] * (setting["max_error"] == result.max_error) + ["certified"] * setting[
                "certified"
            ]
            name = ", ".join([f"{setting['max_error']:g}", *marks])
        else:
            name = f"{setting['cut_off']:g}"
        span = "-" if point.error is None else "-".join(map(percent, point.error_interval))
        rows.append((name, percent(point.decided), percent(point.error), span))
    return Table(("max_error" if result.rule else "cut-off", "decided %", "error %", "95% interval"), rows)


def classes(result: Result) -> Table:
    rows = [
        (name, f"{one.images:,}", *map(percent, astuple(one)[1:])) for name, one in result.by_class.items()
    ]
    return Table(("class", "images", "recall %", "precision %", "review %", "decided wrongly %"), rows)


def replies(result: Result) -> Table:
    found = result.figures
    rows: list[tuple[str, ...]] = [
        ("label is right %", percent(found["accuracy"])),
        ("mean confidence %", percent(found["confidence"])),
        ("ECE of confidence %", percent(found["ece"])),
        ("  95% interval", "-".join(map(percent, found["ece_interval"]))),
        ("  noise floor", percent(found["ece_noise_floor"])),
        ("prediction set holds the class %", percent(found["set_coverage"])),
        ("  mean size", "-" if found["set_size"] is None else f"{found['set_size']:.2f}"),
        ("unfamiliar among the classes %", percent(found["unfamiliar"])),
        ("unfamiliar among strangers %", percent(found["strangers_unfamiliar"])),
    ]
    return Table(("", "as served"), [row for row in rows if row[1] != "-"])


def calibrations(result: Result) -> Table:
    summaries = [outcomes.summary for outcomes in result.outcomes.values()]
    return Table(("", *result.outcomes), [(name, *map(show, summaries)) for name, show in MEASURES.items()])


def class_accuracies(result: Result) -> Table:
    """The weakest class first."""
    shares = [outcomes.class_accuracy for outcomes in result.outcomes.values()]
    labels = sorted(shares[-1], key=shares[-1].__getitem__)
    rows = [(result.classes[label], *(percent(one[label]) for one in shares)) for label in labels]
    return Table(("class", *result.outcomes), rows)
