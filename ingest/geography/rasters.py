"""Reading a GeoTIFF at points, a tile at a time, in whatever coordinate system it has."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import pyproj
import rasterio
from numpy.typing import NDArray
from rasterio.windows import Window

from idtrail.errors import SettingsError
from idtrail.settings.studies import Covariate

type Floats = NDArray[np.float64]

TILE_CELLS = 512
# The search for a valid cell reaches at most this many cells, which bounds its memory on fine rasters.
MAX_REACH_CELLS = 1_000
_EARTH = pyproj.Geod(ellps="WGS84")


@contextmanager
def open_raster(path: Path, label: str) -> Iterator[rasterio.DatasetReader]:
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            rasterio.Env(GDAL_CACHEMAX=64 << 20),
            rasterio.open(path, driver="GTiff") as raster,
        ):
            if raster.crs is None:
                raise SettingsError(f"{label} states no coordinate system. Save it with one.")
            yield raster
    except rasterio.errors.RasterioIOError as error:
        raise SettingsError(f"{label} is not a GeoTIFF that can be read; it may be truncated.") from error


def sample_raster(path: Path, label: str, covariate: Covariate, points: pl.DataFrame) -> pl.DataFrame:
    """For each `longitude` and `latitude`: `value`, `distance_m` to the cell it came from, and `cell_size_m`.

    A point on a cell without data takes the nearest cell with data, if that is near enough. Otherwise it is null.
    """
    with open_raster(path, label) as raster:
        if covariate.band > raster.count:
            raise SettingsError(f"{label} has {raster.count} band(s), so it has no band {covariate.band}.")
        column, row, width_m, height_m = locate_points(
            raster, points["longitude"].to_numpy(), points["latitude"].to_numpy()
        )
        value, distance = np.full(len(points), np.nan), np.full(len(points), np.nan)
        reach_m = 1000 * covariate.max_distance_km
        reach = np.minimum(np.ceil(reach_m / np.minimum(width_m, height_m)), MAX_REACH_CELLS)
        is_near = (column >= -reach) & (column < raster.width + reach) & (row >= -reach) & (row < raster.height + reach)
        tiles = pl.DataFrame({"x": column // TILE_CELLS, "y": row // TILE_CELLS}).with_row_index().filter(is_near)
        for x, y, members in tiles.group_by("x", "y").agg("index").iter_rows():
            at = np.array(members)
            left, top = int(x) * TILE_CELLS, int(y) * TILE_CELLS
            cells = _read(raster, covariate.band, left, top, TILE_CELLS)
            value[at] = cells[(row[at] - top).astype(int), (column[at] - left).astype(int)]
            distance[at] = 0
            at = at[np.isnan(value[at])]
            if len(at) and reach_m:
                margin = int(reach[at].max())
                cells = _read(raster, covariate.band, left - margin, top - margin, TILE_CELLS + 2 * margin)
                offsets = np.column_stack([column[at] - left + margin, row[at] - top + margin])
                value[at], distance[at] = _nearest(cells, offsets, np.column_stack([width_m[at], height_m[at]]))
        is_valid = (distance <= reach_m) & ~np.isnan(value)
        value = value * raster.scales[covariate.band - 1] + raster.offsets[covariate.band - 1]
    return pl.DataFrame(
        {
            "value": np.where(is_valid, value, np.nan),
            "distance_m": np.where(is_valid, distance, np.nan),
            "cell_size_m": np.maximum(width_m, height_m),
        }
    ).fill_nan(None)


def locate_points(
    raster: rasterio.DatasetReader, longitude: Floats, latitude: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Each point's fractional column and row, and the width and height of a cell there in metres."""
    project = pyproj.Transformer.from_crs("EPSG:4326", raster.crs.to_wkt(), always_xy=True)
    x, y = project.transform(longitude, latitude)
    if raster.crs.is_geographic and raster.bounds.right > 181:
        x = np.where(x < raster.bounds.left, x + 360, x)
    with np.errstate(invalid="ignore"):
        column, row = ~raster.transform @ (x, y)
    a, b, _, d, e, _ = raster.transform[:6]
    sides = []
    for dx, dy in ((a, d), (b, e)):
        across_longitude, across_latitude = project.transform(x + dx, y + dy, direction="INVERSE")
        sides.append(_EARTH.inv(longitude, latitude, across_longitude, np.clip(across_latitude, -90, 90))[2])
    return column, row, np.maximum(sides[0], 1e-3), np.maximum(sides[1], 1e-3)


def _read(raster: rasterio.DatasetReader, band: int, left: int, top: int, size: int) -> Floats:
    """A square of cells, NaN where there is no data or no raster."""
    cells = np.full((size, size), np.nan)
    x0, y0 = max(left, 0), max(top, 0)
    x1, y1 = min(left + size, raster.width), min(top + size, raster.height)
    if x0 < x1 and y0 < y1:
        part = raster.read(band, window=Window(x0, y0, x1 - x0, y1 - y0), masked=True)
        cells[y0 - top : y1 - top, x0 - left : x1 - left] = part.astype(np.float64).filled(np.nan)
    return np.where(np.isfinite(cells), cells, np.nan)


def _nearest(cells: Floats, points: Floats, sides_m: Floats) -> tuple[Floats, Floats]:
    """The value of the valid cell whose edge is nearest to each point, and the distance to that edge."""
    from scipy.ndimage import binary_erosion
    from scipy.spatial import KDTree

    is_valid = ~np.isnan(cells)
    rows, columns = np.nonzero(is_valid & ~binary_erosion(is_valid))
    if not len(rows):
        return np.full(len(points), np.nan), np.full(len(points), np.nan)
    centres = np.column_stack([columns, rows]) + 0.5
    # Cells change shape across a tile, so the tree only shortlists. Each point's own cell sides decide.
    typical = np.median(sides_m, axis=0)
    _, shortlist = KDTree(centres * typical).query(points * typical, k=list(range(1, min(16, len(rows)) + 1)))
    gaps = np.maximum(np.abs(centres[shortlist] - points[:, None]) - 0.5, 0) * sides_m[:, None]
    distances = np.hypot(gaps[..., 0], gaps[..., 1])
    best = shortlist[np.arange(len(points)), distances.argmin(axis=1)]
    return cells[rows[best], columns[best]], distances.min(axis=1)
