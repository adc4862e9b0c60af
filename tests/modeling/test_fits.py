import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.special import softmax

from benchmarks.modeling import sbc
from idtrail.errors import InputError, TooFewRecordsError
from idtrail.modeling import PAPER_MODELS, ModelSpec, fit_misclassification, predict_shares

SPEC = ModelSpec(ecology="rain", classification="experience")
LEVELS = pl.DataFrame({"experience": [1, 5, 10]})


def converged_fit(table, spec, **options):
    fit = fit_misclassification(table, spec, **options)
    assert fit.summary["converged"], fit.summary["problem"]
    return fit


def inclusion(fit):
    return dict(fit.parameters.filter(process="inclusion").select("term", "mean").rows())


def standard_errors(table, truth):
    """How far each mean is from the truth, taking a quarter of its 95% interval as one sd."""
    return ((table["mean"] - np.ravel(truth)) / ((table["upper"] - table["lower"]) / 4)).abs()


@pytest.mark.parametrize("matching", [0.0, 4.5], ids=["half wrong", "1% wrong"])
def test_default_priors_recover_a_simulated_truth(simulate, matching):
    def label_logits(experience):
        right = matching + 0.15 * experience
        return [[right, 0.3, 0], [-0.3, right, 0]]

    table = simulate(
        8000, ["a", "b"], ["a", "b", "c"], lambda r: [0.005 * r - 4, 0], label_logits, seed=2, verified=0.7
    )
    fit = converged_fit(table, SPEC)

    assert standard_errors(fit.parameters.filter(process="ecology"), [-4, 0.005]).max() < 3
    truth = softmax([label_logits(level) for level in LEVELS["experience"]], axis=-1)
    assert standard_errors(fit.confusion(LEVELS), truth).max() < 3

    unverified = table.with_row_index("row").filter(pl.col("verified").is_null())
    best = [
        softmax([0.005 * rain - 4, 0]) * softmax(label_logits(level), axis=1)[:, "abc".index(label)]
        for rain, level, label in unverified.select("rain", "experience", "reported").rows()
    ]
    best = np.array(best) / np.sum(best, axis=1, keepdims=True)
    assert fit.predictions["row"].to_list() == np.repeat(unverified["row"], 2).tolist()
    assert np.abs(fit.predictions["probability"].to_numpy() - best.ravel()).mean() < 0.02


def test_inclusion_probability_tells_a_real_covariate_from_noise(records):
    many = records.join(pl.DataFrame({"noise": [-1, 0, 1]}), how="cross")
    found = inclusion(converged_fit(many, replace(SPEC, classification="experience + noise")))
    assert found["experience"] > 0.99
    assert found["noise"] < 0.05


def test_a_study_recovers_its_rates_despite_what_it_leaves_out(simulate):
    def label_logits(experience):
        right = 1 + 0.1 * experience
        return [[right, -1, 0, 0], [-0.5, right, -0.5, 0], [-2, -2.5, -1, right]]

    states, labels = ["a", "b"], ["a", "b", "coarser", "other"]
    world = simulate(
        40000, [*states, "other"], labels, lambda r: [0.005 * r - 4, 0, 1], label_logits, seed=3
    ).with_columns(verified=pl.when(pl.col("chance") < 0.2 + 0.05 * pl.col("experience")).then("true"))
    table = world.filter(pl.col("reported").is_in(states) | pl.col("verified").is_in(states))
    truth = softmax([label_logits(level)[:2] for level in LEVELS["experience"]], axis=-1)

    fit = converged_fit(table, replace(SPEC, states=states, study_inclusion=True))
    assert fit.confusion(LEVELS)["state"].unique().sort().to_list() == states
    assert standard_errors(fit.confusion(LEVELS), truth).max() < 3
    assert standard_errors(fit.parameters.filter(process="ecology"), [-4, 0.005]).max() < 3
    wrong = table.filter(pl.col("verified") != pl.col("reported"), pl.col("reported") != "coarser")
    assert fit.summary["wrong_reports"] == wrong.height
    unverified = table.filter(pl.col("verified").is_null())
    expected_others = fit.predictions.filter(state="other")["probability"].sum()
    assert expected_others == pytest.approx((unverified["true"] == "other").sum(), rel=0.1)

    naive = fit_misclassification(table, SPEC).confusion(LEVELS).filter(pl.col("state") != "other")
    assert standard_errors(naive, truth).max() > 10


