"""Rectangular countries, and the simulated rain that falls on them."""

import math
import random
from dataclasses import dataclass
from datetime import timedelta, timezone
from pathlib import Path

import numpy as np

Point = tuple[float, float]  # longitude, latitude

CELL_DEGREES = 0.1
NODATA = -9999
_WEST, _SOUTH, _EAST, _NORTH = 4, 54, 32, 69


@dataclass(frozen=True)
class Region:
    name: str
    country: str
    place_id: int
    bounds: tuple[float, float, float, float]  # west, south, east, north
    utc_offset_hours: int = 0

    @property
    def time_zone(self) -> timezone:
        return timezone(timedelta(hours=self.utc_offset_hours))

    def random_point(self, rng: random.Random) -> Point:
        west, south, east, north = self.bounds
        return round(rng.uniform(west, east), 6), round(rng.uniform(south, north), 6)


# Edges lie on the 0.2 degree grid that obscures points, so an obscured point stays in its region.
REGIONS = (
    Region("Norway", "NO", 7016, (5.0, 58.0, 12.0, 65.0), 2),
    Region("Denmark", "DK", 8051, (8.0, 54.6, 12.6, 57.8), 2),
    Region("Finland", "FI", 7020, (21.0, 60.0, 31.0, 68.0), 3),
)
ELSEWHERE = Region("Sweden", "SE", 7599, (13.0, 56.0, 18.0, 63.0), 2)


def rainfall_mm(point: Point) -> int:
    """Annual rainfall at the centre of the point's raster cell."""
    longitude, latitude = ((math.floor(degrees / CELL_DEGREES) + 0.5) * CELL_DEGREES for degrees in point)
    return round(1150 - 12 * longitude + 300 * math.sin(1.4 * longitude) + 200 * math.cos(1.7 * latitude))


def wetness(point: Point) -> float:
    """Rainfall on a scale with a mean near 0 and a standard deviation near 1."""
    return (rainfall_mm(point) - 1000) / 270


def obscured(point: Point, rng: random.Random) -> Point:
    """A random point in the same 0.2 degree cell."""
    longitude, latitude = (round((math.floor(degrees * 5) + rng.random()) / 5, 6) for degrees in point)
    return longitude, latitude


def write_rainfall(path: Path) -> None:
    """Write a GeoTIFF. The sea is everything outside the countries, and their westernmost cells."""
    import rasterio

    longitudes = np.arange(_WEST + CELL_DEGREES / 2, _EAST, CELL_DEGREES)
    latitudes = np.arange(_NORTH - CELL_DEGREES / 2, _SOUTH, -CELL_DEGREES)
    cells = np.full((len(latitudes), len(longitudes)), NODATA, dtype=np.int16)
    for region in (*REGIONS, ELSEWHERE):
        west, south, east, north = region.bounds
        rows = (south < latitudes) & (latitudes < north)
        columns = (west + CELL_DEGREES < longitudes) & (longitudes < east)
        cells[np.ix_(rows, columns)] = [[rainfall_mm((x, y)) for x in longitudes[columns]] for y in latitudes[rows]]
    with rasterio.open(
        path,
        "w",
        driver="GTiff",
        height=cells.shape[0],
        width=cells.shape[1],
        count=1,
        dtype=cells.dtype,
        crs="EPSG:4326",
        transform=rasterio.Affine(CELL_DEGREES, 0, _WEST, 0, -CELL_DEGREES, _NORTH),
        nodata=NODATA,
        compress="deflate",
    ) as raster:
        raster.write(cells, 1)
        raster.set_band_description(1, "Simulated annual rainfall (mm)")
