import pytest
import torch

from calclip.familiarity import COMPARED, familiarity


def test_familiarity_is_the_mean_cosine_to_the_three_nearest():
    features = 7 * torch.tensor([[0.8, 0.6, 0, 0, 0]])
    assert familiarity(features, torch.eye(5)).item() == pytest.approx(1.4 / 3)
    assert familiarity(features, torch.eye(5)[:2]).item() == pytest.approx(0.7)


def test_only_the_first_images_of_a_large_support_set_are_compared():
    known = torch.eye(2).repeat_interleave(COMPARED, dim=0)
    assert familiarity(torch.eye(2), known).tolist() == [1, 0]
