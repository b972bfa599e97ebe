"""Decisions on traffic that holds strangers, and some classes far more than others.

    python benchmarks/traffic.py DATA [--case protocol certified far zero-shot]

The protocol: a quarter of a set's classes, and at least two, are drawn and left out of training. Their test images
are strangers, weighted to 15% of the traffic. The other classes weigh 1, 1/2, 1/3... in a drawn order.
"""

from collections import defaultdict
from dataclasses import replace
from functools import cache

import numpy as np

from calclip.adapters.calibrating import calibrate_adapter
from calclip.adapters.training import train_adapter
from calclip.backbone.backbone import load_backbone
from calclip.calibration.measures import confidence_bin, ece
from calclip.choices import DEFAULT_MAX_ERROR, NONE
from calclip.methods.recipe import Recipe
from labelled import PARTS, answers, cut, logistic_regression, parser_for, print_table, read_sets

STRANGERS, DRAWS, LARGE_DRAWS, LARGE = 0.15, 10, 3, 50  # a set of over LARGE classes gets fewer draws
SUPPLIED = 4  # images of each left-out class, where strangers are given in training


def drawn(folders):
    """For each draw, the classes that are kept, commonest first."""
    classes = folders["train"].classes
    for draw in range(DRAWS if len(classes) <= LARGE else LARGE_DRAWS):
        order = np.random.default_rng(1000 + draw).permutation(len(classes))
        yield tuple(classes[index] for index in order[max(2, round(len(classes) / 4)) :])


@cache
def trained(backbone, train, kept):
    return train_adapter(backbone, cut(train, sorted(kept)), Recipe())


def outcomes(predictions, samples, kept):
    rows = [
        (kept.index(s.label) if s.label in kept else -1, p.confidence, p.label == s.label, p.decision or "")
        for p, s in zip(predictions, samples, strict=True)
    ]
    return np.rec.fromrecords(rows, names="rank,confidence,correct,decision")


def traffic_weights(rank):
    members = np.where(rank >= 0, 1 / np.maximum(1, rank + 1) / np.bincount(rank + 1)[rank + 1], 0)
    return (1 - STRANGERS) * members / members.sum() + STRANGERS * (rank < 0) / (rank < 0).sum()


def decisions(rows, weights):
    decided = weights * (rows.decision != "review")
    wrong = np.where(rows.decision == "accept", ~rows.correct, rows.rank >= 0)
    return {
        "error": 100 * (decided @ wrong) / max(decided.sum(), 1e-12),
        "decided": 100 * decided.sum() / weights.sum(),
    }


def by_stated_error(rows, weights):
    """What a user does without a decision: accept the surest images until their mean stated error is the target."""
    order = np.argsort(-rows.confidence)
    stated = np.cumsum((weights * (1 - rows.confidence))[order]) / np.cumsum(weights[order])
    rows = rows.copy()
    rows.decision[order[stated <= DEFAULT_MAX_ERROR]] = "accept"
    return rows


def protocol_figures(rows, stated=False):
    weights, members = traffic_weights(rows.rank), rows.rank >= 0
    gaps = np.bincount(confidence_bin(rows.confidence), weights * (rows.correct - rows.confidence))
    return decisions(by_stated_error(rows, weights) if stated else rows, weights) | {
        "ECE": 100 * np.abs(gaps).sum(),
        "ECE without strangers": 100 * ece(rows.confidence[members], rows.correct[members]),
        "strangers accepted": 100
        * np.mean((by_stated_error(rows, weights) if stated else rows).decision[~members] == "accept"),
    }


def protocol(backbone, name, sets):
    train, test = sets[name]["train"], sets[name]["test"].samples
    for kept in drawn(sets[name]):
        rows = outcomes(answers(backbone, trained(backbone, train, kept), test), test, kept)
        yield "calclip", lambda part, rows=rows: protocol_figures(rows[part])

        known = cut(train, sorted(kept))
        others = [replace(s, label=NONE) for s in train.few_shot(SUPPLIED, 0).samples if s.label not in kept]
        helped = train_adapter(backbone, replace(known, strangers=tuple(others)), Recipe())
        better = outcomes(answers(backbone, helped, test), test, kept)
        yield "calclip, with strangers supplied", lambda part, rows=better: protocol_figures(rows[part])

        plain, chances = rows.copy(), logistic_regression(backbone, known)(test)
        plain.confidence, plain.decision = chances.max(axis=1), "review"
        plain.correct = [
            known.classes[k] == s.label for k, s in zip(chances.argmax(axis=1), test, strict=True)
        ]
        yield "logistic regression", lambda part, rows=plain: protocol_figures(rows[part], stated=True)


