"""Learned prompts by hooks on open_clip's own modules, at full length: what the fast towers are held to."""

from contextlib import ExitStack

import torch
import torch.nn.functional as F


def put(x, tokens, start):
    x = x.clone()
    x[:, start : start + len(tokens)] = tokens
    return x


def deep_prompts(hooks, blocks, prompts, start):
    for block, tokens in zip(blocks[1:], prompts[1:], strict=False):

        def before(_, inputs, tokens=tokens):
            return put(inputs[0], tokens, start), *inputs[1:]

        hooks.enter_context(block.register_forward_pre_hook(before))


def text(stock, sentences, prompts):
    """`prompts[j]` takes the place of the first words before block j + 1."""
    model = stock.model
    with ExitStack() as hooks:
        hooks.enter_context(
            model.token_embedding.register_forward_hook(lambda _, __, x: put(x, prompts[0], 1))
        )
        deep_prompts(hooks, model.transformer.resblocks, prompts, 1)
        return model.encode_text(stock.tokenizer(sentences))


def image(stock, pixels, prompts):
    """`prompts[j]` follows the last patch in block j + 1."""
    visual = stock.model.visual
    mean, std = (torch.tensor(visual.preprocess_cfg[key]) for key in ("mean", "std"))

    def append(_, inputs):
        return torch.cat([inputs[0], prompts[0].expand(len(pixels), -1, -1)], dim=1)

    with ExitStack() as hooks:
        hooks.enter_context(visual.ln_pre.register_forward_pre_hook(append))
        deep_prompts(hooks, visual.transformer.resblocks, prompts, len(visual.positional_embedding))
        return stock.model.encode_image(((torch.from_numpy(pixels) / 255 - mean) / std).permute(0, 3, 1, 2))


def logits(stock, features, texts):
    return stock.model.logit_scale.exp() * F.cosine_similarity(features[:, None], texts[None], dim=2)
