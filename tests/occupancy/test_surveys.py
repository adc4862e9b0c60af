"""Reading long and wide tables, and the simulator."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.special import logit

from idtrail.errors import InputError, TooFewRecordsError
from idtrail.modeling.occupancy import OccupancySpec, Survey, from_wide, simulate_occupancy
from idtrail.modeling.occupancy.model import Model

LONG = pl.DataFrame({"site": [*"aabbcc"], "detected": [1, 0, 0, 0, 1, 1], "x": [1, 1, 2, 2, 3, 3]})
NOT_CHECKED = [None] * 5


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"detected": [1, 0, 3, 0, 1, 1]}, {}, 'holds "3" in data row 3'),
        ({"detected": [1, 0, 0.5, 0, 1, 1]}, {}, 'holds "0.5" in data row 3'),
        ({"detected": [2, 0, 0, 0, 1, 1]}, {"three_state": False}, "three-state"),
        ({"site": [*"aabbc", None]}, {}, "is empty in data row 6"),
        ({"method": ["auto"] * 5 + ["camera"]}, {}, 'holds "camera" in data row 6'),
        ({"method": ["auto"] * 5 + [None]}, {}, "is empty in data row 6"),
        ({"count": [1, 1, 1, -1, 1, 1]}, {}, "whole numbers"),
        ({"count": [1, 1, 1, None, 1, 1]}, {}, "is empty in data row 4"),
        ({"count": [4, 0, 0, 0, 2, 1]}, {}, "as if it counted animals"),
        ({"count": [1, 1, 2, 2, 3, 3]}, {"det": "Count"}, "To use it as a covariate, rename it"),
        ({"Year": [2020, 2020, 2020, 2021, 2021, 2021]}, {}, "Site b .* --season Year"),
        ({"x": [1, 1, 2, 5, 3, 3]}, {"occ": "x"}, "varies within site b"),
        ({"x": [*"1122", "oak", "3"]}, {"det": "x"}, r'"oak" in data row 5.*C\(x\)'),
        ({}, {"fp": "w"}, 'no column "w"'),
        ({}, {"occ": "open(x)"}, "cannot be used"),
        ({"true_seen": [1, *NOT_CHECKED]}, {}, 'no column "false_seen"'),
        ({"true_seen": [1, *NOT_CHECKED], "false_seen": [None] * 6}, {}, "Fill both"),
        ({"true_seen": [0, *NOT_CHECKED], "false_seen": [0, *NOT_CHECKED]}, {}, "On a checked occasion"),
        ({"true_seen": [1, *NOT_CHECKED], "false_seen": [0, *NOT_CHECKED]}, {"fp": "none"}, "Checked occasions"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(columns, options, message):
    table = LONG.with_columns(pl.Series(name, values, strict=False) for name, values in columns.items())
    with pytest.raises(InputError, match=message):
        Model(table, OccupancySpec(**options))


@pytest.mark.parametrize(
    "table",
    [
        LONG.clear(),
        LONG.head(2),
        LONG.gather_every(2),
        LONG.with_columns(detected=0),
        LONG.with_columns(detected=None),
        LONG.with_columns(method=pl.lit("verified")),
    ],
)
def test_a_table_with_nothing_to_learn_from_is_too_few(table):
    with pytest.raises(TooFewRecordsError):
        Model(table, OccupancySpec())


def test_years_are_split_or_pooled_only_when_asked():
    years = pl.concat(LONG.with_columns(year=year) for year in (2020, 2021))
    sites = [Model(years, OccupancySpec(season=season)).occasions.site_names.height for season in ("year", "None")]
    assert sites == [6, 3]
    # Each site has results from one year alone.
    once = years.with_columns(pl.when((pl.col("site") == "a") == (pl.col("year") == 2020)).then("detected"))
    assert Model(once, OccupancySpec()).occasions.by_site().tolist() == [2, 2, 2]


def test_a_sites_covariate_that_is_given_once_serves_every_formula():
    once = LONG.with_columns(x=pl.Series([1, None, None, 2, 3, None]))
    full, sparse = (Model(table, OccupancySpec(occ="x", fp="x")) for table in (LONG, once))
    assert sparse.occasions_lacking == 0
    np.testing.assert_array_equal(sparse.tallies.design.toarray(), full.tallies.design.toarray())


def test_spellings_do_not_change_what_is_read():
    clean = LONG.with_columns(method=pl.Series(["auto"] * 5 + ["verified"]))
    typed = pl.DataFrame(
        {
            "Site": ["a", "a ", *"bbcc"],
            "DETECTED": ["Yes", "no", "FALSE", "0.0", "1", "true"],
            "Method": ["Auto", "AUTO ", "automated", "auto", "auto", "Verified"],
        }
    )
    first, second = (Model(table, OccupancySpec()).tallies for table in (clean, typed))
    assert (first.if_occupied != second.if_occupied).nnz == 0
    assert first.is_certain.tolist() == second.is_certain.tolist() == [False, False, True]


def test_a_wide_table_becomes_the_long_one():
    wide = pl.DataFrame(
        {
            "x1": [5, 6],
            "x2": [7, 8],
            "Y.1": [1, None],
            "Y.2": [0, 1],
            "wind_1": [1, 2],
            "wind_2": [3.0, 4.5],
            "ver1": [None, 1],
        }
    )
    expected = pl.DataFrame(
        [
            (1, "auto", 1, 1, 1.0, 5),
            (1, "auto", 2, 0, 3.0, 5),
            (2, "auto", 2, 1, 4.5, 6),
            (2, "verified", 1, 1, None, 6),
        ],
        ["site", "method", "occasion", "detected", "wind", "x1"],
        orient="row",
    )
    long = from_wide(wide, OccupancySpec(occ="x1", det="wind")).drop_nulls("detected")
    assert_frame_equal(long.select(expected.columns), expected, check_row_order=False, check_dtypes=False)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"site": [1, 1], "y1": [0, 1], "y2": [0, 1]}, "one row a site"),
        ({"visit1": [0, 1], "visit2": [0, 1]}, "name the stem"),
        ({"y1": [0, 1], "auto1": [0, 1]}, "auto or y"),
        ({"y1": [0, 1], "y2": [0, 1], "Count": [3, 5]}, 'cannot have a column "count"'),
        ({"y1": [0, 1], "y01": [0, 1]}, "same occasion"),
        ({"y1": [0, 1], "y2": [0, 7]}, '"y2" holds "7" in data row 2'),
    ],
)
def test_an_unclear_wide_table_is_refused(columns, message):
    with pytest.raises(InputError, match=message):
        from_wide(pl.DataFrame(columns))


def simulated(**settings):
    table, truth = simulate_occupancy(Survey(nsite=8000, nocc=4, **settings))
    return table.join(truth.sites, on="site"), truth.sites["false_positive"].to_numpy()


def test_the_homogeneous_survey_has_its_stated_rates():
    table, rates = simulated()
    shares = table.group_by("method", "occupied").agg(pl.mean("detected")).sort("method", "occupied")["detected"]
    np.testing.assert_allclose(shares, [0.05, 0.6, 0, 0.6], atol=0.02)
    assert table.filter(method="verified").height / 3 == pytest.approx(0.3 * 8000, rel=0.05)
    np.testing.assert_allclose(logit(table["psi"]), -0.8 * table["x"], atol=1e-9)
    np.testing.assert_allclose(rates, 0.05)
    assert set(table["w"]) == {0}


def test_the_regimes_spread_the_rates_as_stated():
    assert logit(simulated(sigma_p10=1.5)[1]).std() == pytest.approx(1.5, rel=0.03)
    rates = simulated(p10=0.2, p10_conc=2, sigma_p10=9)[1]
    assert (rates.mean(), rates.var()) == pytest.approx((0.2, 0.2 * 0.8 / 3), rel=0.05)
    table, _ = simulated(conf_effect=1.5, conf_cor=0.7)
    assert np.corrcoef(table["w"], table["x"])[0, 1] == pytest.approx(0.7, abs=0.02)
    np.testing.assert_allclose(logit(table["false_positive"]), logit(0.05) + 1.5 * table["w"], atol=1e-8)


def test_checks_find_false_observations_at_occupied_sites_too():
    table = simulated(p10=0.2, frac_confirmed=0.3)[0].filter(method="auto", occupied=True)
    found = (
        table["true_seen"].is_not_null().mean(),
        *table.select("true_seen", "false_seen", "detected").mean().row(0),
    )
    np.testing.assert_allclose(found, [0.3, 0.6, 0.2, 1 - 0.4 * 0.8], atol=0.02)


def test_verifying_more_adds_to_the_same_survey():
    few, many = (simulate_occupancy(Survey(frac_verified=share))[0] for share in (0.1, 0.5))
    assert few.join(many, on=few.columns, how="anti", nulls_equal=True).is_empty()
    assert many.height > few.height


@pytest.mark.parametrize("settings", [{"psi": 1}, {"nocc": 0}, {"conf_cor": 2}, {"b1": np.nan}, {"nsite": 10**9}])
def test_an_impossible_survey_is_refused(settings):
    with pytest.raises(InputError):
        Survey(**settings)
