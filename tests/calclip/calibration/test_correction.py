import pytest
import torch

from calclip.calibration.correction import PRIOR, Correction, skill
from calclip.calibration.sals import sals


def test_the_neutral_correction_is_the_papers_sals():
    adapted, zero_shot = 5 * torch.randn(2, 50, 7, generator=torch.Generator().manual_seed(0))
    served = Correction().apply(adapted, zero_shot, torch.linspace(0, 1, 50))
    torch.testing.assert_close(served, sals(adapted, zero_shot))


def test_the_prior_does_not_lend_zero_shots_confidence_to_a_coin_toss():
    adapted, zero_shot = torch.tensor([[20.0, 20.01]]), torch.tensor([[25.0, 20.0]])
    assert sals(adapted, zero_shot).softmax(dim=1)[0, 1] > 0.99
    assert 0.5 < PRIOR.apply(adapted, zero_shot, None).softmax(dim=1)[0, 1] < 0.6


def test_the_prior_leaves_zero_shot_alone():
    logits = torch.tensor([[20.0, 21.0, 23.0]])
    torch.testing.assert_close(PRIOR.apply(logits, logits, None).softmax(dim=1), logits.softmax(dim=1))


@pytest.mark.parametrize("correction", [Correction(), PRIOR, Correction(zero_shot_power=0, adapted_power=0)])
def test_constant_logits_give_the_uniform_distribution(correction):
    flat = torch.full([1, 4], 20.0)
    assert correction.apply(flat, flat, torch.ones(1)).softmax(dim=1).tolist() == [[0.25] * 4]


def test_confidence_falls_with_familiarity_as_far_as_a_limit():
    correction = Correction(slope=0.1, familiarity_mean=0.9, familiarity_deviation=0.02)
    logits = torch.tensor([0.0, 3.0]).expand(4, 2)
    usual, odd, far, farther = correction.apply(logits, logits, torch.tensor([0.9, 0.85, 0.5, 0.1]))[:, 0]
    assert usual < odd < far == farther < 0


def test_skill_runs_from_chance_to_certainty():
    labels, weights = torch.arange(3), torch.ones(3)
    assert skill(torch.zeros(3, 3), labels, weights) == pytest.approx(0, abs=1e-6)
    assert skill(-50 * torch.eye(3), labels, weights) == 0
    assert skill(50 * torch.eye(3), labels, weights) == pytest.approx(1)
