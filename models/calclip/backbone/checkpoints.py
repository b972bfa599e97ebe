"""Find a backbone's weights by name and open them with open_clip."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import open_clip
from huggingface_hub import try_to_load_from_cache

from calclip.errors import BackboneError, suggestion


@dataclass(frozen=True)
class Checkpoint:
    name: str
    model: Any
    tokenizer: Any


def open_checkpoint(name: str) -> Checkpoint:
    """Open `architecture/tag`, `hf-hub:owner/name` or a local folder: on the CPU, frozen, in eval mode."""
    options: dict[str, Any] = {}
    if name.startswith("hf-hub:"):
        source = name
    elif Path(name).is_dir():
        name = str(Path(name).resolve())
        source = f"local-dir:{name}"
    else:
        source, options = _published(name)
    try:
        # Without require_pretrained, missing weights give a random model and a warning.
        model = open_clip.create_model(source, require_pretrained=True, **options)
        tokenizer = open_clip.get_tokenizer(source)
    except Exception as error:
        cause = " ".join(str(error).split())[:400]
        raise BackboneError(f"Cannot load backbone {name!r}: {cause}") from error
    return Checkpoint(name, model.eval().requires_grad_(False), tokenizer)


def _published(name: str) -> tuple[str, dict[str, Any]]:
    architecture, _, tag = name.rpartition("/")
    config = open_clip.get_pretrained_cfg(architecture, tag)
    if not config:
        known = ("/".join(pair) for pair in open_clip.list_pretrained())
        raise BackboneError(
            f"Backbone {name!r} is not an open_clip architecture/tag, hf-hub:owner/name or a folder. "
            + suggestion(name, known)
        )
    # Cached weights are opened by path, so that a start without a network does not wait for the hub.
    repository, _, file = config.get("hf_hub", "").rpartition("/")
    cached = repository and try_to_load_from_cache(repository, file or "open_clip_model.safetensors")
    return architecture, {
        "pretrained": cached if cached and isinstance(cached, str) else tag,
        "force_quick_gelu": config.get("quick_gelu", False),
        "force_preprocess_cfg": config,
    }
