from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats
from scipy.special import expit

from idtrail.errors import InputError, TooFewRecordsError
from idtrail.modeling.bias import PRESENCE_ONLY, MapSpec, metrics, model_distribution, smooth
from idtrail.modeling.bias.covariates import find_covariates
from idtrail.modeling.bias.days import as_days
from idtrail.modeling.bias.sites import read_sites
from idtrail.modeling.bias.weights import reliability

PLAIN = MapSpec(covariates=["elevation", "forest"], folds=3)
EFFORT = replace(PLAIN, visits="visits", day="day")
RECORDS = replace(PLAIN, response="name", species="Loxia", design=PRESENCE_ONLY)


@pytest.fixture(scope="module")
def fitted(world):
    return model_distribution(world.sites, EFFORT, world.grid)


@pytest.fixture(scope="module")
def records(world):
    """Simulated records of a target group, nearly all from the lowlands."""
    rng, effort = np.random.default_rng(0), expit(-1 - 2 * world.grid["elevation"].to_numpy())
    cells = world.grid[rng.choice(len(effort), 2000, p=effort / effort.sum())]
    return cells.with_columns(name=np.where(rng.random(2000) < cells["truth"].to_numpy() / 2, "Loxia", "Parus"))


def error(fit, variant):
    return ((fit.maps[variant] - fit.maps["truth"]) ** 2).mean() ** 0.5


def agreement(fit, variant):
    return fit.maps.select(pl.corr(variant, "truth", method="spearman")).item()


def test_weights_move_the_map_towards_the_truth_and_take_effort_out(fitted):
    assert error(fitted, "weighted") < 0.7 * error(fitted, "none")
    before, after = fitted.effort_importance.filter(covariate="effort")["importance"]
    assert after < before / 2
    assert fitted.maps["weighted_minus_none"].equals(fitted.maps["weighted"] - fitted.maps["none"])


def test_every_variant_is_scored_on_the_same_rows(fitted):
    assert fitted.held_out["row"].to_list() == list(range(1200))
    for variant, auc, brier in fitted.scores.select("variant", "auc", "brier").rows():
        folds = fitted.held_out.partition_by("fold")
        pairs = [(fold.filter(present=1)[variant], fold.filter(present=0)[variant]) for fold in folds]
        assert auc == pytest.approx(np.mean([stats.mannwhitneyu(a, b).statistic / len(a) / len(b) for a, b in pairs]))
        assert brier == pytest.approx(np.mean([((fold[variant] - fold["present"]) ** 2).mean() for fold in folds]))


