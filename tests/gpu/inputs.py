"""What the GPU check needs from a machine without a network: `python -m tests.gpu.inputs FOLDER`.

Writes FOLDER/photos and a random DINOv2-S as FOLDER/companion. Prints the name of a ViT-B/32: OpenAI's if it is
cached, or else a seeded random one.
"""

import sys
from pathlib import Path

import numpy as np
import open_clip

from calclip.backbone.checkpoints import open_checkpoint
from calclip.choices import DEFAULT_BACKBONE
from calclip.errors import BackboneError
from tests.plain_clip import photos
from tests.tiny import save_backbone, save_companion


def full_size_backbone(folder):
    try:
        return open_checkpoint(DEFAULT_BACKBONE).name
    except BackboneError:
        return save_backbone(folder, open_clip.get_model_config("ViT-B-32-quickgelu")).absolute()


def save_photos(folder, count=40):
    """JPEGs of the usual size on the web: 500 x 375, and about 100 kB."""
    folder.mkdir(parents=True, exist_ok=True)
    scenes, rng = photos(), np.random.default_rng(0)
    for index in range(count):
        scene = scenes[index % len(scenes)]
        left, top = rng.integers([scene.width - 500, scene.height - 375]).tolist()
        scene.crop((left, top, left + 500, top + 375)).save(folder / f"{index}.jpg", quality=97)


if __name__ == "__main__":
    save_photos(Path(sys.argv[1], "photos"))
    save_companion(Path(sys.argv[1], "companion"), arguments={"init_values": 0.1})
    print(full_size_backbone(Path(sys.argv[1], "ViT-B-32")))
