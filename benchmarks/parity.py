"""What each fast path changes, against stock open_clip in float32.

Usage: python benchmarks/parity.py DATA [--device cuda]

DATA holds sets with `train` and `test` folders, and `photos`, a folder of JPEGs.
"""

import argparse
import io
from pathlib import Path

import numpy as np
import open_clip
import torch
from PIL import Image, ImageOps

from calclip.adapters.training import train_adapter
from calclip.backbone.backbone import load_backbone
from calclip.calibration.measures import ece
from calclip.data.datasets import read_dataset
from calclip.data.files import find_images
from calclip.inference.cases import classifier_for
from calclip.inference.model import Model
from calclip.inference.prediction import Query
from calclip.methods.recipe import Recipe
from calclip.support.cache import embed_views
from calclip.support.embedded import Embedded

PHONE_PHOTO = 4032, 3024


class Stock:
    def __init__(self, device):
        model, _, self.transform = open_clip.create_model_and_transforms("ViT-B-32-quickgelu", "openai")
        self.model, self.device = model.eval().to(device), device

    @torch.no_grad()
    def embed(self, files):
        """Upright, and with any colour profile ignored, as open_clip's users have it."""
        pixels = torch.stack([self.transform(ImageOps.exif_transpose(Image.open(file))) for file in files])
        return torch.cat([self.model.encode_image(part.to(self.device)).cpu() for part in pixels.split(32)])


def probabilities(model, features, classes=None):
    logits = classifier_for(model.backbone, model.adapter, Query(classes)).logits(Embedded(features, None))
    return logits.served.softmax(dim=1).numpy()


def compare(reference, path, labels=None):
    """Labels changed %, mean and largest change of an image's probabilities, then accuracy and ECE of both."""
    moved = np.abs(reference - path).max(axis=1)
    figures = [100 * (reference.argmax(1) != path.argmax(1)).mean(), moved.mean(), moved.max()]
    for rows in () if labels is None else (reference, path):
        right = rows.argmax(axis=1) == labels
        figures += [100 * right.mean(), 100 * ece(rows.max(axis=1), right)]
    return figures


def show(name, *runs):
    changed, mean, _, *scores = np.mean(runs, axis=0)
    cells = [f"{changed:.1f}", f"{mean:.5f}", f"{np.max(runs, axis=0)[2]:.5f}"]
    cells += [f"{scores[i]:.1f} / {scores[i + 1]:.1f}" for i in range(0, len(scores), 2)]
    print(f"| {name} | " + " | ".join(cells) + " |", flush=True)


def phone_photo(path):
    file = io.BytesIO()
    ImageOps.fit(Image.open(path).convert("RGB"), PHONE_PHOTO, Image.Resampling.BILINEAR).save(
        file, "JPEG", quality=90
    )
    return file.getvalue()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    arguments = parser.parse_args()
    stock = Stock(arguments.device)
    precisions = ("fp32", "int8" if arguments.device == "cpu" else "fp16")
    backbones = {name: load_backbone(device=arguments.device, precision=name) for name in precisions}
    exact = backbones["fp32"]
    print(
        "| path | labels changed % | mean change | largest | stock: accuracy / ECE | path: accuracy / ECE |"
    )

    runs = {}
    for folder in sorted(test.parent for test in arguments.data.glob("*/test")):
        test = read_dataset(folder / "test")
        adapter = train_adapter(exact, read_dataset(folder / "train"), Recipe(companion="none"))
        labels = np.array(test.labels(adapter.card.classes))
        reference = stock.embed([sample.path for sample in test.samples])
        paths = {name: embed_views(backbone, test.samples)[:, 0] for name, backbone in backbones.items()}
        for kind, model in (("zero-shot", Model(exact)), ("auto", Model(exact, adapter))):
            expected = probabilities(model, reference, adapter.card.classes)
            for name, features in paths.items():
                figures = compare(expected, probabilities(model, features, adapter.card.classes), labels)
                runs.setdefault(f"{name}, {kind}", []).append(figures)
        some = slice(None, None, 8)
        large = [phone_photo(sample.path) for sample in test.samples[some]]
        reduced = exact.embed(np.stack([exact.preprocess.read(photo) for photo in large]))
        pair = (
            probabilities(Model(exact, adapter), rows)
            for rows in (stock.embed(map(io.BytesIO, large)), reduced)
        )
        runs.setdefault("reduced decoding of 12 MP, auto", []).append(compare(*pair, labels[some]))
    for name, figures in runs.items():
        show(name, *figures)

    names = tuple(dict.fromkeys(name.lower() for name in open_clip.IMAGENET_CLASSNAMES))
    paths = [
        path
        for path in find_images([arguments.data / "photos"])
        if "icc_profile" not in Image.open(path).info
    ]
    pixels = np.stack([exact.preprocess.read(path) for path in paths])
    expected = probabilities(Model(exact), stock.embed(paths), names)
    for name, backbone in backbones.items():
        together = probabilities(Model(exact), backbone.embed(pixels), names)
        alone = probabilities(Model(exact), torch.cat([backbone.embed(one[None]) for one in pixels]), names)
        show(f"{name}, {len(paths)} photos, {len(names)} classes", compare(expected, together))
        show(f"{name}, the same alone against in a batch", compare(alone, together))


if __name__ == "__main__":
    main()
