"""uint8 pixels [B, H, W, 3] to raw float32 embeddings [B, D]. Pixels are normalised on the device."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from open_clip.transformer import VisionTransformer
from torch import Tensor, nn

from calclip.backbone.towers import threads
from calclip.backbone.towers.blocks import Norm, Transformer, is_plain
from calclip.backbone.towers.placement import Placement
from calclip.errors import Unsupported


class ImageTower:
    def __init__(self, visual: Any, placement: Placement) -> None:
        mean, std = (
            torch.tensor(visual.preprocess_cfg[key], device=placement.device) for key in ("mean", "std")
        )
        self.placement, self._gain, self._shift = placement, 1 / (255 * std), -mean / std

    def normalised(self, pixels: Tensor) -> Tensor:
        x = torch.addcmul(self._shift, pixels.to(self.placement.device).float(), self._gain)
        return x.to(self.placement.dtype)

    def __call__(self, pixels: Tensor) -> Tensor:
        raise NotImplementedError


class StockImageTower(ImageTower):
    """Any open_clip image tower as it comes: ResNets, timm models, attention pooling."""

    def __init__(self, visual: Any, placement: Placement) -> None:
        super().__init__(visual, placement)
        if placement.int8:
            raise Unsupported("Precision int8 needs one of open_clip's plain ViT backbones. Choose fp32.")
        self._visual = copy.deepcopy(visual).to(placement.device, placement.dtype)

    @threads.counted()
    def __call__(self, pixels: Tensor) -> Tensor:
        output = self._visual(self.normalised(pixels).permute(0, 3, 1, 2))
        embeddings: Tensor = output[0] if isinstance(output, tuple) else output
        return embeddings.float()


class VitTower(ImageTower):
    """CLIP's own vision transformer, pooled at the class token."""

    def __init__(self, visual: Any, placement: Placement) -> None:
        super().__init__(visual, placement)
        self.width: int = visual.conv1.out_channels
        self._patch: tuple[int, int] = visual.conv1.kernel_size
        self._patches = placement.dense(visual.conv1.weight.permute(0, 2, 3, 1).flatten(1), None)
        self._first = placement.put(visual.class_embedding + visual.positional_embedding[0])
        self._positions = placement.put(visual.positional_embedding[1:])
        self._before = Norm(visual.ln_pre, placement) if isinstance(visual.ln_pre, nn.LayerNorm) else None
        self.transformer = Transformer(visual.transformer, placement)
        self._after = Norm(visual.ln_post, placement)
        self._projection = placement.dense(visual.proj.T, None)

    @threads.counted()
    def __call__(self, pixels: Tensor, prompts: Sequence[Tensor] = ()) -> Tensor:
        """`prompts[j]` [M, W] are MaPLe's tokens for block j + 1; they follow the last patch."""
        height, width = self._patch
        x = self.normalised(pixels).unfold(1, height, height).unfold(2, width, width)
        x = self._patches(x.permute(0, 1, 2, 4, 5, 3).flatten(3).flatten(1, 2)) + self._positions
        extra = [tokens.to(x).expand(len(x), -1, -1) for tokens in prompts[:1]]
        x = torch.cat([self._first.expand(len(x), 1, -1), x, *extra], dim=1)
        x = self._before(x) if self._before else x
        x = self.transformer(x, slice(1), deep=prompts[1:], deep_at=1 + len(self._positions))
        return self._projection(self._after(x[:, 0])).float()


def image_tower(visual: Any, placement: Placement) -> ImageTower:
    plain = (
        type(visual) is VisionTransformer
        and visual.attn_pool is None
        and visual.pool_type == "tok"
        and is_plain(visual.transformer)
    )
    return (VitTower if plain else StockImageTower)(visual, placement)
