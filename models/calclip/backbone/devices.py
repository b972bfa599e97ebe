"""Turn `--device` and `--precision` into what this machine can run, or refuse. Nothing falls back."""

import re

import joblib
import torch

from calclip.choices import Precision
from calclip.errors import BackboneError


def usable_cores() -> int:
    """The cores that this process may use. Unlike PyTorch's count, it heeds a container's CPU limit."""
    return int(joblib.cpu_count())


def has_onednn() -> bool:
    """Whether oneDNN's x86 kernels can run here."""
    return torch.backends.cpu.get_cpu_capability().startswith("AVX") and torch.backends.mkldnn.is_available()


def resolve_devices(device: str) -> list[torch.device]:
    if not re.fullmatch(r"auto|cpu|cuda(:(\d+|all))?", device):
        raise BackboneError(f"Unknown device {device!r}. Choose auto, cpu, cuda, cuda:N or cuda:all.")
    count = torch.cuda.device_count() if device != "cpu" and torch.cuda.is_available() else 0
    if device == "cpu" or (device == "auto" and not count):
        return [torch.device("cpu")]
    which = device.partition(":")[2] or "0"
    indices = list(range(count)) if which == "all" else [int(which)]
    if not indices or indices[-1] >= count:
        raise BackboneError(
            f"Device {device!r} was asked for, but PyTorch sees {count} CUDA devices. "
            "Check the driver, or pass --device cpu."
        )
    return [torch.device("cuda", index) for index in indices]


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
