"""The transformer that the image tower, the text tower and every prompt method run."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from open_clip.transformer import QuickGELU, ResidualAttentionBlock
from torch import Tensor, nn

from calclip.backbone.towers import threads
from calclip.backbone.towers.placement import Placement

QUICK_GELU_SLOPE = 1.702


def is_plain(transformer: Any) -> bool:
    """Whether `Transformer` can stand in for this open_clip module."""
    return hasattr(transformer, "resblocks") and all(
        type(block) is ResidualAttentionBlock
        and isinstance(block.ls_1, nn.Identity)
        and isinstance(block.ln_1, nn.LayerNorm)
        and (isinstance(block.mlp.gelu, QuickGELU) or getattr(block.mlp.gelu, "approximate", "") == "none")
        for block in transformer.resblocks
    )


class Norm:
    def __init__(self, norm: nn.LayerNorm, placement: Placement) -> None:
        self._weight, self._bias, self._eps = placement.put(norm.weight), placement.put(norm.bias), norm.eps

    def __call__(self, x: Tensor) -> Tensor:
        return F.layer_norm(x, self._weight.shape, self._weight, self._bias, self._eps)


class Block:
    def __init__(self, block: Any, placement: Placement) -> None:
        attention, up, down = block.attn, block.mlp.c_fc, block.mlp.c_proj
        self.heads: int = attention.num_heads
        self.norm_1, self.norm_2 = Norm(block.ln_1, placement), Norm(block.ln_2, placement)
        self.qkv = placement.dense(attention.in_proj_weight, attention.in_proj_bias)
        self.out = placement.dense(attention.out_proj.weight, attention.out_proj.bias)
        # QuickGELU(x) = swish(1.702 x) / 1.702. With the constant in the weights it is one kernel, not three.
        quick = isinstance(block.mlp.gelu, QuickGELU)
        slope = QUICK_GELU_SLOPE if quick else 1.0
        self.up = placement.dense(up.weight * slope, up.bias * slope, "swish" if quick else "gelu")
        self.down = placement.dense(down.weight / slope, down.bias)

    def __call__(self, x: Tensor, mask: Tensor | None, keep: Tensor | slice = slice(None)) -> Tensor:
        """[B, T, W] -> [B, kept, W]. `mask` [T, T] is true where a token may look at another."""
        q, k, v = self.qkv(self.norm_1(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q[:, :, keep], k, v, None if mask is None else mask[keep])
        x = self.out(mixed.transpose(1, 2).flatten(2), x[:, keep].contiguous())
        return self.down(self.up(self.norm_2(x)), x)


class Transformer:
    def __init__(self, transformer: Any, placement: Placement) -> None:
        self.blocks = [Block(block, placement) for block in transformer.resblocks]

    def __call__(
        self,
        x: Tensor,
        keep: Tensor | slice,
        mask: Tensor | None = None,
        deep: Sequence[Tensor] = (),
        deep_at: int = 0,
    ) -> Tensor:
        """Run [B, T, W] and return the tokens in `keep`; the last block computes no others.

        `deep[j]` [M, W] overwrites the M tokens from `deep_at` on, just before block j + 2.
        """
        for index, block in enumerate(self.blocks):
            threads.take_share()
            if 0 < index <= len(deep):
                x = overwrite(x, deep[index - 1], deep_at)
            x = block(x, mask, keep) if block is self.blocks[-1] else block(x, mask)
        return x


def overwrite(x: Tensor, tokens: Tensor, start: int) -> Tensor:
    """x [B, T, W] with `tokens` ([M, W] or [B, M, W]) in place of its own from `start` on."""
    tokens = tokens.to(x).expand(len(x), -1, -1)
    return torch.cat([x[:, :start], tokens, x[:, start + tokens.shape[1] :]], dim=1)