@pytest.mark.parametrize("model", ["variable", "pooled"])
def test_fast_path_agrees_with_nuts_where_errors_are_rare(simulate, model):
    table = simulate(500, list("abc"), list("abc"), lambda r: [0.003 * r - 2, 0, 0], lambda _: 5 * np.eye(3), seed=4)
    spec = replace(SPEC, model=model)
    fast, slow = converged_fit(table, spec), converged_fit(table, spec, force_nuts=True)
    assert (fast.summary["method"], slow.summary["method"]) == ("importance", "nuts")
    assert 0 < fast.summary["wrong_reports"] < 12
    assert ((fast.parameters["mean"] - slow.parameters["mean"]) / slow.parameters["sd"]).abs().max() < 0.12
    assert (fast.parameters["sd"] / slow.parameters["sd"] - 1).abs().max() < 0.12
    assert inclusion(fast) == pytest.approx(inclusion(slow), abs=0.03)
    np.testing.assert_allclose(fast.confusion(LEVELS)["upper"], slow.confusion(LEVELS)["upper"], rtol=0.3)


def test_held_out_states_cannot_reach_the_fit(records):
    table = records.with_columns(held=pl.col("chance") < 0.2)
    forged = table.with_columns(verified=pl.when("held").then(pl.lit("new")).otherwise("verified"))
    fit, other = (converged_fit(rows, replace(SPEC, holdout="held")) for rows in (table, forged))
    assert_frame_equal(fit.parameters, other.parameters, check_exact=True)
    assert_frame_equal(fit.predictions, other.predictions, check_exact=True)
    assert set(fit.predictions["row"]) == set((table["held"] | table["verified"].is_null()).arg_true())


def test_counts_stand_for_repeated_rows(records):
    spec = ModelSpec(classification="experience")
    counted = records.group_by("reported", "verified", "experience").len()
    by_row, by_count = converged_fit(records, spec), converged_fit(counted, replace(spec, count="len"))
    assert_frame_equal(by_row.parameters.drop("ess"), by_count.parameters.drop("ess"), abs_tol=0.03)
    assert by_count.summary["records"] == records.height


def test_default_priors_do_not_depend_on_units(records, monkeypatch):
    # The two fits draw differently, so predictions average all their draws.
    monkeypatch.setattr("idtrail.modeling.misclassification.estimate._MOST_DRAWS", SPEC.draws)
    fit = converged_fit(records, SPEC)
    shifted = converged_fit(records.with_columns(pl.col("rain") / 1000, pl.col("experience") + 2000), SPEC)
    assert_frame_equal(fit.predictions, shifted.predictions, abs_tol=0.02)
    slopes = [result.parameters.filter(term="rain")["mean"].item() for result in (fit, shifted)]
    assert slopes[1] == pytest.approx(1000 * slopes[0], rel=0.02)


def test_a_record_without_a_covariate_counts_in_the_rates_but_not_the_slope(records):
    lost = pl.DataFrame({"reported": ["b"] * 60, "verified": "a", "experience": 5, "rain": None})
    before = converged_fit(records, SPEC)
    after = converged_fit(pl.concat([records, lost], how="diagonal_relaxed"), SPEC)
    assert (after.summary["records"], after.summary["records_missing_covariates"]) == (460, 60)
    rates = [fit.confusion().filter(state="a", label="b")["mean"].item() for fit in (before, after)]
    assert rates[1] > rates[0] + 0.15
    slopes = [fit.parameters.filter(term="rain").row(0, named=True) for fit in (before, after)]
    assert slopes[1]["mean"] == pytest.approx(slopes[0]["mean"], abs=slopes[0]["sd"])


@pytest.mark.parametrize("value", [3.3, None])
@pytest.mark.parametrize("model", ["variable", "fixed-intercov", "main", "pooled"])
def test_a_constant_or_empty_covariate_is_left_out_and_named(records, model, value):
    spec = replace(SPEC, model=model, draws=1000)
    fit = converged_fit(records.with_columns(experience=pl.lit(value)), spec)
    assert fit.summary["dropped_terms"] == ["experience"]
    assert_frame_equal(fit.parameters, converged_fit(records, replace(spec, classification="1")).parameters)


