import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import xarray as xr
from scipy import stats
from scipy.special import expit, logit

from idtrail.errors import InputError
from idtrail.modeling.occupancy import (
    OccupancySpec,
    Survey,
    compare_occupancy,
    fit_occupancy,
    gap_prior,
    prior_check,
    sampling,
    simulate_occupancy,
)
from idtrail.modeling.occupancy.comparison import leave_one_site_out, left_out_exactly
from idtrail.modeling.occupancy.model import Model


def fit(table, **options):
    return fit_occupancy(table, OccupancySpec(**{"draws": 1000} | options))


def rate(result, quantity):
    return result.rates.filter(quantity=quantity).row(0, named=True)


def assert_recovers(result, truth):
    assert result.summary["problem"] is None
    rates = result.rates.rename({"quantity": "term"}).with_columns(process=pl.lit("rate"))
    found = truth.join(pl.concat([result.parameters, rates], how="diagonal"), on=["process", "term"])
    assert found.height >= 6
    assert found.filter((pl.col("mean") - pl.col("truth")).abs() > 3.3 * pl.col("sd")).is_empty()


def test_the_posterior_is_that_of_a_grid_over_crywolfs_priors():
    table = simulate_occupancy(Survey(nsite=40, nocc=5, b1=0, p10=0.1, frac_verified=0), seed=2)[0]
    occ, det, gap = np.meshgrid(np.linspace(-5, 5, 70), np.linspace(-3, 4, 70), np.arange(0.05, 9, 0.1), sparse=True)
    density = stats.norm.pdf(occ, 0, 1.5) * stats.norm.pdf(det, 0, 1.5) * stats.norm.pdf(gap, 2, 1.5)
    detections = table.group_by("site", maintain_order=True).agg(pl.sum("detected"))["detected"].to_numpy()
    chances = {}
    for y, sites in enumerate(np.bincount(detections)):
        occupied = expit(occ) * stats.binom.pmf(y, 5, expit(det))
        either = occupied + expit(-occ) * stats.binom.pmf(y, 5, expit(det - gap))
        density, chances[y] = density * either**sites, occupied / either
    density /= density.sum()
    result = fit(table, draws=4000)
    for row, values in zip(result.parameters.to_dicts(), (occ, det, det - gap), strict=True):
        mean = (density * values).sum()
        assert row["mean"] == pytest.approx(mean, abs=0.1 * row["sd"])
        assert row["sd"] == pytest.approx(np.sqrt((density * (values - mean) ** 2).sum()), rel=0.08)
    np.testing.assert_allclose(result.sites["occupied"], [(density * chances[y]).sum() for y in detections], atol=0.02)
    assert "No site is known for certain" in result.summary["warnings"][0]


def test_a_site_effect_that_is_absent_has_the_posterior_of_a_grid():
    """Its sd piles up at zero, where the sampler's folded scale must not distort it."""
    table = simulate_occupancy(Survey(nsite=120, nocc=8, b1=0, p10=0.1, frac_verified=0), seed=4)[0]
    result = fit(table, random_fp=True, draws=4000)
    occ, det, fp, sd = np.ix_(
        np.linspace(-1.5, 1.5, 20), np.linspace(-0.4, 1.2, 20), np.linspace(-5, -1, 30), np.arange(0.04, 3, 0.08)
    )
    density = (
        stats.norm.pdf(occ, 0, 1.5)
        * stats.norm.pdf(det, 0, 1.5)
        * stats.norm.pdf(det - fp, 2, 1.5)
        * stats.norm.pdf(sd)
    )
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    for y, sites in enumerate(np.bincount(result.sites["detections"])):
        empty = stats.binom.pmf(y, 8, expit(fp[..., None] + sd[..., None] * nodes)) @ weights / weights.sum()
        density = density * (expit(occ) * stats.binom.pmf(y, 8, expit(det)) + expit(-occ) * empty) ** sites
    row = result.parameters.filter(term="sd(site)").row(0, named=True)
    assert (result.summary["method"], row["lower"] < 0.1) == ("importance", True)
    assert row["mean"] == pytest.approx((density * sd).sum() / density.sum(), abs=0.1 * row["sd"])