def test_folds_are_whole_blocks_with_like_numbers_of_presences(fitted, world):
    side = 1000 * fitted.summary["block_km"]
    sites = world.sites.with_columns(fitted.held_out["fold"], (pl.col("x", "y") - pl.col("x", "y").min()) // side)
    assert sites.group_by("x", "y").agg(pl.n_unique("fold"))["fold"].max() == 1
    presences = sites.group_by("fold").agg(pl.sum("present"))["present"]
    assert presences.max() < 1.25 * presences.min()


@pytest.mark.parametrize("spec", [EFFORT, replace(PLAIN, design=PRESENCE_ONLY)], ids=["absences", "records"])
def test_held_out_outcomes_reach_no_fit_weight_or_thinning(world, spec):
    sites, spec = world.sites.head(400).with_columns(part=pl.col("x") > 60_000), replace(spec, fold="part")
    flipped = sites.with_columns(present=pl.when("part").then(1 - pl.col("present")).otherwise("present"))
    first, second = (model_distribution(table, spec, world.grid).held_out.drop("present") for table in (sites, flipped))
    assert first.filter(fold=1).equals(second.filter(fold=1))
    assert not first.filter(fold=0).equals(second.filter(fold=0))


def test_a_target_group_undoes_the_bias_that_a_random_background_keeps(records, world):
    fit = model_distribution(records, RECORDS, world.grid)
    assert fit.summary["recommended"] == "target_group"
    assert agreement(fit, "target_group") > 0.9
    assert agreement(fit, "none") < 0.6


def test_probabilities_undo_misidentification(records, world):
    is_wrong = (pl.col("name") == "Parus") & (pl.col("forest") < -0.5) & (pl.int_range(pl.len()) % 2 == 0)
    reported = records.with_columns(reported=(pl.col("name") == "Loxia") | is_wrong)
    chance = (pl.col("name") == "Loxia").mean().over("reported", pl.col("forest") < -0.5)
    spec = replace(PLAIN, design=PRESENCE_ONLY, variants="target_group")
    naive, judged = (
        model_distribution(reported.with_columns(chance=chance), replace(spec, response=name), world.grid)
        for name in ("reported", "chance")
    )
    assert agreement(naive, "target_group") < 0.6 < 0.85 < agreement(judged, "target_group")


def test_repeating_a_name_at_a_site_changes_nothing_and_fits_repeat_exactly(records):
    spec = replace(RECORDS, variants="target_group")
    once, again = (
        model_distribution(table, spec) for table in (records, pl.concat([records, *[records.head(9)] * 30]))
    )
    assert once.held_out.equals(again.held_out)


def test_one_species_alone_is_scored_against_the_background(records, world):
    fit = model_distribution(records.filter(name="Loxia"), RECORDS, world.grid)
    assert (fit.summary["variants"], fit.summary["scored_against"]) == (["none", "thinned"], "background")
    assert fit.scores["auc"].min() > 0.6


def test_classes_matter_noise_does_not_and_novel_cells_are_flagged(world):
    cover = pl.when(pl.col("truth") > 0.5).then(pl.lit("wood")).otherwise(pl.lit("field"))
    sites = world.sites.with_columns(cover=cover, noise=np.random.default_rng(0).random(1200))
    fit = model_distribution(sites, replace(PLAIN, covariates=["cover", "noise"], variants="none"))
    cover, noise = fit.importance["importance"]
    assert cover > 0.1 > 0.03 > abs(noise)
    cells = fit.predict(
        pl.DataFrame({"cover": ["Wood", "field", "ice", "wood", "wood"], "noise": [0.5, 0.5, 0.5, 2, None]})
    )
    assert cells["none"][0] > cells["none"][1] + 0.15
    assert cells["is_novel"].to_list() == [False, False, True, True, False]
    assert cells["none"].is_null().to_list() == [False] * 4 + [True]


def test_single_visits_are_combined_and_rows_left_out_are_counted():
    visits = pl.DataFrame(
        {
            "lon": [0, 0, 0, 0, 1, 2, 3, None, 4],
            "lat": 0,
            "z": [1, 1, 1, 1, 2, 3, 4, 5, None],
            "year": [1, 1, 1, 2, 1, 1, 1, 1, 1],
            "day": [10, 20, 60, 30, 30, 30, 30, 30, 30],
            "present": [0, 3, 0, 0, 1, 0, 0, 1, 1],
        }
    )
    fit = model_distribution(visits, MapSpec(covariates="z", per="year", day="day", variants="weighted"))
    assert fit.summary["left_out"] == {"no coordinates": 1, "no z": 1}
    assert fit.training.sites.effort[:2].tolist() == [[3, 20], [1, 30]]
    assert fit.held_out["present"].to_list() == [1, 0, 1, 0, 0]


def test_a_season_over_new_year_is_counted_through():
    assert as_days(pl.Series(["2021-12-30", "2022-01-02", None])).to_list() == [364, 368, None]
    assert as_days(pl.Series([44197.0, 44228.0])).to_list() == [1, 32]
    assert as_days(pl.Series([100, 150, 200])).to_list() == [100, 150, 200]


@settings(max_examples=25)
@given(size=st.integers(0, 14), seed=st.integers(0, 999), design=st.sampled_from([PRESENCE_ONLY, None]))
def test_a_tiny_table_is_fitted_or_called_too_small(size, seed, design):
    rng = np.random.default_rng(seed)
    table = pl.DataFrame(rng.integers(0, 4, (size, 4)), schema=["lon", "lat", "z", "n"], orient="row")
    table = table.with_columns(present=rng.choice([0, 0, 0.4, 1], size))
    try:
        fit = model_distribution(
            table, MapSpec(covariates="z", design=design, visits=None if design else "n", folds=2), table
        )
    except TooFewRecordsError:
        assert size < 14 or table["present"].sum() < 4
    else:
        assert fit.scores["auc"].is_between(0, 1).all()
        assert all(fit.maps[name].is_between(0, 1).all() for name in fit.summary["variants"])


@given(at_best=st.floats(0.01, 0.99), detectability=st.floats(0.05, 1))
def test_a_weight_restores_the_odds_at_the_best_effort(at_best, detectability):
    seen = np.array(at_best * detectability)
    assert seen / (reliability(seen, np.array(at_best)) * (1 - seen)) == pytest.approx(at_best / (1 - at_best))


def test_scores_of_a_worked_example():
    present = np.array([1.0, 0, 1, 0, 0])
    found = metrics.scores(np.array([0.9, 0.6, 0.4, 0.4, 0.0]), present, 1 - present, 0.5, balanced=True)
    assert found == pytest.approx({"auc": 4.5 / 6, "tss": 1 / 2 - 1 / 3, "brier": (0.37 / 2 + 0.52 / 3) / 2})


def test_the_smooth_model_is_the_penalised_optimum(world):
    values, present = world.sites.select("elevation", "forest").to_numpy(), world.sites["present"].to_numpy()
    model = smooth.fit_smooth(values, present, np.ones(1200), [False, False])

    def loss(slopes):
        likelihood = stats.bernoulli.logpmf(present, expit(model.terms(values) @ slopes)).sum()
        return smooth.PENALTY * (slopes[1:] ** 2).sum() / 2 - likelihood

    assert model.slopes == pytest.approx(optimize.minimize(loss, np.zeros(5)).x, abs=1e-3)


@pytest.mark.parametrize(
    ("change", "options", "kind", "message"),
    [
        ({"present": 0}, {}, TooFewRecordsError, "needs presences"),
        ({"present": 1}, {}, TooFewRecordsError, "presence-only"),
        ({"present": 1.5}, {}, InputError, "probabilities from 0 to 1"),
        ({"present": pl.lit("Loxia")}, {}, InputError, "say which is the species"),
        ({"forest": None}, {}, TooFewRecordsError, "Rows with no forest: 1,200"),
        ({"forest": 1, "elevation": 2}, {}, TooFewRecordsError, "No covariate varies"),
        ({}, {"variants": "weighted"}, InputError, "Name the column of visits"),
        ({}, {"variants": "none", "design": PRESENCE_ONLY}, InputError, "Give a grid"),
        ({}, {"response": "y"}, InputError, "cannot be a coordinate"),
        ({"x": pl.col("x") / 100, "y": pl.col("y") / 100}, {"block_km": 20}, InputError, "metres or km"),
        ({}, {"block_km": 5000}, TooFewRecordsError, "smaller blocks"),
    ],
)
def test_what_cannot_be_fitted_is_named(world, change, options, kind, message):
    with pytest.raises(kind, match=message):
        model_distribution(world.sites.with_columns(**change), replace(PLAIN, **options))


def test_covariates_taken_from_the_grid_give_the_same_model(world):
    spec, bare = replace(PLAIN, variants="none", folds=2), world.sites.drop("forest")
    given, taken = (model_distribution(table, spec, world.grid) for table in (world.sites, bare))
    assert given.held_out.equals(taken.held_out)
    assert given.score(world.sites, "present").equals(taken.score(bare, "present"))


def test_doubts_about_one_species_are_no_target_group(world):
    rng, truth = np.random.default_rng(0), world.grid["truth"].to_numpy()
    records = world.grid[rng.choice(len(truth), 300, p=truth / truth.sum())].with_columns(
        present=rng.uniform(0.8, 1, 300)
    )
    fit = model_distribution(records, replace(PLAIN, design=PRESENCE_ONLY, km=0, folds=2), world.grid)
    assert agreement(fit, fit.summary["recommended"]) > 0.8


def test_a_record_of_absence_is_no_presence():
    table = pl.DataFrame(
        {"lon": range(6), "lat": 0, "z": range(6), "name": ["Loxia", "\uff2coxia", "Loxia", "Loxia"] + ["Parus"] * 2}
    )
    table = table.with_columns(occurrenceStatus=pl.Series(["PRESENT", None, "ABSENT", "absent", "PRESENT", "PRESENT"]))
    spec, covariates = replace(RECORDS, covariates="z"), find_covariates([table], "z", ())
    sites, left_out = read_sites(table, spec, covariates)
    assert (sites.present.tolist(), left_out) == ([1, 1, 0, 0], {"the status absent": 2})
    sites, left_out = read_sites(table, replace(spec, design="presence-absence"), covariates)
    assert (sites.present.tolist(), left_out) == ([1, 1, 0, 0, 0, 0], {})
