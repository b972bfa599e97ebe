"""A second, frozen image model, which sees what captions leave out: texture, shape, a part."""

import threading
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import timm
from huggingface_hub import try_to_load_from_cache

from calclip.backbone.backbone import Backbone
from calclip.backbone.digests import fingerprint, module_settings, tensor_digests
from calclip.backbone.encoder import Encoder
from calclip.backbone.towers.timm_image import timm_tower
from calclip.errors import BackboneError

DEFAULT_COMPANION = "dinov2-small"
ALIASES = {DEFAULT_COMPANION: "vit_small_patch14_dinov2.lvd142m"}
SIDE = 224  # at most


@dataclass(frozen=True)
class Identity:
    """What an adapter's card keeps, to find its companion again."""

    name: str
    side: int  # of the square that it sees
    fingerprint: str


class Companion(Encoder):
    """It takes the backbone's pixels, so that an image is decoded once, and shares its devices and precision."""

    def __init__(self, name: str, backbone: Backbone, side: int | None = None) -> None:
        model = _open(name)
        config, side = model.pretrained_cfg, side or _side(model, backbone)
        self.name = name
        settings = module_settings(model), [f"{value:.4f}" for value in (*config["mean"], *config["std"])]
        self.fingerprint = fingerprint(tensor_digests(model), settings, side)  # resampled weights may round
        self.identity = Identity(name, side, self.fingerprint)
        if hasattr(model, "set_input_size"):
            model.set_input_size((side, side))
        tower = partial(timm_tower, model, side)
        super().__init__(tower, backbone.preprocess, backbone.devices, backbone.precision)
        self.size = self.embed(self.blank()).shape[1]
        self.warm_up()


_resident: WeakKeyDictionary[Backbone, list[Companion]] = WeakKeyDictionary()
_loading = threading.Lock()


def companion_named(backbone: Backbone, name: str) -> Companion:
    """`dinov2-small`, a timm name or a folder. A backbone has one copy of each, for as long as it lives."""
    if name not in ALIASES and Path(name).is_dir():
        name = str(Path(name).resolve())
    with _loading:
        named = (one for one in _resident.get(backbone, ()) if one.name == name)
        return next(named, None) or _kept(backbone, Companion(name, backbone))


def companion_of(backbone: Backbone, identity: Identity) -> Companion:
    """The very model that an adapter was trained with."""
    if found := _find(backbone, identity.fingerprint):  # without waiting for another's download
        return found
    with _loading:
        found = _find(backbone, identity.fingerprint) or Companion(identity.name, backbone, identity.side)
        if found.fingerprint != identity.fingerprint:
            raise BackboneError(
                f"Companion {identity.name!r} has other weights than the adapter was trained with. "
                "Put those back, or train the adapter again."
            )
        return _kept(backbone, found)


def _find(backbone: Backbone, wanted: str) -> Companion | None:
    return next((one for one in _resident.get(backbone, ()) if one.fingerprint == wanted), None)


def _kept(backbone: Backbone, companion: Companion) -> Companion:
    if found := _find(backbone, companion.fingerprint):
        return found
    _resident.setdefault(backbone, []).append(companion)
    return companion


def _side(model: Any, backbone: Backbone) -> int:
    """No more than the backbone's pixels hold, in whole patches. A model of one size only gets that."""
    native: int = model.pretrained_cfg["input_size"][-1]
    if model.pretrained_cfg.get("fixed_input_size") and not isinstance(model, timm.models.VisionTransformer):
        return native
    patch: int = getattr(getattr(model, "patch_embed", None), "patch_size", [1])[0]
    return max(1, min(SIDE, native, *backbone.preprocess.size) // patch) * patch


def _open(name: str) -> Any:
    source = f"local-dir:{name}" if Path(name).is_absolute() else ALIASES.get(name, name)
    try:
        # Cached weights are opened by path, so that a start without a network does not wait for the hub.
        config = timm.get_pretrained_cfg(source) if ":" not in source else None
        cached = config and config.hf_hub_id and try_to_load_from_cache(config.hf_hub_id, "model.safetensors")
        overlay = {"file": cached} if cached and isinstance(cached, str) else None
        model = timm.create_model(source, pretrained=True, pretrained_cfg_overlay=overlay, num_classes=0)
    except Exception as error:
        cause = " ".join(str(error).split())[:300].rstrip(".")
        raise BackboneError(
            f"Cannot load the companion {name!r}: {cause}. Put that right, or train with --companion none."
        ) from error
    return model.eval().requires_grad_(False)
