"""Covariates that records lack, taken from the grid cells that they lie in."""

import logging
from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy.spatial import KDTree

from idtrail.errors import InputError
from idtrail.modeling.bias.places import locate, locate_if_placed
from idtrail.modeling.bias.reference import forms_grid
from idtrail.modeling.columns import find_column

log = logging.getLogger("idtrail")

# In cells, from a centre. A little over a half, since centres are often written rounded.
_REACH = 0.51


def with_grid_covariates(
    table: pl.DataFrame,
    grid: pl.DataFrame | None,
    names: Sequence[str],
    coordinates: tuple[str, str] | None,
    units: str | None,
) -> pl.DataFrame:
    """The table with those of `names` that only the grid has. They are null for a row that lies in no cell."""
    if grid is None:
        return table
    found = (find_column(grid, name) for name in names if find_column(table, name) is None)
    columns = {column.name: column for column in found if column is not None}
    if not columns:
        return table
    places, cells, listed = (
        locate(table, coordinates, units),
        locate_if_placed(grid, coordinates, units),
        ", ".join(columns),
    )
    if cells is None or cells.units != places.units or not forms_grid(cells) or not cells.is_known.any():
        raise InputError(
            f"The records lack {listed}. Add that to them, or give the study area as a regular grid "
            f"with coordinates in {places.units}, as theirs are."
        )
    known = np.flatnonzero(cells.is_known)
    centres, points = (np.column_stack([each.x, each.y]) for each in (cells[known], places[places.is_known]))
    gaps = [np.diff(np.unique(axis)) for axis in centres.T]
    sides = [np.median(gap) if len(gap) else 1 for gap in gaps]
    nearest = KDTree(centres / sides).query(points / sides, p=np.inf, distance_upper_bound=_REACH)[1]
    cell = np.full(table.height, np.nan)
    cell[places.is_known] = np.append(known, np.nan)[nearest]
    log.warning("Taken from the grid: %s. Rows in none of its cells: %s.", listed, f"{(nearest == len(known)).sum():,}")
    rows = pl.Series(cell, nan_to_null=True).cast(pl.UInt32)
    return table.with_columns(column.gather(rows) for column in columns.values())
