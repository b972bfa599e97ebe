import numpy as np
import pytest
from scipy.stats import ttest_rel

from calclip.calibration.paired import Paired, mean_difference, share_difference


def paired(rng, images, gained, lost):
    """Two models that are both right on 70% of the images, and differ on the given shares."""
    kind = rng.choice(4, images, p=[0.7, gained, lost, 0.3 - gained - lost])
    right = np.isin(kind, [0, 2]), np.isin(kind, [0, 1])
    return Paired(
        images, share_difference(*right), mean_difference(*(np.where(one, 0.1, 2.0) for one in right))
    )


@pytest.mark.parametrize(("images", "gained", "lost"), [(20, 0.05, 0.1), (100, 0.01, 0), (500, 0.1, 0.05)])
def test_the_interval_of_a_change_in_accuracy_holds_the_truth(images, gained, lost):
    rng = np.random.default_rng(0)
    intervals = [paired(rng, images, gained, lost).accuracy.interval for _ in range(1000)]
    assert np.mean([low <= gained - lost <= high for low, high in intervals]) > 0.93


def test_the_interval_of_a_change_in_log_loss_is_the_paired_t_tests():
    first, second = np.random.default_rng(0).exponential(size=(2, 40))
    assert mean_difference(first, second).interval == pytest.approx(
        ttest_rel(second, first).confidence_interval()
    )


@pytest.mark.parametrize(
    ("lost", "least", "most"), [(0.05, 0, 0.025), (0.25, 0.95, 1)], ids=["equal", "worse"]
)
def test_an_equal_model_is_seldom_held_back_and_a_much_worse_one_nearly_always(lost, least, most):
    rng = np.random.default_rng(0)
    assert least <= np.mean([paired(rng, 200, 0.05, lost).clearly_worse for _ in range(1000)]) <= most


@pytest.mark.parametrize(("images", "verdict"), [(50, "too few images to tell"), (1000, "alike")])
def test_the_same_answers_show_two_models_alike_only_on_many_images(images, verdict):
    assert paired(np.random.default_rng(0), images, 0, 0).verdict == verdict
