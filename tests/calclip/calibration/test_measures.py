import numpy as np
import pytest
import scipy.stats
import torch
from sklearn.calibration import calibration_curve
from sklearn.metrics import brier_score_loss, log_loss

from calclip.calibration import measures
from calclip.evaluation.outcomes import Outcomes


def over_confident(count, seed=0, by=0.1):
    rng = np.random.default_rng(seed)
    confidence = rng.uniform(0.2, 1, count)
    return confidence, rng.random(count) < confidence - by


@pytest.mark.parametrize("bins", [10, 15, 20])
def test_ece_and_its_bins_are_scikit_learns(bins):
    confidence, correct = over_confident(700, by=0.02)
    accuracy, mean = calibration_curve(correct, confidence, n_bins=bins, strategy="uniform")
    sizes = np.histogram(confidence, bins, range=(0, 1))[0]
    sizes = sizes[sizes > 0]
    assert measures.ece(confidence, correct, bins) == pytest.approx(sizes @ abs(accuracy - mean) / 700)
    found = [(b.images, b.confidence, b.accuracy) for b in measures.reliability(confidence, correct, bins)]
    np.testing.assert_allclose(found, np.stack([sizes, mean, accuracy], axis=1))


def test_adaptive_ece_is_scikit_learns_over_quantiles():
    confidence, correct = over_confident(600, by=0.02)
    accuracy, mean = calibration_curve(correct, confidence, n_bins=15, strategy="quantile")
    assert measures.adaptive_ece(confidence, correct) == pytest.approx(abs(accuracy - mean).mean())


def test_a_bin_holds_its_right_edge():
    assert measures.confidence_bin([0, 0.2, 0.2001, 14 / 15, 1]).tolist() == [1, 3, 4, 14, 15]


def test_the_noise_floor_is_a_binomials_mean_gap():
    right = np.arange(101)
    expected = scipy.stats.binom.pmf(right, 100, 0.7) @ abs(right / 100 - 0.7)
    assert measures.noise_floor(np.full(100, 0.7)) == pytest.approx(expected, rel=0.06)


def test_the_interval_of_one_bin_is_the_normal_one():
    half = 1.96 * np.sqrt(0.6 * 0.4 / 1000)
    interval = measures.ece_interval(np.full(1000, 0.9), np.arange(1000) < 600)
    assert interval == pytest.approx((0.3 - half, 0.3 + half), abs=0.004)


def test_the_interval_is_seeded_and_holds_the_estimate_of_a_calibrated_model():
    for seed in range(5):
        sample = over_confident(60, seed, by=0)
        low, high = measures.ece_interval(*sample)
        assert 0 <= low < measures.ece(*sample) < high
    assert measures.ece_interval(*sample) == (low, high)


def test_log_loss_and_brier_are_scikit_learns():
    logits = 2 * torch.randn(200, 4, generator=torch.Generator().manual_seed(0))
    labels, probabilities = torch.arange(200) % 4, logits.double().softmax(dim=1).numpy()
    parts = [Outcomes.of(logits[:70], labels[:70]), Outcomes.of(logits[70:], labels[70:])]
    summary = Outcomes.joined(parts).summary
    assert summary.log_loss == pytest.approx(log_loss(labels.numpy(), probabilities))
    assert summary.brier == pytest.approx(brier_score_loss(labels.numpy(), probabilities))


def test_one_hopelessly_wrong_image_has_finite_figures():
    summary = Outcomes.of(torch.tensor([[3000.0, 4000.0]]), torch.tensor([0])).summary
    assert (summary.accuracy, summary.ece, summary.adaptive_ece, summary.ece_interval) == (0, 1, 1, (1, 1))
    assert (summary.log_loss, summary.brier) == (1000, 2)
    assert (summary.logit_range, summary.logit_norm) == (1000, 5000)
