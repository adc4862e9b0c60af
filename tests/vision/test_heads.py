"""Heads, on simulated embeddings whose true probabilities are known."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

from idtrail.ingest.vision.discriminant import SHRINKAGES, fit_discriminants
from idtrail.ingest.vision.heads import UNVERIFIED, Heads, Records, judge, train_heads

FOLDS = 5


def simulate(count, shares, *, width=12, gap=1.5, most_photos=1, seed=0):
    """Records, their features, and each state's true probability. A record's photos are independent."""
    random = np.random.default_rng(seed)
    states = random.choice(len(shares), count, p=shares)
    means = gap * np.eye(len(shares), width)
    photos = random.integers(1, most_photos + 1, count)
    features = means[states] + random.normal(size=(count, width)) / np.sqrt(photos)[:, None]
    truth = softmax(photos[:, None] * (features @ means.T) + np.log(shares), axis=1)
    return Records(states, states, np.arange(count), random.integers(FOLDS, size=count), photos), features, truth


def scores(records, features, states):
    heads = train_heads(records, features.__getitem__, states, FOLDS)
    return Heads.from_bytes(heads.to_bytes()).predict(features, records.folds, records.photo_counts)


@pytest.mark.parametrize("width", [6, 60])
def test_the_slopes_are_those_of_a_direct_solution(width):
    records, features, _ = simulate(30, [0.5, 0.5], width=width)
    means = np.array([features[records.states == state].mean(axis=0) for state in (0, 1)])
    covariance = np.cov((features - means[records.states]).T, ddof=2)
    slopes = fit_discriminants(features, records.states, np.ones(30)).slopes
    for shrinkage, slope in zip(SHRINKAGES, slopes, strict=True):
        shrunken = covariance + shrinkage * np.trace(covariance) / width * np.eye(width)
        assert slope[1] - slope[0] == pytest.approx(np.linalg.solve(shrunken, means[1] - means[0]))


def test_scores_approach_the_true_probabilities_and_several_photos_count_for_more():
    records, features, truth = simulate(4000, [0.6, 0.3, 0.1], most_photos=3)
    error = np.abs(scores(records, features, 3) - truth).mean()
    as_one_photo = replace(records, photo_counts=np.ones(4000, int))
    assert error < 0.015
    assert np.abs(scores(as_one_photo, features, 3) - truth).mean() > 1.5 * error


@settings(max_examples=4)
@given(st.integers(0, 1000), st.integers(0, FOLDS - 1), st.sampled_from([8, 100]))
def test_nothing_in_a_fold_changes_its_own_head(seed, fold, width):
    records, features, _ = simulate(120, [0.5, 0.3, 0.2], width=width, gap=3, most_photos=2, seed=seed)
    random, inside = np.random.default_rng(seed), records.folds == fold
    changed = replace(
        records,
        states=np.where(inside, random.integers(UNVERIFIED, 3, 120), records.states),
        reports=np.where(inside, random.integers(3, size=120), records.reports),
        observers=np.where(inside, 500, records.observers),
        photo_counts=np.where(inside, 3, records.photo_counts),
    )
    before = train_heads(records, features.__getitem__, 3, FOLDS)
    after = train_heads(changed, (features + 5 * inside[:, None]).__getitem__, 3, FOLDS)
    for name, values in vars(before).items():
        assert np.array_equal(values[fold], vars(after)[name][fold])
    assert not np.allclose(before.slopes, after.slopes)


def test_an_observers_signature_is_not_learnt_as_the_state():
    random = np.random.default_rng(1)
    observers = np.repeat(np.arange(100), 6)
    states = random.integers(2, size=100)[observers]
    features = 3 * random.normal(size=(100, 200))[observers] + random.normal(size=(600, 200))

    def accuracy(observers):
        folds = observers % FOLDS
        return judge(scores(Records(states, states, observers, folds, np.ones(600, int)), features, 2), states)[
            "accuracy"
        ]

    assert accuracy(observers) < 0.62
    assert accuracy(np.arange(600)) > 0.95


def test_scores_hold_for_all_records_when_one_report_is_seldom_verified():
    records, features, truth = simulate(6000, [0.7, 0.3], gap=1)
    is_verified = np.random.default_rng(1).random(6000) < np.where(records.reports == 0, 0.2, 0.95)
    found = scores(replace(records, states=np.where(is_verified, records.states, UNVERIFIED)), features, 2)
    assert (records.states[is_verified] == 0).mean() < 0.4
    assert np.abs(found - truth).mean() < 0.04


def test_a_rare_state_is_not_outscored_for_being_rare_and_an_unseen_one_is_never_zero():
    ratios = []
    for seed in range(3):
        records, features, _ = simulate(500, [0.48, 0.48, 0.04], width=100, gap=2.5, seed=seed)
        found = scores(records, features, 4)
        ratios.append(found[:, 2].sum() / (records.states == 2).sum())
        assert found.sum(axis=1) == pytest.approx(1)
        assert found[:, 3] == pytest.approx(0.5 / 400, rel=0.1)
    assert np.mean(ratios) == pytest.approx(1, abs=0.25)


def test_a_few_records_that_are_all_right_give_no_certainty():
    records, features, _ = simulate(40, [0.5, 0.5], gap=30)
    assert 0.9 < scores(records, features, 2).max() < 0.998


def test_too_few_verified_records_give_no_head():
    records, features, _ = simulate(60, [0.5, 0.5])
    for changes in (
        {"states": np.full(60, UNVERIFIED)},
        {"states": np.zeros(60, int)},
        {"observers": np.zeros(60, int), "folds": np.zeros(60, int)},
        {"states": np.where(np.arange(60) < 15, records.states, UNVERIFIED)},
    ):
        assert train_heads(replace(records, **changes), features.__getitem__, 2, FOLDS) is None
    one_fold = train_heads(replace(records, folds=np.zeros(60, int)), features.__getitem__, 2, FOLDS)
    assert one_fold.has_head(np.arange(FOLDS)).tolist() == [False, True, True, True, True]


def test_the_figures_match_a_worked_example():
    found = judge(np.array([[0.95, 0.05], [0.95, 0.05], [0.35, 0.65]]), np.array([0, 1, 1]))
    expected = {"accuracy": 2 / 3, "log_loss": -np.log(0.95 * 0.05 * 0.65) / 3, "calibration_error": (0.9 + 0.35) / 3}
    assert found == pytest.approx(expected)
