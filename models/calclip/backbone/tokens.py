"""Prompts to token ids, refusing what the checkpoint's tokenizer would silently cut or merge."""

import threading
from collections.abc import Sequence
from typing import Any

import open_clip
import torch
from cachetools import LRUCache
from torch import Tensor

from calclip.errors import InvalidClasses, listed
from calclip.interruption import stop_if_abandoned
from calclip.names import alike, prompt

STEP = 8  # prompts between turns of the lock; one word of 1,000 letters takes 35 ms


class Tokenizer:
    def __init__(self, tokenizer: Any) -> None:
        if isinstance(tokenizer, open_clip.SimpleTokenizer):
            # The stock cache of words has no bound. It is also all that maps "<end_of_text>" to the
            # control token, so without it a user's text stays text.
            tokenizer.cache = LRUCache(20_000)
        self._tokenizer = tokenizer
        self._lock = threading.Lock()

    def __call__(self, texts: Sequence[str], spare: int = 0) -> Tensor:
        """Ids [texts, context length + spare], padded as the checkpoint was trained."""
        with self._lock:
            ids: Tensor = self._tokenizer(list(texts), self._tokenizer.context_length + spare)
        return ids

    def prompts(self, classes: Sequence[str], template: str) -> Tensor:
        """Ids [K, context length] of one template over the classes."""
        parts = (classes[start : start + STEP] for start in range(0, len(classes), STEP))
        ids = torch.cat([self._whole(part, template) for part in parts])
        seen: dict[bytes, str] = {}
        for name, row in zip(classes, ids.numpy(), strict=True):
            if (first := seen.setdefault(row.tobytes(), name)) != name:
                raise alike(first, name)
        return ids

    def _whole(self, classes: Sequence[str], template: str) -> Tensor:
        stop_if_abandoned()
        texts = [prompt(template, name) for name in classes]
        ids = self(texts)
        # A prompt that was cut reads differently when it is given one more token of room.
        cut = (self(texts, spare=1)[:, :-1] != ids).any(dim=1).tolist()
        if any(cut):
            raise InvalidClasses(
                f"Class {listed([classes[cut.index(True)]])} in template {listed([template])} is longer than "
                f"the backbone's {ids.shape[1]} tokens. Shorten the name or the template."
            )
        return ids
