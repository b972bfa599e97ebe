"""Turn `--device` and `--precision` into what this machine can run, or refuse. Only `auto` falls back."""

import logging
import re
from functools import cache

import torch
from joblib.externals.loky import cpu_count

from calclip.choices import Precision
from calclip.errors import BackboneError

log = logging.getLogger(__name__)


def usable_cores() -> int:
    """The cores that this process may use.

    Unlike PyTorch's count, loky's heeds a container's CPU limit. Unlike joblib's, it needs no /dev/shm.
    """
    return int(cpu_count())


def has_onednn() -> bool:
    """Whether oneDNN's x86 kernels can run here."""
    return torch.backends.cpu.get_cpu_capability().startswith("AVX") and torch.backends.mkldnn.is_available()


def resolve_devices(device: str) -> list[torch.device]:
    if not re.fullmatch(r"auto|cpu|cuda(:(\d+|all))?", device):
        raise BackboneError(f"Unknown device {device!r}. Choose auto, cpu, cuda, cuda:N or cuda:all.")
    if device == "cpu":
        return [torch.device("cpu")]
    if device == "auto":
        return [_best_device()]
    count, which = torch.cuda.device_count(), device.partition(":")[2] or "0"
    indices = list(range(count)) if which == "all" else [int(which)]
    if not indices or indices[-1] >= count:
        raise BackboneError(
            f"Device {device!r} was asked for, but PyTorch sees {count} CUDA devices. "
            "Check the driver, or pass --device cpu."
        )
    for index in indices:
        if obstacle := _obstacle(index):
            raise BackboneError(f"Cannot use cuda:{index}: {obstacle} Put that right, or pass --device cpu.")
    return [torch.device("cuda", index) for index in indices]


@cache
def _best_device() -> torch.device:
    if torch.cuda.device_count():  # the driver's own count, which includes GPUs that this PyTorch cannot use
        if not (obstacle := _obstacle(0)):
            return torch.device("cuda", 0)
        log.warning("Running on the CPU, as the GPU cannot be used: %s", obstacle)
    return torch.device("cpu")


def _obstacle(index: int) -> str | None:
    """Why no kernel runs on a GPU: the driver is too old, say, or PyTorch has no code for that model."""
    try:
        torch.ones(1, device=f"cuda:{index}").item()
    except RuntimeError as error:
        return str(error).splitlines()[0].rstrip(".") + "."
    return None


def resolve_precision(precision: Precision, device: torch.device) -> Precision:
    default, other = ("fp16", "fp32") if device.type == "cuda" else ("fp32", "int8")
    if precision not in ("auto", default, other):
        raise BackboneError(
            f"Precision {precision} does not run on {device.type}. Choose {default} or {other}."
        )
    if precision == "int8" and not has_onednn():
        raise BackboneError("Precision int8 needs an x86 processor with AVX2. Choose fp32.")
    if precision == "auto":
        return "fp16" if device.type == "cuda" else "fp32"
    return precision
