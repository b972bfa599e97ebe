"""A transformer block's weights, read from open_clip's modules or from timm's."""

from dataclasses import dataclass
from typing import Any

from open_clip.transformer import QuickGELU, ResidualAttentionBlock
from timm.layers import Attention, LayerScale, Mlp
from timm.models.vision_transformer import Block as TimmBlock
from torch import Tensor, nn

Linear = tuple[Tensor, Tensor]  # weight, bias


@dataclass(frozen=True, eq=False)
class Parts:
    heads: int
    norm_1: nn.LayerNorm
    qkv: Linear
    out: Linear
    norm_2: nn.LayerNorm
    up: Linear
    down: Linear
    quick_gelu: bool = False


def open_clip_parts(transformer: Any) -> list[Parts] | None:
    """None where the blocks hold anything that `Parts` does not."""
    blocks: Any = getattr(transformer, "resblocks", ())
    plain = all(
        type(block) is ResidualAttentionBlock
        and isinstance(block.ls_1, nn.Identity)
        and isinstance(block.ln_1, nn.LayerNorm)
        and (isinstance(block.mlp.gelu, QuickGELU) or _exact_gelu(block.mlp.gelu))
        for block in blocks
    )
    if not blocks or not plain:
        return None
    return [
        Parts(
            heads=block.attn.num_heads,
            norm_1=block.ln_1,
            qkv=(block.attn.in_proj_weight, block.attn.in_proj_bias),
            out=_linear(block.attn.out_proj),
            norm_2=block.ln_2,
            up=_linear(block.mlp.c_fc),
            down=_linear(block.mlp.c_proj),
            quick_gelu=isinstance(block.mlp.gelu, QuickGELU),
        )
        for block in blocks
    ]


def timm_parts(blocks: Any) -> list[Parts] | None:
    """None where the blocks hold anything that `Parts` does not. A layer scale goes into the weights."""
    if not all(map(_plain_timm_block, blocks)):
        return None
    return [
        Parts(
            heads=block.attn.num_heads,
            norm_1=block.norm1,
            qkv=_linear(block.attn.qkv),
            out=_linear(block.attn.proj, block.ls1),
            norm_2=block.norm2,
            up=_linear(block.mlp.fc1),
            down=_linear(block.mlp.fc2, block.ls2),
        )
        for block in blocks
    ]


def _plain_timm_block(block: Any) -> bool:
    if (type(block), type(getattr(block, "attn", None))) != (TimmBlock, Attention) or type(
        block.mlp
    ) is not Mlp:
        return False
    attention: Any = block.attn
    return (
        all(isinstance(one, nn.Identity) for one in (attention.q_norm, attention.norm, block.mlp.norm))
        and getattr(attention, "gate", None) is None
        and isinstance(block.norm1, nn.LayerNorm)
        and _exact_gelu(block.mlp.act)
        and all(one.bias is not None for one in (attention.qkv, attention.proj, block.mlp.fc1, block.norm1))
    )


def _exact_gelu(activation: nn.Module) -> bool:
    return getattr(activation, "approximate", "") == "none"


def _linear(layer: Any, scale: nn.Module | None = None) -> Linear:
    if isinstance(scale, LayerScale):
        return scale.gamma[:, None] * layer.weight, scale.gamma * layer.bias
    return layer.weight, layer.bias
