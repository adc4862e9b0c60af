import itertools
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from benchmarks.modeling import small_region, worlds
from idtrail.errors import InputError, TooFewRecordsError
from idtrail.modeling import ModelSpec, borrowed_shift, fit_misclassification, lend
from idtrail.modeling.inference.cache import load_family
from idtrail.modeling.inference.posterior import sample_posterior
from idtrail.modeling.misclassification.model import FAMILY, Model
from idtrail.modeling.misclassification.pilot import after_pilot
from idtrail.modeling.misclassification.pooling import REGION_SDS
from idtrail.modeling.misclassification.spreads import pair_spreads

SPEC = ModelSpec(model="pooled", classification="experience", count="n", draws=1000)
STUDY = replace(SPEC, states=["a", "b"], study_inclusion=True)


def counts(right, wrong, **columns):
    rows = {"verified": list("aabb"), "reported": list("abba"), "n": [right, wrong] * 2}
    return pl.DataFrame(rows).with_columns(experience=1, **{name: pl.lit(value) for name, value in columns.items()})


def error_rate(table, spec=SPEC, **options):
    fit = fit_misclassification(table, spec, **options)
    assert fit.summary["converged"], fit.summary["problem"]
    return fit.error_rates().row(-1, named=True)


def test_pooled_finds_a_worlds_error_rate_where_variable_understates_it(tmp_path):
    pooled, variable = worlds.fit_world(0, tmp_path).to_dicts()
    assert pooled["converged"]
    assert pooled["mean"] == pytest.approx(pooled["realised"], abs=0.015)
    assert variable["mean"] < variable["realised"] - 0.015
    assert pooled["log_loss"] < 0.7 * variable["log_loss"]


def test_borrowing_brings_a_small_region_nearer_its_truth():
    errors = [small_region.squared_errors(seed, 0) for seed in range(5)]
    assert np.median([(pooled / variable) ** 0.5 for pooled, variable in errors]) < 0.5


def test_a_small_region_leans_on_the_others_and_a_large_one_does_not():
    borrowed = lend(counts(2000, 40), SPEC)
    assert error_rate(counts(9, 1), borrowed=borrowed)["mean"] < 0.6 * error_rate(counts(9, 1))["mean"]
    assert error_rate(counts(4500, 500), borrowed=borrowed)["mean"] == pytest.approx(0.1, abs=0.005)


def test_a_region_that_truly_differs_is_not_pulled_to_the_others():
    borrowed = lend(counts(20_000, 200), SPEC)
    alike, apart = (fit_misclassification(counts(100, wrong), SPEC, borrowed=borrowed) for wrong in (1, 15))
    assert alike.summary["spreads"]["region_level"] < 0.3 < 0.6 < apart.summary["spreads"]["region_level"]
    assert apart.error_rates()["mean"][-1] == pytest.approx(15 / 115, abs=0.01)


def test_the_regions_spread_is_that_of_exact_evidences():
    table = pl.concat([counts(400, 8, area="here"), counts(400, 40, area="there"), counts(400, 15, area="yon")])
    model, family = Model(table, replace(SPEC, region="area")), load_family(FAMILY)[0]
    logs = np.array(list(itertools.product(np.linspace(-1.5, 2.5, 6), repeat=2)))
    sds = np.exp(logs) * list(REGION_SDS.values())
    rivals = [
        replace(model.given(dict(zip(REGION_SDS, each, strict=True))).alternative(family, ()), log_prior=log_prior)
        for each, log_prior in zip(sds, -((logs / 0.7) ** 2).sum(axis=1) / 2, strict=True)
    ]
    expected = sample_posterior(rivals, seed=0, draws=1000).probabilities @ sds
    assert list(after_pilot(model, family).spreads.values()) == pytest.approx(expected, rel=0.05)


def test_borrowing_equals_a_joint_fit_so_nothing_counts_twice():
    own, others = counts(50, 8, area="here"), counts(900, 30, area="there")
    spec = replace(SPEC, draws=4000)
    borrowing = fit_misclassification(own, spec, borrowed=lend(others, spec))
    joint = fit_misclassification(pl.concat([own, others]), replace(spec, region="area"))
    expected = joint.confusion(pl.DataFrame({"area": ["here"]})).drop("area")
    assert_frame_equal(borrowing.confusion(), expected, abs_tol=0.012)
    assert (borrowing.summary["records"], borrowing.summary["borrowed_records"]) == (116, 1860)
    assert borrowing.evaluation["records"][0] == 116
    assert set(borrowing.parameters["term"]) == {"Intercept"}


def test_what_is_lent_is_counts_alone_in_any_order_and_survives_storage(tmp_path):
    table = pl.concat([counts(3, 1, votes=votes, observer=votes, rain=1) for votes in ("a|b", "b | a")])
    lent = lend(table, SPEC)
    assert lent.columns == ["reported", "verified", "experience", "votes", "(records)"]
    assert lent["(records)"].to_list() == [6, 2, 2, 6]
    lend(table.reverse(), SPEC).write_parquet(tmp_path / "lent.parquet")
    assert_frame_equal(pl.read_parquet(tmp_path / "lent.parquet"), lent)
    with_held_out = pl.concat([table, counts(5, 5, held=True)], how="diagonal")
    assert_frame_equal(lend(with_held_out, replace(SPEC, holdout="held")), lent)


def test_a_nights_records_hardly_shift_what_is_borrowed():
    before = lend(counts(1000, 50), SPEC)
    assert borrowed_shift(before, before, SPEC) == 0 == borrowed_shift(before.clear(), before.clear(), SPEC)
    assert borrowed_shift(before, lend(counts(1030, 53), SPEC), SPEC) < 0.25
    assert borrowed_shift(before, lend(counts(1000, 80), SPEC), SPEC) > 0.25
    assert borrowed_shift(before.clear(), before, SPEC) > 0.25


