from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.special import softmax

from idtrail.errors import InputError
from idtrail.modeling import ModelSpec, compare, fit_misclassification, lend

STATES = ["a", "b", "c d"]
COLUMNS = ["score_a", "score_b", "score_c_d"]
SPEC = ModelSpec(model="fused", states=STATES, draws=1000)
POOLED = replace(SPEC, model="pooled")


def simulate(size, seed, *, verified=0.5, echo=0.0, error=0.1):
    """Scores three times too bold, which also lean by `echo` towards the report. `best` is the exact posterior."""
    rng = np.random.default_rng(seed)
    true = rng.integers(3, size=size)
    label = (true + rng.choice(3, size, p=[1 - error, error / 2, error / 2])) % 3
    signal = 1.5 * np.eye(3)[true] + rng.normal(size=(size, 3))
    scores = softmax(3 * signal + echo * np.eye(3)[label], axis=1)
    best = softmax(1.5 * signal + np.log(np.where(np.eye(3)[label], 1 - error, error / 2)), axis=1)
    names = pl.Series(STATES)
    table = pl.DataFrame({"reported": names.gather(label), "true": names.gather(true), "best": best.tolist()})
    table = table.hstack(pl.DataFrame(scores, COLUMNS))
    return table.with_columns(verified=pl.when(pl.Series(rng.random(size) < verified)).then("true"))


def fit(table, spec=SPEC, **options):
    result = fit_misclassification(table, spec, **options)
    assert result.summary["converged"], result.summary["problem"]
    return result


def distance_from_best(result, table):
    """The mean Kullback-Leibler divergence from the exact posterior, over the unverified records."""
    best = np.array(table.filter(pl.col("verified").is_null())["best"].to_list())
    return (best * np.log(best / result.predictions["probability"].to_numpy().reshape(-1, 3))).sum(axis=1).mean()


@pytest.fixture(scope="module")
def table():
    return simulate(3000, seed=0)


@pytest.fixture(scope="module")
def fused(table):
    return fit(table)


def test_fused_learns_how_far_to_trust_bold_scores(table, fused):
    assert distance_from_best(fused, table) < 0.01 < 0.1 < distance_from_best(fit(table, POOLED), table)
    assert fused.parameters.filter(process="inclusion", term="scores")["mean"].item() > 0.99
    assert fused.evaluation["accuracy"][0] > fused.evaluation.filter(predictor="believe the report")["accuracy"].item()


def test_scores_that_echo_the_report_do_not_count_it_twice():
    table = simulate(3000, seed=1, echo=3)
    result = fit(table)
    assert distance_from_best(result, table) < 0.015
    assert result.error_rates()["mean"][-1] == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize("photo", [0, 1.5])
def test_a_classifier_that_is_told_the_place_does_not_count_the_ecology_twice(photo):
    rng, names = np.random.default_rng(0), pl.Series(STATES)
    x = rng.normal(size=(2500, 1))
    true = rng.multinomial(1, softmax(x * [-2, 0, 2], axis=1)).argmax(axis=1)
    label = np.where(rng.random(2500) < 0.25, rng.integers(3, size=2500), true)
    logits = x * [-2, 0, 2] + photo * (photo * np.eye(3)[true] + rng.normal(size=(2500, 3)))
    best = softmax(logits + np.log(0.75 * np.eye(3)[label] + 0.25 / 3), axis=1)
    table = pl.DataFrame(softmax(logits, axis=1), COLUMNS).with_columns(
        x=x[:, 0], reported=names.gather(label), best=pl.Series(best.tolist())
    )
    table = table.with_columns(verified=pl.when(pl.int_range(2500) < 1000).then(names.gather(true)))
    fits = {spec.model: fit(table, replace(spec, ecology="x")) for spec in (SPEC, POOLED)}
    assert distance_from_best(fits["fused"], table) < 0.025
    gap = compare(fits).filter(model="pooled")["elpd_gap"].item()
    assert gap > 50 if photo else gap < 3


def test_shuffled_scores_are_switched_off(table):
    noise = table.with_columns(table.select(COLUMNS).sample(fraction=1, shuffle=True, seed=0))
    result = fit(noise)
    assert result.parameters.filter(process="inclusion")["mean"].item() < 0.05
    assert result.evaluation["log_loss"][0] == pytest.approx(fit(table, POOLED).evaluation["log_loss"][0], abs=0.001)


