"""The transformer that the image towers, the text tower and every prompt method run."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from calclip.backbone.towers import threads
from calclip.backbone.towers.parts import Parts
from calclip.backbone.towers.placement import Placement

QUICK_GELU_SLOPE = 1.702


class Norm:
    def __init__(self, norm: nn.LayerNorm, placement: Placement) -> None:
        self._weight, self._bias, self._eps = placement.put(norm.weight), placement.put(norm.bias), norm.eps

    def __call__(self, x: Tensor) -> Tensor:
        return F.layer_norm(x, self._weight.shape, self._weight, self._bias, self._eps)


class Block:
    def __init__(self, parts: Parts, placement: Placement) -> None:
        self.heads = parts.heads
        self.norm_1, self.norm_2 = Norm(parts.norm_1, placement), Norm(parts.norm_2, placement)
        self.qkv, self.out = placement.dense(*parts.qkv), placement.dense(*parts.out)
        # QuickGELU(x) = swish(1.702 x) / 1.702. With the constant in the weights it is one kernel, not three.
        slope = QUICK_GELU_SLOPE if parts.quick_gelu else 1.0
        (up, up_bias), (down, down_bias) = parts.up, parts.down
        self.up = placement.dense(up * slope, up_bias * slope, "swish" if parts.quick_gelu else "gelu")
        self.down = placement.dense(down / slope, down_bias)

    def __call__(self, x: Tensor, mask: Tensor | None, keep: Tensor | slice = slice(None)) -> Tensor:
        """[B, T, W] -> [B, kept, W]. `mask` [T, T] is true where a token may look at another."""
        q, k, v = self.qkv(self.norm_1(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q[:, :, keep], k, v, None if mask is None else mask[keep])
        x = self.out(mixed.transpose(1, 2).flatten(2), x[:, keep].contiguous())
        return self.down(self.up(self.norm_2(x)), x)


class Transformer:
    def __init__(self, blocks: Sequence[Parts], placement: Placement) -> None:
        self.blocks = [Block(parts, placement) for parts in blocks]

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