def test_borrowed_records_do_not_make_up_for_too_few_of_a_regions_own():
    with pytest.raises(TooFewRecordsError):
        fit_misclassification(counts(2, 1), STUDY, borrowed=lend(counts(500, 20), STUDY))


@pytest.fixture(scope="module")
def reviewed():
    rows = [
        ("a", "a", "a", None, False, 400),
        ("b", "b", "b|b", None, False, 400),
        ("a", "b", "b|b|b", None, False, 15),
        ("other", "a", "a|a|a", None, False, 2),
        ("a", None, "b|b", None, False, 30),
        ("a", None, "b", None, False, 10),
        ("a", None, None, "b", True, 3),
        ("a", None, None, None, False, 100),
    ]
    schema = ["reported", "verified", "votes", "revised", "revised_alone", "n"]
    return pl.DataFrame(rows, schema=schema, orient="row").with_columns(experience=1)


def test_dissent_and_a_change_of_mind_count_against_a_report(reviewed):
    def believed(model):
        fit = fit_misclassification(reviewed, replace(STUDY, model=model))
        return fit.predictions.filter(state="a")["probability"].to_list()

    two_against, one_against, changed, unseen = believed("pooled")
    assert two_against < one_against < 0.1
    assert changed < 0.3
    assert 0.8 < unseen < 0.92
    assert min(believed("variable")) > 0.94


def test_held_out_votes_cannot_reach_the_fit_or_its_predictions(reviewed):
    held = reviewed[:3].with_columns(held=True, n=5)
    forged = held.with_columns(votes=pl.lit("other|other"), revised=pl.lit("other"), verified=pl.lit("other"))
    fit, other = (
        fit_misclassification(pl.concat([reviewed, rows], how="diagonal_relaxed"), replace(STUDY, holdout="held"))
        for rows in (held, forged)
    )
    assert_frame_equal(fit.parameters, other.parameters, check_exact=True)
    assert_frame_equal(fit.forecasts.select("doubt"), other.forecasts.select("doubt"), check_exact=True)


def test_scores_allow_for_wrong_reports_being_verified_less_often(reviewed):
    fit = fit_misclassification(reviewed, STUDY)
    doubt = fit.forecasts.filter(predictor="pooled", row=0)["doubt"].item()
    assert doubt == pytest.approx(15 / 415, abs=0.015)


@pytest.mark.parametrize("spec", [SPEC, STUDY])
@pytest.mark.parametrize("votes", ["a|z", "b;b", "A"])
def test_votes_that_cannot_be_read_are_refused(reviewed, spec, votes):
    with pytest.raises(InputError, match="identifications are"):
        fit_misclassification(reviewed.with_columns(votes=pl.lit(votes)), spec)


def test_experts_who_settle_every_dispute_leave_the_rate_where_it_was(reviewed):
    is_disputed = pl.col("verified").is_null() & pl.col("votes").is_not_null()
    settled = reviewed.with_columns(
        verified=pl.when(is_disputed).then(pl.lit("b")).otherwise("verified"), expert=is_disputed
    )
    assert error_rate(settled, STUDY)["mean"] == pytest.approx(error_rate(reviewed, STUDY)["mean"], abs=0.01)


def test_an_experts_verdict_outranks_the_votes(reviewed):
    is_disputed = pl.col("verified").is_null() & pl.col("votes").is_not_null()
    upheld = reviewed.with_columns(
        verified=pl.when(is_disputed).then("reported").otherwise("verified"), expert=is_disputed
    )
    assert error_rate(upheld, STUDY)["mean"] < 0.6 * error_rate(reviewed, STUDY)["mean"]


def test_a_second_opinion_is_given_where_support_is_thin_and_does_not_use_the_verdict(reviewed):
    voteless = reviewed[2].with_columns(votes=None, n=1)
    fit = fit_misclassification(pl.concat([reviewed, voteless], how="vertical_relaxed"), STUDY)
    opinions = dict(fit.second_opinions.filter(state="a").select("row", "probability").rows())
    assert opinions.keys() == {0, 8}
    assert 0.8 < opinions[8] < opinions[0] < 0.9999


def test_observers_spread_is_learnt_and_their_own_effects_are_not_published():
    def spread(wrong_counts):
        table = pl.concat(counts(60 - wrong, wrong, who=f"person {n}") for n, wrong in enumerate(wrong_counts))
        fit = fit_misclassification(table, replace(SPEC, observer="who"))
        assert fit.summary["converged"], fit.summary["problem"]
        assert "person" not in fit.parameters.write_csv() + str(fit.posterior)
        return fit.parameters.filter(process="scale", term="observer")["mean"].item()

    assert spread([6] * 12) < 0.4 < 1 < spread([1, 20] * 6)


@pytest.mark.parametrize(("spread", "low", "high"), [(0, 0, 0.45), (2, 1.3, 2.7)])
def test_with_many_species_the_spread_of_the_pairs_is_learnt(spread, low, high):
    rng, names = np.random.default_rng(0), list("abcdefgh")
    odds = np.exp(rng.normal(-5, spread, (8, 8)) * (1 - np.eye(8)))
    table = pl.DataFrame(
        {"verified": np.repeat(names, 8), "reported": names * 8, "n": rng.poisson(2000 * odds).ravel()}
    )
    model = Model(table, replace(SPEC, classification=""))
    assert low < pair_spreads(model, load_family(FAMILY)[0])["pair"] < high
