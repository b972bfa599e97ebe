from dataclasses import replace

import pytest
import torch
from torch.nn.functional import cross_entropy, one_hot

from calclip.calibration.correction import Correction
from calclip.calibration.fitting import fit_correction, set_threshold, unfamiliar_below, with_cut_offs
from calclip.calibration.held_out import HeldOut
from calclip.calibration.measures import ece
from calclip.calibration.offsets import shown_classes, with_offsets

RAW = Correction(zero_shot_power=0, adapted_power=0)


def simulated(count, classes, distort=lambda true, familiar: true, seed=0):
    """Labels drawn from true logits, which the adapter distorts and of which zero-shot knows nothing."""
    random = torch.Generator().manual_seed(seed)
    true, zero_shot = torch.randn(2, count, 1, classes, generator=random)
    familiar = 0.9 + 0.02 * torch.randn(count, 1, generator=random)
    labels = torch.multinomial((3 * true[:, 0]).softmax(dim=1), 1, generator=random)[:, 0]
    return HeldOut(distort(3 * true, familiar[..., None]), zero_shot, familiar, labels)


def fitted(held, foreseen=True):
    return fit_correction(held, torch.ones(len(held.labels), dtype=torch.float64), foreseen=foreseen)


def offset(held, correction=RAW):
    folds = [torch.arange(len(held.labels)) % 4 == fold for fold in range(4)]
    return with_offsets(correction, held, folds, shown_classes(held.labels, held.adapted.shape[2]))


def error(correction, held):
    confidence, predicted = correction.apply(*held.clean).softmax(dim=1).max(dim=1)
    return ece(confidence.numpy(), (predicted == held.labels).numpy())


@pytest.mark.parametrize("classes", [2, 10])
@pytest.mark.parametrize("factor", [0.3, 3])
def test_the_fit_undoes_too_much_and_too_little_confidence(classes, factor):
    held, test = (simulated(n, classes, lambda true, _: factor * true, seed=n) for n in (1000, 5000))
    assert error(RAW, test) > 0.07
    assert error(fitted(held), test) < 0.03


def test_the_fit_learns_that_unfamiliar_images_deserve_less_confidence():
    held = simulated(2000, 5, lambda true, familiar: true * (15 * (0.9 - familiar)).exp())
    assert fitted(held).slope > 0.1  # the prior is 0.05


def test_a_few_right_answers_do_not_make_the_model_certain():
    labels = torch.tensor([0, 1, 0, 1])
    adapted = one_hot(labels).float()[:, None]
    held = HeldOut(adapted, torch.zeros_like(adapted), torch.full([4, 1], 0.9), labels)
    assert 0.7 < fitted(held).apply(*held.clean).softmax(dim=1).max() < 0.9


def test_failing_on_unforeseen_corruptions_leaves_clean_images_calibrated():
    clean, other = simulated(2000, 5), simulated(2000, 5, seed=1)
    noise = torch.cat([clean.adapted, other.adapted], dim=1)
    held = HeldOut(noise, clean.zero_shot.repeat(1, 2, 1), clean.familiarity.repeat(1, 2), clean.labels)
    assert error(fitted(held, foreseen=False), clean) < 0.04 < 0.2 < error(fitted(held), clean)


def test_offsets_undo_a_pull_toward_one_class():
    held = simulated(2000, 4, lambda true, _: true + torch.tensor([3.0, -1, -1, -1]))
    assert offset(held)[0].offsets == pytest.approx([-3, 1, 1, 1], abs=0.3)


def test_offsets_are_not_judged_on_the_images_they_were_fitted_on():
    held = simulated(200, 100)
    correction, served = offset(held)
    fair, flattered = (
        cross_entropy(logits, held.labels) for logits in (served, correction.apply(*held.clean))
    )
    assert flattered < cross_entropy(held.adapted[:, 0], held.labels) < fair


def test_a_class_without_images_loses_none_while_the_others_are_put_right():
    held = simulated(2000, 4, lambda true, _: true + torch.tensor([4.0, -1, 0, 0]))
    earlier = replace(RAW, offsets=(0.0, 0.5, -0.5, 0.0))
    correction, _ = offset(held.images(held.labels < 2), earlier)
    before, after = (one.apply(*held.clean).argmax(dim=1) for one in (earlier, correction))
    assert torch.equal(after[before >= 2], before[before >= 2])
    assert (after == held.labels).sum() > (before == held.labels).sum()


@pytest.mark.parametrize(("count", "rank"), [(9, 9), (19, 18), (100, 91), (8, None)])
def test_the_set_threshold_is_the_conformal_rank(count, rank):
    right = torch.linspace(1, 0.1, count, dtype=torch.float64)
    assert set_threshold(right.flip(0), torch.ones(count).double(), 0.9) == (right[rank - 1] if rank else 0)


def test_the_set_also_covers_a_rare_class_that_is_given_equal_weight():
    labels = torch.tensor([0] * 95 + [1] * 5)
    served = torch.tensor([2.0, 0.0]).expand(100, 2)
    held = HeldOut(served[:, None], served[:, None], torch.linspace(0.8, 0.9, 100)[:, None], labels)
    weights = torch.where(labels == 0, 50 / 95, 10).double()
    assert with_cut_offs(RAW, held, served, weights, 0.9).set_threshold < 0.2


@pytest.mark.parametrize("count", [4, 16, 400])
def test_few_ordinary_images_are_unfamiliar_however_few_were_held_out(count):
    draws = torch.randn(300, count + 50, generator=torch.Generator().manual_seed(0))
    alarms = [(row[count:] < unfamiliar_below(row[:count])).float().mean() for row in draws]
    assert 0.01 < torch.stack(alarms).mean() < 0.04


@pytest.mark.parametrize(
    ("counts", "whole"),
    [([40, 20, 13, 9, 6, 4, 2, 1, 1, 0], True), ([25] * 8 + [0, 0], False), ([50, 50] + [1] * 8, False)],
    ids=["a long tail", "classes left out", "a gap"],
)
def test_a_sample_speaks_for_its_rare_classes_only_if_it_tails_off(counts, whole):
    labels = torch.arange(10).repeat_interleave(torch.tensor(counts))
    assert bool(shown_classes(labels, 10).all()) == whole


def test_only_a_far_image_is_cooled():
    correction, logits = replace(RAW, cooling=1.0), torch.tensor([[0.0, -4]] * 3)
    served = correction.apply(logits, logits, torch.tensor([-3.0, -4.5, -9]))
    assert served[:, 1].tolist() == pytest.approx([-4, -4 / torch.e, -4 / torch.e], abs=1e-4)