@pytest.mark.parametrize("states", [["a"], ["a", "b", "unseen"]])
@pytest.mark.parametrize("model", ["variable", "constant", "pooled"])
def test_a_study_may_have_one_state_or_one_never_seen(records, model, states):
    table = records.with_columns(
        pl.col("reported", "verified").replace({"genus": "coarser", "b": "other"})
        if states == ["a"]
        else pl.col("reported").replace("genus", "coarser")
    ).filter(pl.col("reported").is_in(states) | pl.col("verified").is_in(states))
    spec = replace(SPEC, model=model, states=states, study_inclusion=True, draws=1000)
    if model == "constant" and "unseen" in states:
        with pytest.raises(TooFewRecordsError, match='verified as "unseen"'):
            fit_misclassification(table, spec)
        return
    fit = converged_fit(table, spec)
    assert fit.evaluation["log_loss"][0] < 0.7
    confusion = fit.confusion()
    totals = confusion.group_by("state").agg(pl.col("mean").sum())
    assert dict(totals.rows()) == pytest.approx(dict.fromkeys(states, 1))


@pytest.mark.parametrize("model", [*PAPER_MODELS, "pooled"])
def test_perfect_separation_and_no_mistakes_give_a_sound_fit(records, model):
    state = pl.when(pl.col("rain") > 800).then(pl.lit("a")).otherwise(pl.lit("b"))
    fit = converged_fit(records.with_columns(reported=state, verified=state), replace(SPEC, model=model, draws=1000))
    assert fit.confusion().filter(pl.col("state") == pl.col("label"))["mean"].min() > 0.98
    assert fit.parameters.filter(term="rain")["lower"].item() > 0
    assert fit.predictions.is_empty()


def test_a_factor_has_one_inclusion_probability_and_survives_pickling(records):
    table = records.with_columns(rank=pl.Series(["new", "mid", "old"]).gather(records["experience"] // 4))
    fit = pickle.loads(pickle.dumps(converged_fit(table, ModelSpec(classification="C(RANK)"))))
    assert list(inclusion(fit)) == ["C(RANK)"]
    right = fit.confusion(pl.DataFrame({"rank": ["new", "old"]})).filter(state="a", label="a")
    assert right["mean"][0] < right["mean"][1]


def test_the_package_and_its_version_load_no_numerical_library():
    code = "import sys, idtrail.modeling as m; m.engine_version(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "numba", "pymc", "polars"} & set(loaded.split())


@pytest.mark.parametrize("model", [*PAPER_MODELS, "score", "pooled"])
@pytest.mark.extended
def test_true_values_rank_uniformly_among_the_draws(model):
    ranks, tally = sbc.run(model, "default", 30)
    # Where most reports are wrong and most voters copy them, the votes cannot identify the states.
    assert tally["unconverged"] <= 2 * (model == "pooled")
    assert sbc.adjusted_p(ranks) > 0.002
    # Thirty replicates say little of one quantity, but together they show intervals that are too wide or narrow.
    assert ((ranks >= 25) & (ranks < 75)).mean() == pytest.approx(0.5, abs=0.13)


def test_names_that_differ_only_in_case_are_refused(records):
    with pytest.raises(InputError, match='"A" and "a" differ only in case'):
        fit_misclassification(records.with_columns(pl.col("reported").str.to_uppercase()), SPEC)


def test_grid_cells_beyond_a_spline_or_of_an_unseen_level_get_nulls(records):
    table = records.with_columns(soil=pl.when(pl.col("experience") > 5).then(pl.lit("clay")).otherwise(pl.lit("sand")))
    fit = converged_fit(table, ModelSpec(ecology="bs(rain, df=3) + C(soil)", draws=1000))
    shares = predict_shares(fit, pl.DataFrame({"rain": [800, 9000, 800], "soil": ["clay", "clay", "peat"]}))
    assert shares["mean"].is_null().to_list() == [False] * 2 + [True] * 4
