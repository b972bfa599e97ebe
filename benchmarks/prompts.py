"""The text side at 100 classes and 4 context tokens, against stock open_clip on 77-token prompts.

    python benchmarks/prompts.py [--rounds N]

Both sides have frozen weights, start from image embeddings and take turns in one process. The classes are
ImageNet's, whose names are of ordinary length. It stops if the two sides' results differ.
"""

import argparse
import itertools
import random
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import numpy as np
import open_clip
import torch
import torch.nn.functional as F
from rich import print
from rich.table import Table
from torch import Tensor

from calclip.backbone.backbone import load_backbone
from calclip.backbone.checkpoints import open_checkpoint
from calclip.choices import DEFAULT_BACKBONE
from calclip.methods.registry import METHODS
from calclip.names import DEFAULT_TEMPLATES, prompt
from calclip.support.embedded import Embedded, unit
from calclip.support.task import Task

CLASSES, BATCH = 100, 32


def stock_text(model: Any, ids: Tensor, context: Tensor) -> Tensor:
    """`encode_text` with `context` [M, W] in place of words 1 to M."""

    def replace(_module: Any, _inputs: Any, words: Tensor) -> Tensor:
        return torch.cat([words[:, :1], context.expand(len(words), -1, -1), words[:, 1 + len(context) :]], 1)

    with model.token_embedding.register_forward_hook(replace):
        texts: Tensor = model.encode_text(ids)
    return texts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3, choices=range(1, 8))
    parser.add_argument("--backbone", default=DEFAULT_BACKBONE)
    args = parser.parse_args()
    backbone, checkpoint = load_backbone(args.backbone, "cpu"), open_checkpoint(args.backbone)
    model = checkpoint.model.eval().requires_grad_(False)

    def tokenised(classes: list[str]) -> Tensor:
        ids: Tensor = checkpoint.tokenizer([prompt(DEFAULT_TEMPLATES[0], name) for name in classes])
        return ids

    pool = random.Random(0).sample(sorted(set(open_clip.IMAGENET_CLASSNAMES)), 9 * CLASSES)
    classes, *unseen = (pool[start : start + CLASSES] for start in range(0, len(pool), CLASSES))
    task, ids = Task.of(backbone, classes, DEFAULT_TEMPLATES), tokenised(classes)
    torch.manual_seed(0)
    size, (tokens, width) = task.prototypes.shape[1], task.prompts.lead.shape
    features, labels = torch.randn(BATCH, size), torch.randint(CLASSES, [BATCH])
    shapes = {"down": (32, size), "down_bias": (32,), "up": (width, 32), "up_bias": (width,)}
    weights = {name: 0.02 * torch.randn(shape) for name, shape in shapes.items()}
    weights["context"] = task.prompts.lead
    cocoop = METHODS["cocoop"].scorer(weights, task)

    def embedded(rows: Tensor) -> Embedded:
        return Embedded(rows, lambda: np.empty(0, np.uint8))

    def stock_logits(context: Tensor, rows: Tensor) -> Tensor:
        return backbone.scale * unit(rows) @ unit(stock_text(model, ids, context)).T

    def step(logits: Callable[[Tensor], Tensor]) -> Tensor:
        context = task.prompts.lead.clone().requires_grad_()
        optimiser = torch.optim.SGD([context], lr=0.002, momentum=0.9)
        F.cross_entropy(logits(context), labels).backward()
        optimiser.step()
        return context.detach() - task.prompts.lead

    def stock_cocoop() -> Tensor:
        hidden = F.linear(unit(features[:1]), weights["down"], weights["down_bias"]).relu()
        shift = F.linear(hidden, weights["up"], weights["up_bias"])
        return stock_logits(weights["context"] + shift, features[:1])

    their_names, our_names = itertools.tee(unseen)
    cases: dict[str, tuple[Callable[[], Tensor], Callable[[], Tensor]]] = {
        f"CoOp step, batch {BATCH}": (
            lambda: step(lambda context: stock_logits(context, features)),
            lambda: step(lambda c: METHODS["coop"].scorer({"context": c}, task)(embedded(features))),
        ),
        "CoCoOp prediction": (stock_cocoop, lambda: cocoop(embedded(features[:1]))),
        "never-seen names": (
            lambda: model.encode_text(tokenised(next(their_names))),
            lambda: backbone.prototypes(next(our_names)),
        ),
    }
    table = Table("", "77 tokens, ms", "calclip, ms", "speed-up", "relative difference")
    for name, sides in cases.items():
        times: tuple[list[float], ...] = ([], [])
        for _ in range(1 + args.rounds):
            results = []
            for side, taken in zip(sides, times, strict=True):
                start = time.perf_counter()
                results.append(side())
                taken.append(1000 * (time.perf_counter() - start))
        difference = float((results[0] - results[1]).norm() / results[0].norm())
        if not difference < 1e-3:
            raise SystemExit(f"{name}: the results differ by {difference:.1e}.")
        stock, ours = (median(taken[1:]) for taken in times)  # the first round warms up
        table.add_row(name, f"{stock:,.0f}", f"{ours:,.0f}", f"{stock / ours:.1f}x", f"{difference:.0e}")
    print(
        f"{CLASSES} classes, {tokens} context tokens, {torch.get_num_threads()} threads, median of {args.rounds}"
    )
    print(table)


if __name__ == "__main__":
    main()
