"""Rules from simulated traffic, whose true error is known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from calclip.calibration.certificate import RISK, Curve, labels_needed
from calclip.calibration.decision import STRANGER, Outlook, Precedents
from calclip.calibration.strangers import none_of_these

SHARE = 0.15


def traffic(count, seed, boast=1.0, untouched=0.0):
    """Two classes and strangers. The stated probabilities are true, unless the model's logits are `boast` times."""
    rng = np.random.default_rng(seed)
    stranger, odds = rng.random(count) < SHARE, rng.normal(0, 5, count)
    evidence = rng.normal(np.where(stranger, 4.5, -4.5), 3)
    labels = np.where(stranger, STRANGER, rng.random(count) < expit(odds))
    second = expit(boast * odds)
    columns = np.maximum(second, 1 - second), (odds > 0).astype(int), second[:, None], boast * evidence
    return Precedents(*columns, labels, np.ones(count), np.arange(count) < untouched * count)


def unguarded(past):
    return replace(past, guarded=past.guarded[:, :0])


def applied(rule, future):
    """The error among decided images, their share, and the second class's recall."""
    accepted, rejected = rule.decide(
        np.hstack([1 - future.guarded, future.guarded]), none_of_these(future.evidence, SHARE)
    )
    wrong = accepted & (future.predicted != future.labels) | rejected & (future.labels != STRANGER)
    decided = accepted | rejected
    return wrong.sum() / max(1, decided.sum()), decided.mean(), 1 - wrong[future.labels == 1].mean()


@pytest.mark.parametrize("max_error", [0.02, 0.05])
def test_the_estimate_uses_up_the_error_rate(max_error):
    rule = Outlook(unguarded(traffic(5000, 0)), SHARE, {}).rule(max_error)
    assert not rule.certified
    assert applied(rule, traffic(50_000, 1))[0] == pytest.approx(max_error, rel=0.2)


@pytest.mark.parametrize("boast", [1, 3])
@pytest.mark.parametrize("count", [300, 1500])
def test_a_certificate_is_wrong_at_most_a_tenth_of_the_time_however_the_model_boasts(boast, count):
    future = traffic(50_000, 0, boast)
    rules = [Outlook(unguarded(traffic(count, n, boast, 2 / 3)), SHARE, {}).rule(0.05) for n in range(1, 301)]
    results = np.array([applied(rule, future) for rule in rules if rule.certified])
    assert len(results) > 90
    assert (results[:, 0] > 0.05).sum() <= RISK * len(rules)
    assert results[:, 1].mean() > 0.5


def test_images_that_a_fit_has_seen_certify_nothing():
    assert not Outlook(unguarded(traffic(5000, 0)), SHARE, {}).rule(0.2).certified


def test_an_error_rate_that_cannot_be_met_sends_everything_to_review():
    past = unguarded(traffic(2000, 0))
    outlook = Outlook(replace(past, labels=np.random.default_rng(0).permutation(past.labels)), SHARE, {})
    assert applied(outlook.rule(0.05), traffic(1000, 1))[1] == outlook.decided(outlook.rule(0.05)) == 0
    assert outlook.labels_needed(0.05) is None


def test_faultless_images_certify_from_45_on():
    """0.95 ** 45 is the first power under 0.1."""
    assert labels_needed(Curve(np.ones(1), np.zeros(1)), 0.05) == pytest.approx(46, abs=2)


@pytest.mark.parametrize("count", [60, 3000])
def test_a_least_recall_keeps_a_class_from_being_decided_away(count):
    future, pasts = traffic(50_000, 0), [traffic(count, seed) for seed in range(1, 21)]
    free = np.mean([applied(Outlook(unguarded(past), SHARE, {}).rule(0.1), future) for past in pasts], axis=0)
    kept = np.mean([applied(Outlook(past, SHARE, {1: 0.99}).rule(0.1), future) for past in pasts], axis=0)
    assert free[2] < 0.95 < 0.99 <= kept[2]
    assert kept[1] > 0.5
