"""A whole life of an adapter on scikit-learn's digits: train, serve, clean traffic, drift."""

import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

import calclip
from calclip.choices import Precision
from calclip.data.datasets import read_dataset
from calclip.errors import Unavailable
from calclip_service.traffic.client import Client
from calclip_service.traffic.replay import Replay, Reply, percent, print_figures

MODEL = "demo-digits"
NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
SHOTS = 16
LOAD_SECONDS = 120


def run(
    url: str | None,
    adapters: Path,
    images: int,
    rate: float | None,
    backbone: str,
    device: str,
    precision: Precision,
) -> None:
    """Without `url`, the demo starts a service of its own, and leaves no adapter behind."""
    with ExitStack() as stack:
        # SIGTERM unwinds this block, so that the service stops too.
        stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, lambda *_: sys.exit(143)))
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="calclip-demo-")))
        if url:
            client = stack.enter_context(Client.open(url))
            client.models()  # a wrong address or key fails before the training
        else:
            adapters = scratch / "adapters"
        save_digits(scratch, images)

        _say(f"Training {MODEL} on {SHOTS} images of each handwritten digit.")
        adapter = calclip.train(
            scratch / "train",
            adapters / MODEL,
            backbone=backbone,
            device=device,
            precision=precision,
            inherit=False,
            templates=["a photo of the handwritten digit {}."],
        ).adapter
        assert adapter
        if not url:
            _say("Starting the service.")
            options = ["--backbone", backbone, "--device", device, "--precision", precision]
            own = stack.enter_context(_serving(["--adapters", str(adapters), *options], scratch / "log"))
            client = stack.enter_context(Client.open(own))
        if not _until(lambda: client.models().get(MODEL, {}).get("version") == adapter.version, LOAD_SECONDS):
            raise Unavailable(
                f"{client.url} does not serve {adapters / MODEL}. Give its folder as --adapters."
            )

        data, replays = read_dataset(scratch / "traffic"), {}
        for name, shift in (("clean", None), ("noisy", "noise")):
            _say(f"Replaying {len(data.samples)} {name} digits, with feedback.")
            replays[name] = Replay(MODEL, shift, rate=rate).send(client, data)
    print_figures(replays)
    print(_change(*replays.values()))


def save_digits(folder: Path, images: int) -> None:
    """Class folders under train/, and `images` others under traffic/. Each is 8 x 8, enlarged."""
    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    train = np.concatenate([order[digits.target[order] == digit][:SHOTS] for digit in range(len(NAMES))])
    for part, chosen in (("train", train), ("traffic", order[~np.isin(order, train)][:images])):
        for index in chosen:
            path = folder / part / NAMES[digits.target[index]] / f"{index}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            ink = np.pad(digits.images[index], 2) / 16
            image = Image.fromarray((255 * (1 - ink)).astype(np.uint8))
            image.resize((96, 96), Image.Resampling.BICUBIC).save(path)


@contextmanager
def _serving(options: Sequence[str], log: Path) -> Iterator[str]:
    """The URL of a `calclip serve` on a free loopback port."""
    command = [sys.executable, "-m", "calclip_service", "serve", "--host", "127.0.0.1", "--port", "0"]
    with log.open("w") as file, subprocess.Popen([*command, *options], stdout=file, stderr=file) as process:

        def ready() -> re.Match[str] | None:
            return re.search(r"Ready on (\S+) ", log.read_text(errors="replace"))

        try:
            _until(lambda: ready() or process.poll() is not None, float("inf"))
            if not (found := ready()):
                last = log.read_text(errors="replace").strip().rpartition("\n")[2]
                raise Unavailable(f"The service did not start. {last}")
            yield found[1]
        finally:
            process.terminate()


def _until(condition: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.2)
    return bool(met)


def _change(clean: Sequence[Reply], drifting: Sequence[Reply]) -> str:
    def moved(field: str) -> str:
        means = (percent([getattr(reply, field) for reply in replies]) for replies in (clean, drifting))
        return " to ".join("unknown" if mean == "-" else f"{mean}%" for mean in means)

    return (
        f"Without any label, the service saw the decided share go from {moved('decided')}, and confidence from "
        f"{moved('confidence')}. Feedback shows that accuracy went from {moved('correct')}, and the error among "
        f"decided images from {moved('wrong')}. "
        "After such a change, fix the input or run `calclip calibrate` on fresh labelled images."
    )


def _say(step: str) -> None:
    print(step, flush=True)
