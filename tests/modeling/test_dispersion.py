from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax

from idtrail.modeling import ModelSpec, fit_misclassification
from idtrail.modeling.misclassification.prediction import share_table

SPEC = ModelSpec(model="pooled", ecology="x", count="n", draws=1000)
CONFUSION = np.array([[0.96, 0.03, 0.01], [0.02, 0.96, 0.02], [0.01, 0.03, 0.96]])


def sites(seed, unexplained):
    """Sixty simulated sites of 3,000 records, one in thirty verified. Each state's share has a slope of its own."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=60)
    shares = softmax(x[:, None] * [0.8, -0.4, 0] + rng.normal(0, unexplained, (60, 3)), axis=1)
    counts = rng.multinomial(3000, (shares[..., None] * CONFUSION).reshape(60, 9)).ravel()
    checked = rng.binomial(counts, 1 / 30)
    names = np.array(list("abc"))
    table = pl.DataFrame({"x": x.repeat(9), "verified": np.tile(names.repeat(3), 60), "reported": np.tile(names, 180)})
    return pl.concat(
        [table.with_columns(n=checked), table.with_columns(n=counts - checked, verified=None)], how="vertical_relaxed"
    )


def test_a_right_formula_keeps_the_exact_likelihood():
    assert [fit_misclassification(sites(seed, 0), SPEC).summary["dispersion"] for seed in range(4)] == [1] * 4


def test_records_that_are_all_verified_keep_it_too():
    assert fit_misclassification(sites(0, 1).drop_nulls("verified"), SPEC).summary["dispersion"] == 1


def worst_error(spec):
    fits = [fit_misclassification(sites(seed, 1), spec) for seed in range(5)]
    assert all(fit.summary["converged"] for fit in fits)
    return max((fit.confusion()["mean"] - CONFUSION.ravel()).abs().max() for fit in fits)


@pytest.mark.parametrize("model", ["pooled", "variable"])
def test_sites_that_the_formula_cannot_explain_do_not_bend_the_rates(model):
    assert worst_error(replace(SPEC, model=model)) < 0.012


def test_the_papers_likelihood_is_bent_by_them():
    assert worst_error(replace(SPEC, model="intercept", priors="paper")) > 0.05


@pytest.mark.extended
@pytest.mark.parametrize("is_all_verified", [False, True])
def test_intervals_of_shares_are_as_wide_as_estimates_vary_between_sets_of_sites(is_all_verified):
    tables = [sites(seed, 1) for seed in range(24)]
    fits = [fit_misclassification(each.drop_nulls("verified") if is_all_verified else each, SPEC) for each in tables]
    shares = pl.concat(share_table(fit.estimate, pl.DataFrame({"x": [-1.0, 0.0, 1.0]}), 0.95) for fit in fits)
    ratios = shares.group_by("row", "state").agg(
        ((pl.col("upper") - pl.col("lower")) / 3.92).mean() / pl.col("mean").std()
    )
    assert 0.8 < ratios["upper"].mean() < 1.25


def test_independent_records_keep_the_posteriors_own_draws():
    estimate = fit_misclassification(sites(0, 0), SPEC).estimate
    assert estimate.reported is estimate.posterior.values
