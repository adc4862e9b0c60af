"""Choosing a thinning distance by how far it closes the gap to the study area."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from idtrail.modeling.bias.covariates import find_covariates
from idtrail.modeling.bias.index import Gauge, site_values
from idtrail.modeling.bias.lookup import with_grid_covariates
from idtrail.modeling.bias.places import Floats, Places, locate
from idtrail.modeling.bias.reference import read_reference
from idtrail.modeling.bias.spec import as_names, check_seed, check_size
from idtrail.modeling.bias.thinning import thin_places
from idtrail.progress import progress

_ROUND_KM = [round(step * 10.0**power, 3) for power in range(-3, 4) for step in (1, 2, 5)]
_ENOUGH_OF_THE_FALL = 0.9
_FEWEST_SITES, _SMALLEST_SHARE = 30, 0.1


@dataclass(frozen=True)
class Sweep:
    """`km` is the chosen distance, or 0 if thinning does not help. `table` has a row for each one tried, and for 0."""

    km: float
    table: pl.DataFrame


def sweep_distances(
    points: pl.DataFrame,
    reference: pl.DataFrame,
    covariates: str | Sequence[str],
    *,
    categorical: str | Sequence[str] = (),
    distances: Sequence[float] = (),
    fewest: int | None = None,
    seed: int = 0,
    coordinates: tuple[str, str] | None = None,
    units: str | None = None,
) -> Sweep:
    """The smallest distance that gives 90% of the best fall in the bias index, among those that keep `fewest` sites.

    That floor defaults to a tenth of the sites, and at least 30. `distances`, in km, default to round ones
    from a thousandth of the sites' extent to a tenth.
    """
    check_seed(seed)
    for km in distances:
        check_size("thinning distance", km)
    points = with_grid_covariates(points, reference, as_names(covariates) + as_names(categorical), coordinates, units)
    found = find_covariates([points, reference], covariates, categorical)
    gauge = Gauge(found, read_reference(reference, found, coordinates, units))
    values, places = found.read(points, "the records"), locate(points, coordinates, units)
    return sweep_places(values, places, gauge, seed, distances, fewest)


def sweep_places(
    values: Floats, places: Places, gauge: Gauge, seed: int, distances: Sequence[float] = (), fewest: int | None = None
) -> Sweep:
    values, places = site_values(values, places)
    bins = gauge.bins(values)
    before = float(gauge.indices(bins).mean())
    extent = places.extent_km()
    tried = [0.0, *sorted(set(distances) or (km for km in _ROUND_KM if extent / 1000 <= km <= extent / 10))]
    rows = []
    with progress("Trying distances", len(tried), "distances") as advance:
        for km in tried:
            kept = bins[thin_places(places, km, seed)]
            if (kept >= 0).any(axis=0).all():
                rows.append((float(km), len(kept), gauge.indices(kept).mean(), gauge.chance(kept, seed)[1]))
            advance(1)
    floor = max(_FEWEST_SITES, _SMALLEST_SHARE * len(places)) if fewest is None else fewest
    table = pl.DataFrame(rows, schema=["km", "sites", "index", "chance"], orient="row").with_columns(
        effectiveness=1 - pl.col("index") / before if before else 0.0, has_enough_sites=pl.col("sites") >= floor
    )
    fall = pl.col("effectiveness")
    good = table.filter("has_enough_sites").filter(fall >= _ENOUGH_OF_THE_FALL * fall.max(), fall > 0)
    chosen = float(good["km"][0]) if good.height and before > table["chance"][0] else 0.0
    return Sweep(chosen, table.with_columns(is_chosen=pl.col("km") == chosen))
