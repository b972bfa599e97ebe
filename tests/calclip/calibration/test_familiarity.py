import pytest
import torch

from calclip.calibration.familiarity import COMPARED, familiarity, known_rows


def test_familiarity_is_the_mean_cosine_to_the_three_nearest():
    features = torch.tensor([[0.8, 0.6, 0, 0, 0]])
    assert familiarity(features, torch.eye(5)).item() == pytest.approx(1.4 / 3)
    assert familiarity(features, torch.eye(5)[:2]).item() == pytest.approx(0.7)


def test_only_the_first_images_of_a_large_support_set_are_compared():
    known = torch.eye(2).repeat_interleave(COMPARED, dim=0)
    assert familiarity(torch.eye(2), known).tolist() == [1, 0]


def test_the_only_image_of_a_class_is_wholly_familiar_even_beside_a_huge_class():
    labels = torch.tensor([0, 1] + [0] * COMPARED)
    known = torch.eye(2)[labels][known_rows(labels)]
    assert familiarity(torch.eye(2), known).tolist() == [1, 1]
