"""A timm model as an image tower. A plain vision transformer runs on our own blocks."""

from collections.abc import Sequence
from typing import Any

import torch
from timm.layers import PatchEmbed
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

from calclip.backbone.towers import threads
from calclip.backbone.towers.blocks import Norm, Transformer
from calclip.backbone.towers.image import ImageTower, Patches, StockImageTower
from calclip.backbone.towers.parts import Parts, timm_parts
from calclip.backbone.towers.placement import Placement


class TimmVitTower(ImageTower):
    """The class token, joined with the mean of the patches."""

    def __init__(self, model: Any, blocks: Sequence[Parts], placement: Placement, side: int) -> None:
        super().__init__(model.pretrained_cfg, placement, side)
        self._patches = Patches(model.patch_embed.proj, model.cls_token[0, 0], model.pos_embed[0], placement)
        self._transformer, self._after = Transformer(blocks, placement), Norm(model.norm, placement)

    @threads.counted()
    def __call__(self, pixels: Tensor) -> Tensor:
        x = self._after(self._transformer(self._patches(self.normalised(pixels)), slice(None))).float()
        return torch.cat([x[:, 0], x[:, 1:].mean(dim=1)], dim=1)


def timm_tower(model: Any, side: int, placement: Placement) -> ImageTower:
    plain = (
        type(model) is VisionTransformer
        and type(model.patch_embed) is PatchEmbed
        and (model.global_pool, model.num_prefix_tokens, model.no_embed_class) == ("token", 1, False)
        and model.pos_embed is not None
        and isinstance(model.norm, nn.LayerNorm)
        and all(
            isinstance(one, nn.Identity) for one in (model.norm_pre, model.patch_embed.norm, model.fc_norm)
        )
    )
    if plain and (blocks := timm_parts(model.blocks)):
        return TimmVitTower(model, blocks, placement, side)
    return StockImageTower(model, model.pretrained_cfg, placement, side)