def certified(backbone, name, sets):
    """Calibrate on a random half of the test folder, cut down to a share of strangers, and measure on the other."""
    train, test = sets[name]["train"], sets[name]["test"]
    for draw, kept in enumerate(drawn(sets[name])):
        rng = np.random.default_rng(draw)
        for share in (0, 0.15, 0.4):
            for _ in range(2):
                shuffled = [test.samples[index] for index in rng.permutation(len(test.samples))]
                fresh, rest = shuffled[::2], shuffled[1::2]
                members = [s for s in fresh if s.label in kept]
                strangers = [replace(s, label=NONE) for s in fresh if s.label not in kept]
                total = min(len(members) / (1 - share), len(strangers) / share if share else np.inf)
                samples, strangers = members[: round(total * (1 - share))], strangers[: round(total * share)]
                data = replace(cut(test, sorted(kept)), samples=tuple(samples), strangers=tuple(strangers))
                predictions = answers(
                    backbone, calibrate_adapter(backbone, trained(backbone, train, kept), data), rest
                )
                rows = outcomes(predictions, rest, kept)
                weights = np.where(
                    rows.rank < 0, share / sum(rows.rank < 0), (1 - share) / sum(rows.rank >= 0)
                )
                found = decisions(rows, weights) | {
                    "labels": total,
                    "certified": 100 * predictions[0].certified,
                }
                yield f"{share:.0%} strangers", lambda _, found=found: found
                if predictions[0].certified:
                    over = {"over the limit": 100 * (found["error"] > 100 * DEFAULT_MAX_ERROR)}
                    yield "the certified runs alone", lambda _, found=found | over: found


def far(backbone, name, sets):
    """The test images of the other sets."""
    train = sets[name]["train"]
    for kept in drawn(sets[name]):
        for kind, classes in (("the protocol's classes", kept), ("two classes", kept[:2])):
            adapter = trained(backbone, train, classes)
            others = [
                answers(backbone, adapter, sets[other]["test"].samples) for other in sets if other != name
            ]
            near = answers(
                backbone, adapter, [s for s in sets[name]["test"].samples if s.label not in classes]
            )
            yield (
                kind,
                lambda part, others=others, near=near: {
                    "its own set's others accepted": 100
                    * np.mean([p.decision == "accept" for p in near[part]]),
                    "accepted": 100
                    * np.mean([np.mean([p.decision == "accept" for p in one[part]]) for one in others]),
                    "rejected": 100
                    * np.mean([np.mean([p.decision == "reject" for p in one[part]]) for one in others]),
                },
            )


def zero_shot(backbone, name, sets):
    """Lists of ten of a set's classes, on their own images and on the other sets'."""
    test = sets[name]["test"]
    for draw in range(DRAWS if len(test.classes) > 10 else 1):
        classes = tuple(
            test.classes[k] for k in np.random.default_rng(1000 + draw).permutation(len(test.classes))[:10]
        )
        for kind, share in (("zero-shot", None), ("zero-shot, strangers=0", 0)):
            rows = {
                other: outcomes(
                    answers(backbone, None, one["test"].samples, classes=classes, strangers=share),
                    one["test"].samples,
                    classes,
                )
                for other, one in sets.items()
            }

            def figures(part, rows=rows):
                own = rows[name][part][rows[name][part].rank >= 0]
                others = np.mean(
                    [one[part].confidence.mean() for other, one in rows.items() if other != name]
                )
                return {
                    "confidence on other sets": 100 * others,
                    "ECE on its own": 100 * ece(own.confidence, own.correct),
                }

            yield kind, figures


CASES = {"protocol": protocol, "certified": certified, "far": far, "zero-shot": zero_shot}


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--case", choices=CASES, nargs="+", default=list(CASES))
    arguments = parser.parse_args()
    backbone, sets = load_backbone(), read_sets(arguments, ("train", "test"))
    for case in arguments.case:
        runs = [
            (group, name, figures) for name in sets for group, figures in CASES[case](backbone, name, sets)
        ]
        for title in ["whole"] if case == "certified" else arguments.part:
            results = defaultdict(list)
            for group, name, figures in runs:
                results[group, name].append(figures(PARTS[title]))
            print_table(f"{case}, {title}", results)


if __name__ == "__main__":
    main()
