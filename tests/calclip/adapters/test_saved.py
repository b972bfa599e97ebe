"""Adapters as earlier releases saved them. Never write these folders again: add one for each new format."""

from pathlib import Path

import pytest
from PIL import Image

from calclip.adapters.store import load_adapter
from calclip.inference.model import Model

SAVED = Path(__file__).parents[1] / "saved"


def test_format_1_opens_whole_and_gives_the_answer_that_it_gave(real):
    adapter = load_adapter(SAVED / "format-1")
    prediction = Model(real, adapter).classify(Image.linear_gradient("L"))
    assert (adapter.version, adapter.card.reference.images) == ("5610c5e1", 9)
    assert (prediction.fitted, prediction.unfamiliar) == (True, True)
    assert prediction.probabilities == pytest.approx(
        {"red": 0.4444, "green": 0.3199, "deep_blue": 0.2357}, abs=1e-3
    )
