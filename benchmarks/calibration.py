"""Accuracy and calibration of the default adapter, at home and under shift.

    python benchmarks/calibration.py DATA [--seeds 3] [--method auto] [--images docs/images]

DATA holds one folder a data set, each with `train` and any of `test` and `shift-*`. The settings were chosen on
every second test image (the design half), so the other half is the fair figure.
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from calclip.adapters.calibrating import calibrate_adapter
from calclip.adapters.training import train_adapter
from calclip.backbone.backbone import load_backbone
from calclip.calibration.measures import ece, noise_floor, reliability
from calclip.data.datasets import read_dataset
from calclip.inference.cases import classifier_for
from calclip.inference.prediction import Query
from calclip.methods.recipe import Recipe
from calclip.support.cache import embed_views
from calclip.support.embedded import Embedded, unit

PARTS = {"design half": slice(0, None, 2), "other half": slice(1, None, 2), "whole": slice(None)}
PAIRS = 6  # two-class tasks from each set: half at random, half of a class and its nearest by name
IDLE_NAMES = ("type A", "type B")


def answers(backbone, adapter, data, **query):
    """The service's own prediction for each image."""
    features = embed_views(backbone, data.samples)[:, 0]
    return classifier_for(backbone, adapter, Query(**query)).predict(Embedded(features, pixels=None))


def outcomes(predictions, data, field="served"):
    """One record an image."""
    rows = []
    for prediction, label in zip(predictions, data.labels(predictions[0].classes), strict=True):
        chances, chosen, fitted = getattr(prediction, field), prediction.prediction_set, (np.nan,) * 3
        if prediction.fitted and field == "served":
            fitted = (prediction.classes[label] in chosen, len(chosen), prediction.unfamiliar)
        rows.append((chances.max(), chances.argmax() == label, -np.log(chances[label]), *fitted))
    return np.rec.fromrecords(rows, names="confidence,correct,loss,covered,members,unfamiliar")


def figures(rows):
    return {
        "accuracy": 100 * rows.correct.mean(),
        "ECE": 100 * ece(rows.confidence, rows.correct),
        "floor": 100 * noise_floor(rows.confidence),
        "log loss": rows.loss.mean(),
        "confidence": 100 * rows.confidence.mean(),
        "coverage": 100 * rows.covered.mean(),
        "set size": rows.members.mean(),
        "unfamiliar": 100 * rows.unfamiliar.mean(),
    }


def pairs(prototypes):
    rng = np.random.default_rng(0)
    cosines = (unit(prototypes) @ unit(prototypes).T).fill_diagonal_(-1)
    for turn in range(PAIRS):
        first, second = rng.choice(len(prototypes), 2, replace=False)
        yield first, int(cosines[first].argmax()) if turn % 2 else second


def cut(data, names):
    """The images of the classes in `names`, renamed by it."""
    samples = tuple(replace(s, label=names[s.label]) for s in data.samples if s.label in names)
    return replace(data, classes=tuple(names.values()), samples=samples)


def measure(backbone, sets, recipe, runs):
    """Append to `runs[group, row]` the outcomes of one seed."""
    for name, folders in sets.items():
        adapter = train_adapter(backbone, folders["train"], recipe)
        for folder, data in folders.items():
            if folder == "train":
                continue
            group, row = "same domain" if folder == "test" else "shifted", f"{name}/{folder}"
            served = answers(backbone, adapter, data)
            runs[group, row].append(outcomes(served, data))
            runs[f"{group}, zero-shot", row].append(outcomes(served, data, "zero_shot"))
            sals = answers(backbone, adapter, data, calibration="sals")
            runs[f"{group}, SaLS", row].append(outcomes(sals, data))
            if folder != "test":
                fresh, rest = (replace(data, samples=data.samples[part]) for part in list(PARTS.values())[:2])
                again = calibrate_adapter(backbone, adapter, fresh)
                runs["calibrated on the design half", row].append(
                    outcomes(answers(backbone, again, rest), rest)
                )
        for other in sets:
            if other != name and "test" in sets[other]:
                flags = [p.unfamiliar for p in answers(backbone, adapter, sets[other]["test"])]
                runs["another set", f"{name} on {other}"].append(np.array(flags))
        if "test" in folders:
            measure_pairs(backbone, adapter, name, folders, runs)


def measure_pairs(backbone, adapter, name, folders, runs):
    for pair in pairs(adapter.prototypes):
        real = tuple(adapter.card.classes[index] for index in pair)
        for kind, names in (("real", real), ("meaningless", IDLE_NAMES)):
            train, test = (cut(folders[f], dict(zip(real, names, strict=True))) for f in ("train", "test"))
            small = train_adapter(backbone, train, adapter.card.recipe)
            runs[f"two classes, {kind} names", name].append(outcomes(answers(backbone, small, test), test))
        test = cut(folders["test"], {label: label for label in real})
        subset = answers(backbone, adapter, test, classes=real)
        runs["two of an adapter's classes", name].append(outcomes(subset, test))


def print_table(title, part, runs):
    columns = list(figures(next(iter(runs.values()))[0]))
    print(f"\n## {title}\n\n| | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for group in dict.fromkeys(group for group, _ in runs):
        rows = {row: seeds for (of, row), seeds in runs.items() if of == group}
        if group == "another set":
            shares = {row: 100 * np.mean([flags[part] for flags in seeds]) for row, seeds in rows.items()}
            lowest = min(shares, key=shares.get)
            name = f"**{group}** (lowest: {lowest}, {shares[lowest]:.1f})"
            print(f"| {name} {'| ' * len(columns)}{np.mean(list(shares.values())):.1f} |")
            continue
        chosen = part
        if group.startswith("calibrated"):  # these outcomes are the other half already
            if title != "other half":
                continue
            chosen = slice(None)
        means = {
            row: np.mean([list(figures(seed[chosen]).values()) for seed in seeds], axis=0)
            for row, seeds in rows.items()
        }
        for row, values in {**means, f"**{group}**": np.mean(list(means.values()), axis=0)}.items():
            cells = (
                f"{value:.{3 if column == 'log loss' else 2 if column == 'set size' else 1}f}"
                for column, value in zip(columns, values, strict=True)
            )
            print(f"| {row} | {' | '.join(cells).replace('nan', '')} |")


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
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--method", default="auto")
    parser.add_argument("--part", choices=PARTS, action="append", help="default: all three")
    parser.add_argument("--images", type=Path, help="a folder for reliability.png")
    arguments = parser.parse_args()

    sets = {
        train.parent.name: {
            folder.name: read_dataset(folder)
            for pattern in ("train", "test", "shift-*")
            for folder in sorted(train.parent.glob(pattern))
        }
        for train in sorted(arguments.data.glob("*/train"))
    }
    if not sets:
        parser.error(f"{arguments.data} has no folder with a `train` folder in it")
    backbone, runs = load_backbone(), defaultdict(list)
    for seed in range(arguments.seeds):
        measure(backbone, sets, Recipe(method=arguments.method, seed=seed), runs)
    for title in arguments.part or PARTS:
        print_table(title, PARTS[title], runs)
    if arguments.images:
        draw(runs, arguments.images / "reliability.png")


if __name__ == "__main__":
    main()
