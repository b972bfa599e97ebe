from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F

from calclip.adapters.training import train_adapter
from calclip.calibration.held_out import HeldOut
from calclip.calibration.reference import Reference
from calclip.methods.recipe import Recipe
from calclip_service.cli.summary import summarise

TRUTH = [0] * 16 + [1] * 3


@pytest.mark.parametrize(
    ("adapted", "zero_shot", "advised"),
    [
        ([1] * 4 + TRUTH[4:], [0] * 19, False),
        ([0] * 19, [1] * 4 + TRUTH[4:], True),
        (TRUTH, TRUTH, False),
    ],
    ids=["finds the rare class", "ignores the rare class", "both are perfect"],
)
def test_the_advice_to_use_zero_shot_counts_classes_equally(
    tiny, colours, capsys, adapted, zero_shot, advised
):
    adapter = train_adapter(tiny, colours, Recipe())
    served, plain = (F.one_hot(torch.tensor(labels), 2).float() for labels in (adapted, zero_shot))
    held = HeldOut(served[:, None], plain[:, None], torch.ones(19, 1), torch.tensor(TRUTH))
    reference = Reference.of(held, served, adapter.card.calibration)
    summarise(replace(adapter, card=adapter.card.model_copy(update={"reference": reference})))
    assert ("does not beat zero-shot" in capsys.readouterr().out) == advised
