"""A tiny random backbone and generated pictures, which keep most tests quick."""

import io
import json

import numpy as np
import open_clip
import safetensors.torch
import timm
import torch
from PIL import Image
from timm.models._hub import save_for_hf

COLOURS = {"red": (220, 30, 30), "green": (30, 200, 30), "deep_blue": (30, 30, 220)}
STRANGE = {"yellow": (240, 240, 20)}  # of no class

TINY = {
    "embed_dim": 32,
    "quick_gelu": True,
    "vision_cfg": {"image_size": 32, "patch_size": 8, "width": 64, "head_width": 32, "layers": 3},
    "text_cfg": {"context_length": 32, "width": 32, "heads": 2, "layers": 3},
}
TINY_COMPANION = {
    "img_size": 48,
    "patch_size": 8,
    "embed_dim": 32,
    "depth": 2,
    "num_heads": 2,
    "init_values": 0.5,
}
SIGLIP = {
    "embed_dim": 64,
    "init_logit_bias": -10,
    "init_logit_scale": 2.3,
    "custom_text": True,
    "vision_cfg": {
        "image_size": 160,
        "timm_model_name": "test_vit",
        "timm_model_pretrained": False,
        "timm_pool": "map",
        "timm_proj": "none",
    },
    "text_cfg": TINY["text_cfg"] | {"no_causal_mask": True, "proj_bias": True, "pool_type": "last"},
}
RESNET = TINY | {"vision_cfg": {"image_size": 64, "layers": [1, 1, 1, 1], "width": 16, "patch_size": None}}
OTHERS = {
    "gelu": (TINY | {"quick_gelu": False}, {"resize_mode": "longest", "interpolation": "bilinear"}),
    "resnet": (RESNET, {}),
    "siglip": (SIGLIP, {"mean": [0.5] * 3, "std": [0.5] * 3, "resize_mode": "squash"}),
}


def save_backbone(folder, config=TINY, seed=0, preprocess=None):
    """Write a random model as a local open_clip folder, and return the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    document = {"model_cfg": config, "preprocess_cfg": preprocess or {}}
    (folder / "open_clip_config.json").write_text(json.dumps(document))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = open_clip.create_model(f"local-dir:{folder}")
    safetensors.torch.save_file(model.state_dict(), folder / "open_clip_model.safetensors")
    return folder


def save_companion(folder, seed=0, architecture="vit_small_patch14_dinov2", arguments=TINY_COMPANION):
    """Write a random model as a local timm folder, and return the folder."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = timm.create_model(architecture, **arguments)
    folder.mkdir(parents=True, exist_ok=True)
    save_for_hf(model, folder, model_args=arguments, safe_serialization=True)
    return folder


def picture(colour="red", seed=0, size=(48, 40)):
    """A noisy patch of one of COLOURS or STRANGE."""
    noise = np.random.default_rng(seed).normal(0, 40, (size[1], size[0], 3))
    return Image.fromarray((noise + (COLOURS | STRANGE)[colour]).clip(0, 255).astype(np.uint8))


def png(colour="red", seed=0, size=(48, 40)):
    buffer = io.BytesIO()
    picture(colour, seed, size).save(buffer, "PNG")
    return buffer.getvalue()


def save_colours(folder, count=8, first_seed=0, colours=tuple(COLOURS)):
    """Write a folder of class folders, and return it."""
    for colour in colours:
        (folder / colour).mkdir(parents=True)
        for seed in range(first_seed, first_seed + count):
            (folder / colour / f"{seed}.png").write_bytes(png(colour, seed))
    return folder