def test_a_structured_survey_is_recovered_and_beats_the_naive_share(structured, fitted):
    assert_recovers(fitted, structured[1].parameters)
    occupied = structured[1].sites["occupied"].to_numpy()
    assert rate(fitted, "naive_share")["mean"] > occupied.mean() + 0.15
    assert ((fitted.sites["occupied"].to_numpy() > 0.5) == occupied).mean() > 0.93
    assert not fitted.summary["warnings"]


@pytest.mark.parametrize(
    ("survey", "options"),
    [
        (Survey(nsite=150, nocc=8, p10=0.2, frac_verified=0, frac_confirmed=0.3), {}),
        (Survey(nsite=150, nocc=6, a_bio=0.6, a_aci=-0.4), {"det": "bio + aci"}),
        (Survey(nsite=200, nocc=10, sd_recorder=0.6, nrec=8), {}),
        (Survey(nsite=100, nocc=10, sigma_p10=1.2), {"fp": "1 + (1 | site)"}),
    ],
    ids=["confirmation", "occasion covariates", "recorders", "site effect"],
)
def test_each_regime_is_recovered(survey, options):
    table, truth = simulate_occupancy(survey, seed=3)
    assert_recovers(fit(table, occ="x", **options), truth.parameters)


def test_three_states_with_unequal_visits_are_recovered_from_counts():
    rng = np.random.default_rng(0)
    x, visits = rng.normal(size=500), rng.zipf(1.6, 500).clip(max=300)
    occupied = rng.random(500) < expit(0.3 + x)
    site = np.repeat(np.arange(500), visits)
    effort = rng.integers(3, size=len(site))
    true = rng.random(len(site)) < expit(-1 + 0.5 * effort)
    detected = np.where(occupied[site], true * (1 + (rng.random(len(site)) < 0.4)), rng.random(len(site)) < 0.03)
    table = pl.DataFrame({"site": site, "x": x[site], "effort": effort, "detected": detected})
    result = fit(table.group_by(pl.all(), maintain_order=True).len("count"), occ="x", det="effort")
    truth = result.parameters.select("process", "term", truth=pl.Series([0.3, 1, -1, 0.5, logit(0.03), logit(0.4)]))
    assert_recovers(result, truth)
    np.testing.assert_allclose(
        fit(table, occ="x", det="effort").parameters["mean"], result.parameters["mean"], atol=0.02
    )
    assert fit(table.filter(pl.col("detected") < 2), three_state=True).summary["design"] == "three-state"


def test_units_and_origins_change_only_the_units_of_the_results(structured, fitted):
    table = structured[0].with_columns(x=2000 + 500 * pl.col("x"), w=1e-4 * (pl.col("w") - 30))
    other = fit_occupancy(table, fitted.estimate.model.spec)
    slopes, theirs = (each.parameters.filter(pl.col("term") != "Intercept") for each in (fitted, other))
    assert ((theirs["mean"] * pl.Series([500.0, 1e-4]) - slopes["mean"]).abs() < 0.1 * slopes["sd"]).all()
    np.testing.assert_allclose(other.sites["occupied"], fitted.sites["occupied"], atol=0.02)
    intercept, slope = other.parameters.filter(process="occ")["mean"]
    assert logit(other.predict(pl.DataFrame({"x": [2300]}))["mean"][0]) == pytest.approx(
        intercept + 2300 * slope, abs=0.03
    )


def test_a_formula_without_an_intercept_gives_each_levels_own_logit(structured):
    table = structured[0].with_columns(side=pl.when(pl.col("x") > 0).then(pl.lit("east")).otherwise(pl.lit("west")))
    contrasts, levels = (fit(table, occ=text).parameters.filter(process="occ") for text in ("C(side)", "0 + C(side)"))
    assert levels["term"].to_list() == ["C(side)[east]", "C(side)[west]"]
    np.testing.assert_allclose(levels["mean"], contrasts["mean"].cum_sum(), atol=1e-6)
    through_origin = fit(table.with_columns(pl.col("x") + 1), occ="x - 1")
    assert through_origin.predict(pl.DataFrame({"x": [0]})).row(0) == pytest.approx((0.5, 0.5, 0.5))
    with pytest.raises(InputError, match="has no intercept"):
        Model(table, OccupancySpec(fp="w - 1"))