def test_records_without_scores_stay_in_the_fit_and_are_judged_by_their_report(table):
    blanked = table.with_columns(pl.when(pl.int_range(pl.len()) % 2 == 0).then(pl.col(COLUMNS)))
    result = fit(blanked)
    assert (result.summary["records"], result.summary["records_with_scores"]) == (3000, 1500)
    unscored = [each.predictions.filter(pl.col("row") % 2 == 1) for each in (result, fit(table, POOLED))]
    assert_frame_equal(*unscored, abs_tol=0.005)


def test_with_no_scores_at_all_fused_is_pooled(table):
    empty = table.with_columns(pl.lit(None).alias(name) for name in COLUMNS)
    assert_frame_equal(fit(empty).predictions, fit(table, POOLED).predictions, check_exact=True)


def test_scores_of_records_that_the_classifier_was_trained_on_teach_nothing(table):
    trained = pl.col("verified").is_not_null() & (pl.int_range(pl.len()) % 2 == 0)
    pairs = list(zip(COLUMNS, STATES, strict=True))
    learnt_by_heart = table.with_columns(
        (pl.when(trained).then((pl.col("true") == state) * 1.0).otherwise(name).alias(name) for name, state in pairs),
        score_trained=trained,
    )
    blanked = table.with_columns(pl.when(~trained).then(pl.col(COLUMNS)))
    assert_frame_equal(fit(learnt_by_heart).predictions, fit(blanked).predictions, check_exact=True)


def test_unreviewed_records_scores_cannot_move_the_rates(table, fused):
    unverified = pl.col("verified").is_null()
    misread = table.with_columns(
        pl.when(unverified).then(float(n == 0)).otherwise(c).alias(c) for n, c in enumerate(COLUMNS)
    )
    assert_frame_equal(fit(misread).confusion(), fused.confusion(), abs_tol=0.002)


def test_held_out_verdicts_cannot_reach_the_weights(table):
    held = table.with_columns(held=pl.int_range(pl.len()) % 4 == 0)
    forged = held.with_columns(
        pl.when(pl.col("held") & pl.col("verified").is_not_null())
        .then(pl.lit("a"))
        .otherwise("verified")
        .alias("verified")
    )
    honest, other = (fit(each, replace(SPEC, holdout="held")) for each in (held, forged))
    assert_frame_equal(honest.predictions, other.predictions, check_exact=True)


def test_leaving_each_record_out_agrees_with_refitting_without_it():
    small = simulate(150, seed=2, verified=1)
    left_out = fit(small).forecasts.filter(predictor="fused").sort("probability")[:3]
    for row, probability in left_out.select("row", "probability").rows():
        refit = fit(small.with_columns(held=pl.int_range(pl.len()) == row), replace(SPEC, holdout="held"))
        assert np.log(probability) == pytest.approx(np.log(refit.forecasts["probability"][0]), abs=0.35)


def test_a_region_with_few_errors_borrows_the_weights_but_few_scores():
    others, own = simulate(12_000, seed=3), simulate(400, seed=4, verified=0.15)
    lent = lend(others, SPEC)
    assert_frame_equal(lend(others.reverse(), SPEC), lent)
    assert lent["(records)"].sum() == 12_000
    assert 1000 < lent["score_a"].count() <= 2000
    assert distance_from_best(fit(own, borrowed=lent), own) < min(0.01, distance_from_best(fit(own), own) / 2)


def test_the_papers_model_weighs_shares_by_scores_and_ignores_the_report(table):
    result = fit(table, replace(SPEC, model="score"))
    scores = table.filter(pl.col("verified").is_null()).select(COLUMNS).to_numpy() + 0.01
    np.testing.assert_allclose(result.predictions["probability"], (scores / scores.sum(1)[:, None]).ravel(), atol=0.03)
    with pytest.raises(InputError, match="no rates of mistakes"):
        result.error_rates()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.drop(COLUMNS), "has no scores"),
        (lambda table: table.drop("score_b"), 'no column "score_b"'),
        (lambda table: table.with_columns(pl.col("score_a") * 100), "probability from 0 to 1"),
        (lambda table: table.with_columns(score_a=pl.lit("high")), "probability from 0 to 1"),
    ],
)
def test_missing_or_impossible_scores_are_refused(table, change, message):
    with pytest.raises(InputError, match=message):
        fit_misclassification(change(table), SPEC)
