"""Thinning records by distance or by cell."""

import logging
from collections.abc import Sequence

import numpy as np
import polars as pl

from idtrail.errors import InputError
from idtrail.modeling.bias.covariates import as_labels
from idtrail.modeling.bias.days import as_times
from idtrail.modeling.bias.places import Flags, Ints, Places, locate
from idtrail.modeling.bias.spacing import spaced
from idtrail.modeling.bias.spec import DEGREES, as_names, check_seed, check_size
from idtrail.modeling.columns import as_text, refuse_values, require_column

log = logging.getLogger("idtrail")


def thin(
    points: pl.DataFrame,
    *,
    km: float | None = None,
    cell: float | None = None,
    groups: str | Sequence[str] = (),
    priority: str | None = None,
    lowest_first: bool = False,
    seed: int = 0,
    coordinates: tuple[str, str] | None = None,
    units: str | None = None,
) -> pl.Series:
    """A `keep` flag for each row, which is false where a row has no coordinates.

    With `km`, no two kept rows of a group are closer than that, and no other row could be added. With `cell`, a
    side in the coordinates' own units, each cell keeps one row of each group. A row gives way only to one whose
    `priority`, a number or a date, is at least as high (or as low, with `lowest_first`). Empty priorities come last.
    """
    if (km is None) == (cell is None):
        raise InputError("Give either a distance in km or a cell size to thin by.")
    check_size("thinning distance", km or None)
    check_size("cell size", cell)
    check_seed(seed)
    places = locate(points, coordinates, units)
    if km:
        places.require_units(units)
    group, ranks = group_codes(points, groups), _ranks(points, priority, lowest_first)
    if missing := int((~places.is_known).sum()):
        log.warning("Rows without coordinates, which are not kept: %s.", f"{missing:,}")
    if km is not None:
        return pl.Series("keep", thin_places(places, km, seed, group, ranks))
    assert cell is not None
    return pl.Series("keep", _one_a_cell(places, cell, seed, group, ranks))


def thin_places(places: Places, km: float, seed: int, group: Ints | None = None, ranks: Ints | None = None) -> Flags:
    """Lower ranks are kept first. A distance of zero keeps every known place."""
    if not km:
        return places.is_known
    rows, chord = np.flatnonzero(places.is_known), places.chord(km)
    points = places[rows].points()
    if group is not None and group.any():
        # One more axis, along which the groups are out of each other's reach.
        points = np.column_stack([points, 2 * chord * group[rows]])
    keep = np.zeros(len(places), dtype=bool)
    ranked = np.zeros_like(rows) if ranks is None else ranks[rows]
    keep[rows[spaced(points, chord, ranked, np.random.default_rng(seed))]] = True
    return keep


def group_codes(table: pl.DataFrame, groups: str | Sequence[str]) -> Ints:
    """A number for each combination of values, in any letter case. An empty value is a group of its own."""
    found = (as_labels(require_column(table, name, "a group")) for name in as_names(groups))
    columns = {str(at): column for at, column in enumerate(found)}
    if not columns:
        return np.zeros(table.height, dtype=np.int64)
    return pl.DataFrame(columns).select(pl.struct(pl.all()).rank("dense")).to_series().to_numpy().astype(np.int64) - 1


def _ranks(table: pl.DataFrame, priority: str | None, lowest_first: bool) -> Ints:
    if priority is None:
        return np.zeros(table.height, dtype=np.int64)
    values = require_column(table, priority, "the priority")
    if values.dtype.is_float():
        values = values.fill_nan(None)
    elif not (values.dtype.is_numeric() or values.dtype.is_temporal() or values.dtype == pl.Boolean):
        text = as_text(values)
        values = max(text.cast(pl.Float64, strict=False).fill_nan(None), as_times(text), key=pl.Series.count)
        refuse_values(text, text.is_not_null() & values.is_null(), "A priority is a number or a date.")
    return values.rank("dense", descending=not lowest_first).fill_null(table.height + 1).to_numpy().astype(np.int64)


def _one_a_cell(places: Places, side: float, seed: int, group: Ints, ranks: Ints) -> Flags:
    """Cells have a corner at zero, and hold their western and southern edges. The top row also holds the pole."""
    north = np.minimum(places.y, 90 - side / 1000) if places.units == DEGREES else places.y
    # 0.3 / 0.1 falls just short of 3.
    column, row = (np.floor(values / side + 1e-9) for values in (places.x, north))
    order = np.random.default_rng(seed).permutation(len(places))
    order = order[np.argsort(ranks[order], kind="stable")]
    cells = pl.DataFrame({"column": column[order], "row": row[order], "group": group[order]})
    keep = np.zeros(len(places), dtype=bool)
    keep[order] = cells.select(pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy()
    return keep & places.is_known