def test_a_rare_category_keeps_the_prior_of_a_common_one(structured):
    table = structured[0].with_columns(rare=pl.col("site") == 1, common=pl.col("site") % 2 * 1000)
    predictor = Model(table, OccupancySpec(occ="rare + common")).predictors["occ"]
    np.testing.assert_allclose((predictor.report @ np.diag(predictor.prior_sd)).diagonal()[1:], [2.5, 2.5 / 1000])


def test_no_year_swaps_its_occupied_and_empty_sites():
    """Without verification, each year's mirror image fits exactly as well."""
    surveys = [
        simulate_occupancy(Survey(nsite=120, nocc=8, psi=0.3, p10=0.15, frac_verified=0), seed=s) for s in range(4)
    ]
    table = pl.concat(each.with_columns(year=2020 + year) for year, (each, _) in enumerate(surveys))
    result = fit(table, occ="C(year) - 1", det="C(year) - 1", fp="C(year) - 1", season="year")
    assert result.summary["problem"] is None
    det, fp = (result.parameters.filter(process=process) for process in ("det", "fp"))
    assert (det["lower"] > fp["upper"]).all()


@pytest.mark.extended
def test_two_modes_are_not_reported_as_one():
    """The rates cross at the mean covariate, so the gap cannot tell the truth from its mirror image."""
    rng = np.random.default_rng(0)
    x = np.linspace(-2, 2, 200)
    chance = expit(np.where(rng.random(200) < 0.5, 2, -2) * x)
    y = rng.binomial(20, chance)
    table = pl.DataFrame(
        {"site": [*range(200)] * 2, "x": [*x] * 2, "detected": [1] * 200 + [0] * 200, "count": [*y, *20 - y]}
    )
    summary = fit(table, det="x", fp="x").summary
    assert not summary["converged"]
    assert any("two ways of sorting" in warning for warning in summary["warnings"])


@pytest.mark.extended
def test_nuts_agrees_with_importance_sampling(structured, fitted):
    slow = fit_occupancy(structured[0], fitted.estimate.model.spec, force_nuts=True)
    assert (slow.summary["method"], slow.summary["problem"], fitted.summary["method"]) == ("nuts", None, "importance")
    assert ((slow.parameters["mean"] - fitted.parameters["mean"]).abs() < 0.1 * slow.parameters["sd"]).all()
    np.testing.assert_allclose(slow.parameters["sd"], fitted.parameters["sd"], rtol=0.07)


@pytest.mark.extended
def test_the_quadrature_is_refined_when_the_sd_outgrows_it(monkeypatch):
    table = simulate_occupancy(Survey(nsite=100, sigma_p10=2, p10=0.1))[0]
    usual = fit(table, random_fp=True).parameters
    monkeypatch.setattr(sampling, "_FIRST_LARGEST_SD", 0.1)
    refined = fit(table, random_fp=True)
    assert refined.estimate.largest_sd > refined.parameters.filter(term="sd(site)")["upper"].item()
    assert ((refined.parameters["mean"] - usual["mean"]).abs() < 0.2 * usual["sd"]).all()


@pytest.mark.extended
def test_a_pilot_narrows_the_quadrature_and_changes_nothing(monkeypatch):
    table = simulate_occupancy(Survey(nsite=400, nocc=10, sigma_p10=0.8, p10=0.1))[0]
    usual = fit(table, occ="x", random_fp=True)
    monkeypatch.setattr(sampling, "_PILOT_BLOCKS", 2)
    piloted = fit(table, occ="x", random_fp=True)
    assert piloted.estimate.largest_sd < 0.7 * usual.estimate.largest_sd
    assert ((piloted.parameters["mean"] - usual.parameters["mean"]).abs() < 0.2 * usual.parameters["sd"]).all()


@pytest.mark.extended
@pytest.mark.parametrize("design", ["confirmation", "three-state"])
def test_ranks_of_prior_draws_are_uniform(sbc, design):
    counts, p = sbc.check(design, 50)
    assert counts["unconverged"] <= 2
    assert p > 0.01


