import numpy as np
import polars as pl
import pytest
from scipy import stats

from idtrail.errors import InputError, TooFewRecordsError
from idtrail.modeling.bias import measure_bias, sweep_distances
from idtrail.modeling.bias.lookup import with_grid_covariates

EVEN = pl.DataFrame({"z": np.linspace(0, 1, 4001)})


def test_the_index_of_a_known_gap_whatever_the_scale():
    # The upper half alone leaves a triangle of area 1/4 between the curves.
    upper = EVEN.filter(pl.col("z") > 0.5)
    row = measure_bias(upper, EVEN, "z").table.row(0, named=True)
    assert [row["index"], row["gap"]] == pytest.approx([0.5, 0.5], abs=0.002)
    assert row["ks"] == pytest.approx(stats.ks_2samp(upper["z"], EVEN["z"]).statistic)
    flipped = measure_bias(*(table.select(-pl.col("z").exp()) for table in (upper, EVEN)), "z").table
    assert flipped.select("index", "gap").row(0) == pytest.approx((0.5, -0.5), abs=0.002)


def test_a_class_is_the_same_however_its_accent_is_stored():
    assert measure_bias(*(pl.DataFrame({"c": [c]}) for c in ("for\u00eat", "fore\u0302t")), "c").summary["index"] == 0


def test_classes_are_compared_by_their_shares():
    result = measure_bias(
        pl.DataFrame({"c": ["Wood", "wood", "bog", "town"]}), pl.DataFrame({"c": ["wood", "bog"]}), "c"
    )
    assert result.table["index"][0] == 0.25
    assert result.curves.select("class", "sample", "reference").rows() == [
        ("bog", 0.25, 0.5),
        ("town", 0.25, 0),
        ("wood", 0.5, 0.5),
    ]


@pytest.mark.parametrize("size", [40, 3000])
def test_one_random_sample_in_twenty_exceeds_the_chance_level(size):
    rng = np.random.default_rng(0)
    sample, reference = (pl.DataFrame(rng.normal(size=(rows, 200))) for rows in (size, 1000))
    assert 0.015 <= measure_bias(sample, reference, sample.columns).table["is_biased"].mean() <= 0.1


def test_a_site_counts_once_and_rows_without_coordinates_are_counted():
    sample = pl.DataFrame({"lon": [1, 1, 1, 2, None], "lat": 1, "z": [None, 0.25, 0.25, 0.75, 0.9]})
    result = measure_bias(sample, EVEN, "z")
    assert (result.summary["sites"], result.summary["rows_without_coordinates"]) == (2, 1)
    assert result.table["gap"][0] == pytest.approx(0, abs=0.01)


def test_the_cells_of_a_degree_grid_count_by_their_area():
    grid = pl.DataFrame({"lon": range(10)}).join(pl.DataFrame({"lat": np.arange(0.5, 90)}), how="cross")
    even = pl.DataFrame({"lat": np.degrees(np.arcsin(np.linspace(0, 1, 2000))).round(0).clip(0, 90)})
    assert measure_bias(even, grid, "lat").summary["index"] < 0.02
    assert measure_bias(even, grid.drop("lon"), "lat").summary["index"] > 0.2


def test_the_sweep_takes_the_smallest_distance_that_nearly_closes_the_gap(world):
    sweep = sweep_distances(world.sites, world.grid, "elevation", distances=[3, 5, 8, 12, 40], fewest=60)
    allowed = sweep.table.filter(pl.col("sites") >= 60)
    enough = allowed["index"][0] - 0.9 * (allowed["index"][0] - allowed["index"].min())
    assert 0 < sweep.km == allowed.filter(pl.col("index") <= enough)["km"].min()
    assert sweep.table["index"][0] == measure_bias(world.sites, world.grid, "elevation").summary["index"]
    assert sweep.table.filter("is_chosen")["km"].to_list() == [sweep.km]


def test_the_sweep_leaves_an_unbiased_sample_alone(world):
    assert sweep_distances(world.grid.sample(500, seed=0), world.grid, ["elevation", "forest"]).km == 0


def test_bad_input_is_named():
    with pytest.raises(InputError, match='holds "nd" in data row 3'):
        measure_bias(pl.DataFrame({"z": ["1", "2", "nd"]}), EVEN, "z")
    with pytest.raises(InputError, match='no column "w" for a covariate of the study area'):
        measure_bias(EVEN.rename({"z": "w"}), EVEN, "w")
    with pytest.raises(TooFewRecordsError, match="No site"):
        measure_bias(EVEN.clear(), EVEN, "z")
    with pytest.raises(TooFewRecordsError, match="No row of the study area"):
        measure_bias(EVEN, EVEN.clear(), "z")


def test_a_covariate_that_sites_lack_comes_from_the_cell_they_lie_in(caplog):
    grid = pl.DataFrame({"lon": range(4)}).join(pl.DataFrame({"lat": np.arange(4) / 2}), how="cross")
    grid = grid.with_columns(z=10 * pl.col("lon") + pl.col("lat")).filter(pl.col("z") != 21)
    sites = pl.DataFrame({"x": [0.49, 0.51, 3.4, 3.6, 2.0, None], "y": [0.24, 0.26, 1.7, 1.5, 1.0, 1.0]})
    assert with_grid_covariates(sites, grid, ["Z"], None, None)["z"].to_list() == [0, 10.5, 31.5, None, None, None]
    assert "Taken from the grid: z. Rows in none of its cells: 2." in caplog.text
    assert measure_bias(sites, grid, "z").table["sites"][0] == 3
    assert sweep_distances(sites, grid, "z").table["index"][0] == measure_bias(sites, grid, "z").summary["index"]
    scattered = pl.DataFrame(np.random.default_rng(0).random((50, 3)), schema=["lon", "lat", "z"])
    for area in (scattered, grid.select("z"), grid.select("z", x=pl.col("lon") * 1e5 + 1e5, y="lat")):
        with pytest.raises(InputError, match="The records lack z"):
            measure_bias(sites, area, "z")


@pytest.mark.parametrize(("code", "categorical"), [(-9999, ()), (-32768, ()), (-3.4e38, ()), (-9999, "z")])
def test_a_raster_code_for_no_data_is_a_missing_value(code, categorical):
    land = EVEN.select(z=(4 * pl.col("z")).round())
    with_sea = pl.concat([land, land.with_columns(z=float(code))])
    assert measure_bias(land, with_sea, "z", categorical=categorical).summary["index"] == pytest.approx(0)
