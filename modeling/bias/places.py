"""Where a table's rows lie, on the globe or on a plane."""

import math
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from idtrail.errors import InputError
from idtrail.modeling.bias.spec import DEGREES, UNITS
from idtrail.modeling.columns import as_numbers, find_column, refuse_values, require_column
from idtrail.tabular.tables import plain

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]
type Flags = NDArray[np.bool_]

EARTH_RADIUS_KM = 6371.0
# No projection in km reaches further from its origin than the equator is long.
_MOST_KM = 40_000
_LONGITUDES = ("decimallongitude", "longitude", "lon", "long", "lng")
_LATITUDES = ("decimallatitude", "latitude", "lat")
_EASTINGS = ("coordx", "xcoord", "easting", "x")
_NORTHINGS = ("coordy", "ycoord", "northing", "y")
_USUAL_PAIRS = (*((x, y) for x in _LONGITUDES for y in _LATITUDES), *zip(_EASTINGS, _NORTHINGS, strict=True))


@dataclass(frozen=True)
class Places:
    """NaN where a coordinate is missing. Longitudes run from -180 to under 180, and are 0 at the poles."""

    x: Floats
    y: Floats
    units: str
    columns: tuple[str, str]

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: Ints | Flags) -> Places:
        return replace(self, x=self.x[rows], y=self.y[rows])

    @property
    def is_known(self) -> Flags:
        return ~np.isnan(self.x + self.y)

    def require_units(self, given: str | None) -> None:
        """Before a distance in km is applied. Small numbers were taken for metres only for want of a better guess."""
        if given is None and self.units == "m" and np.nanmax(np.abs([self.x, self.y]), initial=0) < _MOST_KM:
            raise InputError(
                f'The coordinates "{self.columns[0]}" and "{self.columns[1]}" could be metres or km. Give the units. '
                "If they are degrees, name the longitude, then the latitude."
            )

    def points(self) -> Floats:
        """In km, in a space whose straight lines order pairs as the ground does. See `chord`."""
        if self.units != DEGREES:
            return np.column_stack([self.x, self.y]) / (1000 if self.units == "m" else 1)
        longitude, latitude = np.radians(self.x), np.radians(self.y)
        ring = np.cos(latitude)
        unit: Floats = np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])
        return EARTH_RADIUS_KM * unit

    def chord(self, km: float) -> float:
        """The straight line between `points` that are this far apart on the ground."""
        if self.units != DEGREES or km > math.pi * EARTH_RADIUS_KM:
            return km
        return 2 * EARTH_RADIUS_KM * math.sin(km / (2 * EARTH_RADIUS_KM))

    def extent_km(self) -> float:
        """About how far the known places reach, corner to corner."""
        return float(np.linalg.norm(np.ptp(self[self.is_known].points(), axis=0)))

    def sites(self) -> tuple[Ints, Ints]:
        """The first row at each distinct place, and each row's place among those."""
        _, first, site = np.unique(self.x + 1j * self.y, return_index=True, return_inverse=True)
        return first, site


def locate(table: pl.DataFrame, coordinates: tuple[str, str] | None = None, units: str | None = None) -> Places:
    """Read the named columns, or else the usual ones.

    Without `units`, longitude and latitude are degrees. Other names are degrees if most values could be, else metres.
    """
    if units not in (None, *UNITS):
        raise InputError(f'Unknown units "{units}". Choose from: {", ".join(UNITS)}.')
    names = coordinates or usual_columns(table)
    if names is None:
        raise InputError(
            "The table has no longitude and latitude, or x and y. Name its coordinates among these columns: "
            f"{', '.join(table.columns)}."
        )
    x, y = (as_numbers(require_column(table, name, "a coordinate"), "Give a decimal number.") for name in names)
    if plain(x.name) in _LATITUDES or plain(y.name) in _LONGITUDES or x.name == y.name:
        raise InputError(f'The coordinates are "{x.name}" and "{y.name}". Name the longitude, then the latitude.')
    if units is None:
        fits = ((x.abs() <= 360) & (y.abs() <= 90)).drop_nulls()
        units = DEGREES if plain(x.name) in _LONGITUDES or 2 * fits.sum() >= len(fits) else "m"
    east, north = x.to_numpy(), y.to_numpy()
    if units == DEGREES:
        advice = "Correct it, swap the columns, or give the units if they are not degrees."
        refuse_values(y, y.abs() > 90, f"A latitude lies from -90 to 90. {advice}")
        refuse_values(x, (x < -180) | (x > 360), f"A longitude lies from -180 to 360. {advice}")
        east = np.where(east >= 180, east - 360, east) * (np.abs(north) != 90)
    return Places(east, north, units, (x.name, y.name))


def locate_if_placed(table: pl.DataFrame, coordinates: tuple[str, str] | None, units: str | None) -> Places | None:
    """For a table that need not have coordinates, or may name them otherwise than the records do."""
    if coordinates and all(find_column(table, name) is not None for name in coordinates):
        return locate(table, coordinates, units)
    names = usual_columns(table)
    return locate(table, names, None if plain(names[0]) in _LONGITUDES else units) if names else None


def usual_columns(table: pl.DataFrame) -> tuple[str, str] | None:
    spelt = {plain(name): name for name in reversed(table.columns)}
    return next(((spelt[x], spelt[y]) for x, y in _USUAL_PAIRS if x in spelt and y in spelt), None)
