"""Where confidence could run ahead of the evidence, given that one of the classes is right.

python benchmarks/hard_cases.py DATA --sets eurosat office31 steel [--case pairs shots severe labels]
"""

import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

import severe
from calclip.adapters.audit import audit_labels
from calclip.adapters.training import train_adapter
from calclip.backbone.backbone import load_backbone
from calclip.data.datasets import read_dataset
from calclip.methods.recipe import Recipe
from labelled import PARTS, answers, cut, figures, parser_for, print_table, read_sets, served

PAIRS, DRAWS = 20, 3
WRONG, LISTED = 0.1, 0.15


def tested(backbone, train, test, recipe=None):
    return served(answers(backbone, train_adapter(backbone, train, recipe or Recipe()), test.samples), test)


def pairs(backbone, sets):
    """The pairs of classes that an adapter without a companion confuses most, each as a task of its own."""
    confused = []
    for name, folders in sets.items():
        adapter = train_adapter(backbone, folders["train"], Recipe(companion="none"))
        labels, classes = np.array(folders["test"].labels(adapter.card.classes)), adapter.card.classes
        guesses = np.array(
            [one.served.argmax() for one in answers(backbone, adapter, folders["test"].samples)]
        )
        rate = np.array(
            [
                np.bincount(guesses[labels == k], minlength=len(classes)) / sum(labels == k)
                for k in range(len(classes))
            ]
        )
        confused += [
            (rate[a, b] + rate[b, a], name, (classes[b], classes[a]))
            for a in range(len(classes))
            for b in range(a)
        ]
    for _, name, pair in sorted(confused, reverse=True)[:PAIRS]:
        train, test = (cut(sets[name][folder], pair) for folder in ("train", "test"))
        for count in (2, 4, 16):
            for draw in range(DRAWS):
                recipe = Recipe(seed=draw) if count == 16 else Recipe()
                yield (
                    ("confused pairs", f"{count} images a class"),
                    tested(backbone, train.few_shot(count, draw), test, recipe),
                    {},
                )


def shots(backbone, sets):
    """All of a set's classes from very few images, under their own names and under meaningless ones."""
    for name, folders in sets.items():
        for kind in ("real", "meaningless"):
            train, test = (
                folders[one] if kind == "real" else numbered(folders[one]) for one in ("train", "test")
            )
            for count in (1, 2, 4):
                for draw in range(DRAWS):
                    yield (
                        (f"{count} images a class, {kind} names", name),
                        tested(backbone, train.few_shot(count, draw), test),
                        {},
                    )


def numbered(data):
    names = {name: f"type {number}" for number, name in enumerate(data.classes)}
    return replace(
        data,
        classes=tuple(names.values()),
        samples=tuple(replace(s, label=names[s.label]) for s in data.samples),
    )


def shifts(backbone, sets):
    """The kinds that no setting was chosen on. They hold the other half of the images alone."""
    for name, folders in sets.items():
        adapters = [train_adapter(backbone, folders["train"], Recipe(seed=seed)) for seed in range(DRAWS)]
        with tempfile.TemporaryDirectory() as scratch:
            for kind, folder in severe.write(
                Path(folders["test"].name), Path(scratch), severe.REPORT
            ).items():
                data = read_dataset(folder)
                for adapter in adapters:
                    yield (
                        ("severe", f"{name}, {kind}"),
                        served(answers(backbone, adapter, data.samples), data),
                        {},
                    )


def labels(backbone, sets):
    """A tenth of the labels are swapped for another class at random."""
    for name, folders in sets.items():
        train, test = folders["train"], folders["test"]
        yield ("right labels", name), tested(backbone, train, test), {}
        for draw in range(DRAWS):
            rng, samples = np.random.default_rng(draw), list(train.samples)
            chosen = rng.choice(len(samples), round(WRONG * len(samples)), replace=False)
            for row in chosen:
                others = [label for label in train.classes if label != samples[row].label]
                samples[row] = replace(samples[row], label=others[rng.integers(len(others))])
            noisy = replace(train, samples=tuple(samples))
            listed = {
                one.path for one in audit_labels(backbone, noisy, Recipe())[: round(LISTED * len(samples))]
            }
            found = 100 * np.mean([samples[row].path in listed for row in chosen])
            yield ("wrong labels", name), tested(backbone, noisy, test), {"audit finds": found}


CASES = {"pairs": pairs, "shots": shots, "severe": shifts, "labels": labels}


def summary(rows):
    found = figures(rows)
    return found | {"over by 10": 100 * (found["confidence"] - found["accuracy"] > 10)}


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--case", choices=CASES, nargs="+", default=list(CASES))
    arguments = parser.parse_args()
    backbone, sets = load_backbone(), read_sets(arguments, ("train", "test"))
    for case in arguments.case:
        runs = list(CASES[case](backbone, sets))
        for title in ["whole"] if case == "severe" else arguments.part:
            results = defaultdict(list)
            for key, rows, more in runs:
                results[key].append(summary(rows[PARTS[title]]) | more)
            print_table(f"{case}, {title}", results)


if __name__ == "__main__":
    main()
