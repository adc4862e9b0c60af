"""The study area as a table: every cell of a grid, or random points."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from idtrail.errors import TooFewRecordsError
from idtrail.modeling.bias.covariates import Covariates
from idtrail.modeling.bias.places import Floats, Places, locate_if_placed
from idtrail.modeling.bias.spec import DEGREES

# A masked grid fills at least this much of the lattice of its distinct coordinates. Random points fill far less.
_GRID_FILL = 0.1


@dataclass(frozen=True)
class Reference:
    values: Floats
    areas: Floats
    places: Places | None
    is_grid: bool


def read_reference(
    table: pl.DataFrame, covariates: Covariates, coordinates: tuple[str, str] | None, units: str | None
) -> Reference:
    """The cells of a grid in degrees shrink towards the poles, and count for that much less."""
    values, places = covariates.read(table, "the study area"), locate_if_placed(table, coordinates, units)
    for name, column in zip(covariates.names, values.T, strict=True):
        if np.isnan(column).all():
            raise TooFewRecordsError(f'No row of the study area has a value of "{name}". Leave that covariate out.')
    areas, is_grid = np.ones(table.height), places is not None and forms_grid(places)
    if places is not None and is_grid and places.units == DEGREES:
        areas = np.nan_to_num(np.cos(np.radians(places.y)))
    return Reference(values, areas, places, is_grid)


def forms_grid(places: Places) -> bool:
    lattice = len(np.unique(places.x)) * len(np.unique(places.y))
    return len(places) >= _GRID_FILL * lattice and len(places) > 1 / _GRID_FILL