def test_certain_sites_are_occupied_and_doubtful_ones_come_first(fitted):
    certain = fitted.sites.filter(pl.col("certain_detections") > 0)
    assert set(certain["occupied"]) == {1}
    assert fitted.to_verify.height == 200 - certain.height
    assert (fitted.to_verify["occupied"] - 0.5).abs().round(9).is_sorted()


def test_what_is_missing_is_counted_and_an_unvisited_site_is_only_predicted(structured):
    site = pl.col("site")
    table = structured[0].with_columns(
        detected=pl.when(site != 1).then("detected"),
        x=pl.when(site != 2, pl.col("occasion") == 1).then("x"),
        w=pl.when(site != 3).then("w"),
        # A site with nothing but verified occasions has no rates of its own.
        method=pl.when(site == 4).then(pl.lit("verified")).otherwise("method"),
    )
    result = fit(table, occ="x", fp="w", cert="x")
    assert result.summary["rows_without_result"] == table.filter(site=1).height
    counts = ("sites", "sites_without_occasions", "sites_missing_covariates", "occasions_missing_covariates")
    assert [result.summary[name] for name in counts] == [199, 1, 1, 10]
    assert result.summary["dropped_terms"] == ["x"]
    assert result.sites["occupied"][0] == result.sites["psi"][0]
    assert result.sites["occupied"].is_finite().all()


def test_seasons_that_were_not_named_are_noticed(structured):
    table = pl.concat(structured[0].head(400).with_columns(campaign=year) for year in (2020, 2021))
    assert fit(table).summary["warnings"][0].startswith("400 rows have the site, method and occasion of another")
    assert not any("of another" in warning for warning in fit(table, season="campaign").summary["warnings"])


def test_the_check_and_the_comparison_both_reject_a_constant_rate(structured, fitted):
    constant = fit(structured[0], occ="x")
    assert constant.summary["check_flagged"]
    comparison = compare_occupancy({"constant": constant, "lookalike": fitted})
    assert comparison["model"].to_list() == ["lookalike", "constant"]
    assert comparison["elpd_gap"][1] > 2 * comparison["elpd_gap_se"][1]
    assert comparison["weight"][0] > 0.8
    with pytest.raises(InputError, match="same table"):
        compare_occupancy({"all": fitted, "some": fit(structured[0].head(500))})


def test_smoothed_leave_one_out_agrees_with_refitting(fitted):
    elpd = leave_one_site_out(fitted.estimate)[0]
    for site in np.argsort(elpd)[[0, 100]]:
        assert elpd[site] == pytest.approx(left_out_exactly(fitted.estimate, site), abs=0.08)


def test_the_gap_prior_recovers_the_gap_behind_a_review():
    psi, p, f = 0.4, 0.6, 0.05
    true = round(1e6 * psi * (p - f) / (1 - f) / (psi * p + (1 - psi) * f))
    assert gap_prior(true, 10**6 - true, psi=psi, p11=p)["gap_mean"] == pytest.approx(logit(p) - logit(f), abs=1e-3)
    assert gap_prior(8, 2, psi=psi, p11=p)["gap_sd"] > gap_prior(80, 20, psi=psi, p11=p)["gap_sd"]


def test_the_priors_expect_fewer_detections_with_a_wider_gap(structured):
    usual, wide = (prior_check(structured[0], OccupancySpec(gap_mean=gap), 60) for gap in (0, 9))
    assert usual["observed"][1] == pytest.approx(structured[0]["detected"].mean())
    assert (wide["mean"] < usual["mean"]).all()


def test_a_fit_is_repeatable_and_is_written_whole(structured, fitted, tmp_path):
    spec = fitted.estimate.model.spec
    assert fit_occupancy(structured[0], spec).sites.equals(fitted.sites)
    assert not fit_occupancy(structured[0], replace(spec, seed=1)).parameters.equals(fitted.parameters)
    fitted.write(tmp_path)
    assert json.loads((tmp_path / "summary.json").read_text()) == fitted.summary
    draws = xr.load_datatree(tmp_path / "posterior.nc").posterior["fp"].sel(fp_term="w")
    assert float(draws.mean()) == pytest.approx(fitted.parameters.filter(term="w")["mean"].item())
