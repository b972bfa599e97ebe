import math

import pytest
import torch
from torch import tensor

from calclip.calibration.sals import logit_range, sals
from calclip.methods.losses import default_penalty_weight, training_loss

Z = tensor([[20.0, 21.0, 23.0]])


def test_sals_maps_the_logits_onto_zero_shots_interval():
    served = sals(tensor([[2.0, 8.0, 4.0]]), Z)
    assert (served + 23).tolist() == [[20, 23, 21]]
    assert served.softmax(dim=1)[0].tolist() == pytest.approx([0.0420, 0.8438, 0.1142], abs=1e-4)


def test_sals_keeps_each_images_order_and_takes_its_own_range():
    adapted, zero_shot = torch.randn(2, 50, 7, generator=torch.Generator().manual_seed(0))
    served = sals(30 * adapted, zero_shot)
    assert torch.equal(served.argsort(), adapted.argsort())
    torch.testing.assert_close(logit_range(served), logit_range(zero_shot))


def test_sals_of_constant_logits_is_uniform_and_has_a_finite_gradient():
    flat = torch.full((1, 3), 5.0, requires_grad=True)
    loss = training_loss("zs-norm", flat, Z, tensor([0]), 0)
    loss.backward()
    assert loss.item() == pytest.approx(math.log(3))
    assert flat.grad.isfinite().all()


def test_sals_keeps_the_label_when_zero_shot_is_constant():
    assert sals(tensor([[2.0, 8.0, 4.0]]), torch.full((1, 3), 20.0)).argmax() == 1


def test_zs_norm_has_the_value_and_gradient_of_the_papers_formula():
    adapted = tensor([[2.0, 8.0, 4.0]], requires_grad=True)
    loss = training_loss("zs-norm", adapted, Z, tensor([2]), 0)
    loss.backward()
    total = 1 + math.e**3 + math.e
    assert loss.item() == pytest.approx(math.log(total) - 1)
    # Only S_2 = 20 + 3 (l_2 - l_0) / (l_1 - l_0) is free; the extremes reach the loss through it.
    slope = math.e / total - 1
    assert adapted.grad[0].tolist() == pytest.approx([-slope / 3, -slope / 6, slope / 2], abs=1e-6)


def test_penalty_adds_the_mean_distance_outside_zero_shots_interval():
    adapted, zero_shot, labels = tensor([[19.0, 26, 22], [20, 21, 23]]), Z.expand(2, 3), tensor([1, 2])
    plain = (math.log(math.e**-7 + 1 + math.e**-4) + math.log(math.e**-3 + math.e**-2 + 1)) / 2
    assert training_loss("ce", adapted, zero_shot, labels, 10).item() == pytest.approx(plain)
    assert training_loss("penalty", adapted, zero_shot, labels, 10).item() == pytest.approx(plain + 40 / 6)


def test_the_default_penalty_is_the_authors_at_1000_classes_and_charges_a_logit_alike_at_10():
    assert default_penalty_weight(1000) == 10
    assert default_penalty_weight(10) / 10 == pytest.approx(10 / 1000)
