from datetime import date
from unittest import mock

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from idtrail.errors import InputError
from idtrail.modeling.bias import spacing, thin

CENTRES = [(10, 60), (180, 0), (-180, -45), (0, 90), (77, -90), (179.99, 89.9)]


def haversine(points):
    longitude, latitude = np.radians(points.select("lon", "lat").to_numpy().T)
    half = np.sin((latitude - latitude[:, None]) / 2) ** 2
    half += np.cos(latitude) * np.cos(latitude[:, None]) * np.sin((longitude - longitude[:, None]) / 2) ** 2
    return 2 * 6371 * np.arcsin(np.sqrt(half.clip(0, 1)))


def scatter(centre, spread, size, seed):
    rng = np.random.default_rng(seed)
    across = 180 if abs(centre[1]) > 89 else spread
    return pl.DataFrame(
        {
            "lon": (centre[0] + rng.uniform(-across, across, size) + 180) % 360 - 180,
            "lat": rng.normal(centre[1], spread, size).clip(-90, 90),
            "species": rng.choice(["a", "b"], size),
            "few": rng.integers(0, 3, size),
            "many": rng.random(size),
        }
    )[rng.integers(0, size, size)]


@settings(max_examples=120)
@given(
    points=st.builds(
        scatter, st.sampled_from(CENTRES), st.sampled_from([0.01, 0.3, 60]), st.integers(1, 250), st.integers(0, 999)
    ),
    km=st.sampled_from([0.5, 10, 40, 3000, 19_000, 30_000]),
    groups=st.sampled_from([(), "species"]),
    priority=st.sampled_from([None, "few", "many"]),
    is_crowd=st.booleans(),
)
def test_no_kept_pair_is_close_and_each_dropped_point_gave_way_to_one_as_good(points, km, groups, priority, is_crowd):
    # With no room for pairs, these few points take the path of a dense cluster.
    room = {"_PAIRS": 10, "_PAIRS_A_POINT": 0} if is_crowd else {}
    with mock.patch.multiple(spacing, _MOST_PASSES=2, **room):
        keep = thin(points, km=km, groups=groups, priority=priority).to_numpy()
    distances = haversine(points)
    np.fill_diagonal(distances, np.inf)
    if groups:
        distances[points[groups].to_numpy() != points[groups].to_numpy()[:, None]] = np.inf
    assert distances[np.ix_(keep, keep)].min() >= km * (1 - 1e-9)
    rank = points[priority].to_numpy() if priority else np.zeros(len(keep))
    is_blocked_by = (distances < km * (1 + 1e-9)) & (rank >= rank[:, None])
    assert is_blocked_by[np.ix_(~keep, keep)].any(axis=1).all()


def test_a_dense_cluster_never_lists_its_pairs():
    points = pl.DataFrame(np.random.default_rng(0).normal(0, 0.02, (60_000, 2)), schema=["lon", "lat"])
    with mock.patch.object(spacing, "_choose", wraps=spacing._choose) as choose:
        keep = thin(points, km=5)
    assert max(len(call.args[0]) for call in choose.call_args_list) < 3000
    assert 5 < keep.sum() < 30


def test_the_same_seed_keeps_the_same_rows():
    points = scatter((10, 60), 0.3, 500, 0)
    assert thin(points, km=5, seed=3).equals(thin(points, km=5, seed=3))
    assert not thin(points, km=5, seed=3).equals(thin(points, km=5, seed=4))


@pytest.mark.parametrize(("scale", "units"), [(1000, None), (1, "km")])
def test_planar_points_at_exactly_the_distance_both_stay(scale, units):
    points = pl.DataFrame({"x": [600.1, 601.1, 602.1, 602.6], "y": 200.0}) * scale
    assert thin(points, km=1, units=units).sum() == 3


@pytest.mark.parametrize("rule", [{"km": 1}, {"cell": 1}])
def test_rows_without_coordinates_are_counted_and_not_kept(rule, caplog):
    points = pl.DataFrame({"Longitude": [1.0, None, 5.0, float("nan")], "Latitude": [1.0, 2.0, None, 3.0]})
    assert thin(points, **rule).to_list() == [True, False, False, False]
    assert "without coordinates, which are not kept: 3" in caplog.text
    assert thin(points.clear(), **rule).is_empty()


def test_a_cell_holds_its_lower_edge_and_the_date_line_and_poles_are_one_place():
    points = pl.DataFrame(
        {"lon": [0.3, 0.39, 0.29, 180, -180, 10, 50], "lat": [0, 0, 0, 5, 5, 90, 90], "p": [1, 2, 0, 2, 1, 1, 2]},
        strict=False,
    )
    assert thin(points, cell=0.1, priority="p").to_list() == [False, True, True, True, False, False, True]


@pytest.mark.parametrize(
    "values",
    [[5, 20, None], ["5", "20", ""], ["31.12.2019", "01.02.2020", None], [date(2019, 1, 1), date(2020, 1, 1), None]],
)
def test_a_priority_is_a_number_or_a_date_and_an_empty_one_comes_last(values):
    points = pl.DataFrame({"lon": 1.0, "lat": 1.0, "p": values})
    assert thin(points, km=1, priority="p").to_list() == [False, True, False]
    assert thin(points, km=1, priority="p", lowest_first=True).to_list() == [True, False, False]


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"lon": [10], "lat": [120]}, {"km": 1}, "A latitude lies from -90 to 90"),
        ({"x": [10, 11, 9999], "y": [1, 2, 3]}, {"km": 1}, "data row 3"),
        ({"lon": ["10°E"], "lat": [1]}, {"km": 1}, "Give a decimal number"),
        ({"x": [600, 700], "y": [200, 250]}, {"km": 1}, "could be metres or km"),
        ({"x": [-30, -31], "y": [150, 151]}, {"km": 1}, "name the longitude, then the latitude"),
        ({"a": [1], "b": [1]}, {"km": 1}, "Name its coordinates"),
        ({"lon": [1], "lat": [1]}, {"km": 1, "coordinates": ("lat", "lon")}, "the longitude, then the latitude"),
        ({"lon": [1], "lat": [1]}, {"km": float("nan")}, "positive number"),
        ({"lon": [1], "lat": [1]}, {"km": 1, "cell": 1}, "either a distance"),
        ({"lon": [1], "lat": [1], "p": ["good"]}, {"km": 1, "priority": "p"}, "a number or a date"),
    ],
)
def test_bad_input_is_named(columns, options, message):
    with pytest.raises(InputError, match=message):
        thin(pl.DataFrame(columns), **options)


@pytest.mark.parametrize("metres", [10, 100, 250])
def test_a_fine_grid_far_from_the_origin_keeps_every_cell_at_its_own_spacing(metres):
    steps = metres * np.arange(20)
    grid = pl.DataFrame({"x": 500_003 + steps}).join(pl.DataFrame({"y": 9_400_003 + steps}), how="cross")
    assert thin(grid, km=metres / 1000).all()


def test_a_group_is_the_same_however_its_name_is_typed():
    points = pl.DataFrame({"lon": 1.0, "lat": 1.0, "species": ["Loxia sp", "LOXIA\u00a0sp ", "Parus"]})
    assert thin(points, km=1, groups="species").sum() == 2
