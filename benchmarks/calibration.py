"""Accuracy and calibration of the default adapter at home and under shift, given that one of the classes is right.

    python benchmarks/calibration.py DATA [--seeds 3] [--method auto] [--companion none] [--images docs/images]

With --again, it is also calibrated on the design half of each shifted folder, and measured on the other half.
"""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from calclip.adapters.calibrating import calibrate_adapter
from calclip.adapters.training import train_adapter
from calclip.backbone.backbone import load_backbone
from calclip.calibration.measures import reliability
from calclip.methods.recipe import Recipe
from labelled import (
    PARTS,
    answers,
    figures,
    logistic_regression,
    parser_for,
    print_table,
    read_sets,
    scored,
    served,
)


def set_figures(predictions, data):
    rows = [
        (sample.label in one.prediction_set, len(one.prediction_set), one.unfamiliar)
        for one, sample in zip(predictions, data.samples, strict=True)
    ]
    return np.array(rows) * [100, 1, 100]


def measure(backbone, name, folders, recipe, again, runs, extras):
    """Append the outcomes of one seed to `runs[group, row]`, and those of its prediction sets to `extras`."""
    adapter = train_adapter(backbone, folders["train"], recipe)
    baseline = recipe == Recipe() and logistic_regression(backbone, folders["train"])
    for folder, data in list(folders.items())[1:]:
        group, row = "same domain" if folder == "test" else "shifted", f"{name}/{folder}"
        predictions = answers(backbone, adapter, data.samples)
        runs[group, row].append(served(predictions, data))
        extras[group, row].append(set_figures(predictions, data))
        runs[f"{group}, zero-shot", row].append(served(predictions, data, "zero_shot"))
        runs[f"{group}, SaLS", row].append(
            served(answers(backbone, adapter, data.samples, calibration="sals"), data)
        )
        if baseline:
            labels = data.labels(folders["train"].classes)
            runs[f"{group}, logistic regression", row].append(scored(baseline(data.samples), labels))
        if again and folder != "test":
            fresh = replace(data, samples=data.samples[PARTS["design half"]])
            predictions = answers(backbone, calibrate_adapter(backbone, adapter, fresh), data.samples)
            runs["calibrated again", row].append(served(predictions, data))
            extras["calibrated again", row].append(set_figures(predictions, data))


def draw(runs, path):
    """Reliability diagrams of the first seed. A dot's area is its share of the images."""
    rows = [key for group in ("same domain", "shifted") for key in runs if key[0] == group]
    height = -(-len(rows) // 3)
    figure = Figure(figsize=(9, 3 * height), layout="constrained")
    for number, (group, row) in enumerate(rows, start=1):
        axes = figure.add_subplot(height, 3, number, xlim=(0, 1.03), ylim=(0, 1.03), title=row)
        axes.plot([0, 1], [0, 1], color="0.7", linewidth=1)
        for label, key, colour in (("sals", f"{group}, SaLS", "#e69f00"), ("sals-fitted", group, "#0072b2")):
            seen = runs[key, row][0]
            bins = reliability(seen.confidence, seen.correct)
            x, y, sizes = np.array([(b.confidence, b.accuracy, 500 * b.images / len(seen)) for b in bins]).T
            axes.scatter(x, y, sizes, color=colour, alpha=0.75, linewidths=0)
            axes.plot([], [], "o", color=colour, label=f"{label}, ECE {figures(seen)['ECE']:.1f}")
        axes.legend(loc="lower right", frameon=False, fontsize=8)
    figure.supxlabel("confidence")
    figure.supylabel("accuracy")
    figure.savefig(path, dpi=90)


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--method", default="auto")
    parser.add_argument("--companion", default="auto")
    parser.add_argument("--again", action="store_true")
    parser.add_argument("--images", type=Path, help="a folder for reliability.png")
    arguments = parser.parse_args()

    backbone, runs, extras = load_backbone(), defaultdict(list), defaultdict(list)
    for name, folders in read_sets(arguments).items():
        for seed in range(arguments.seeds):
            recipe = Recipe(method=arguments.method, companion=arguments.companion, seed=seed)
            measure(backbone, name, folders, recipe, arguments.again, runs, extras)
    for title in arguments.part:
        part, results = PARTS[title], {}
        for key, seeds in runs.items():
            if key[0] != "calibrated again" or title == "other half":
                results[key] = [figures(seed[part]) for seed in seeds]
                for result, extra in zip(results[key], extras.get(key, ()), strict=False):
                    result.update(
                        zip(("coverage", "set size", "unfamiliar"), extra[part].mean(axis=0), strict=True)
                    )
        print_table(title, results)
    if arguments.images:
        draw(runs, arguments.images / "reliability.png")


if __name__ == "__main__":
    main()
