import torch

from calclip.support.balance import class_weights, in_turns

LABELS = torch.tensor([2, 0, 0, 0, 3, 0, 2, 0, 0])


def test_every_class_weighs_the_same_in_total():
    totals = torch.zeros(4, dtype=torch.float64).index_add(0, LABELS, class_weights(LABELS))
    torch.testing.assert_close(totals, torch.tensor([3.0, 0, 3, 3]).double())


def test_classes_take_turns_until_they_run_out():
    order = in_turns(LABELS)
    assert sorted(order.tolist()) == list(range(9))
    assert LABELS[order].tolist() == [0, 2, 3, 0, 2, 0, 0, 0, 0]
