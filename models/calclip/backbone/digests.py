"""What identifies a model. Saved adapters hold these digests, so they must never change for the same model.

Hence no layer's name is part of them, and settings count by their values, however many modules hold each.
"""

import hashlib
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from torch import Tensor, nn

SETTINGS = (
    "num_heads",
    "eps",
    "approximate",
    "pool_type",
    "text_pool_type",
    "final_ln_after_pool",
    "global_pool",
)
ACTIVATIONS = ("GELU", "GELUTanh", "QuickGELU", "ReLU", "SiLU")
SAMPLE_TEXT = "A photo of 2 Cafés, by_name."  # shows a tokenizer's vocabulary, case and cleaning


def clip_digests(model: Any, tokenizer: Any) -> tuple[str, str]:
    """The digest, which names zero-shot's version and is all that format 1 holds, and the fingerprint.

    Only the fingerprint tells every two models apart: the digest leaves out buffers and most settings.
    """
    tensors, config = tensor_digests(model), model.visual.preprocess_cfg
    quick_gelu = any(type(module).__name__ == "QuickGELU" for module in model.modules())
    settings = [
        quick_gelu,
        *(f"{value:.4f}" for value in (*config["mean"], *config["std"])),
        config["resize_mode"],
    ]
    parameters = sorted(tensors[name] for name, _ in model.named_parameters())
    digest = hashlib.sha256(b"".join(parameters) + repr(settings).encode()).hexdigest()[:32]

    causal = getattr(getattr(model, "text", model), "attn_mask", None) is not None
    heads = [module_settings(model.visual), module_settings(model, without=model.visual)]
    resizing = config["interpolation"], config["fill_color"]
    return digest, fingerprint(tensors, settings, heads, causal, resizing, tokenizer([SAMPLE_TEXT]).tolist())


def tensor_digests(model: nn.Module) -> dict[str, bytes]:
    """Of what a checkpoint stores: parameters, and buffers such as batch-norm statistics."""

    def digest(tensor: Tensor) -> bytes:
        return hashlib.sha256(tensor.detach().float().contiguous().reshape(-1).numpy().data).digest()

    stored = {name: tensor for name, tensor in model.state_dict().items() if tensor.is_floating_point()}
    with ThreadPoolExecutor(4) as pool:
        return dict(zip(stored, pool.map(digest, stored.values()), strict=True))


def module_settings(model: nn.Module, without: nn.Module | None = None) -> list[str]:
    modules = set(model.modules()) - set(without.modules() if without else ())
    values = {
        f"{name}={getattr(one, name)}"
        for one in modules
        for name in SETTINGS
        if isinstance(getattr(one, name, None), str | int | float)
    }
    return sorted(values | {type(one).__name__ for one in modules}.intersection(ACTIVATIONS))


def fingerprint(tensors: Mapping[str, bytes], *settings: object) -> str:
    """The numbers in a tensor's name tie it to its block."""
    placed = sorted((re.findall(r"\d+", name), digest.hex()) for name, digest in tensors.items())
    return hashlib.sha256(ascii((placed, settings)).encode()).hexdigest()[:32]
