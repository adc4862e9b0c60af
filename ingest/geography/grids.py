"""The places at which to predict: a raster's cells near records, or points spread over a region."""

from pathlib import Path

import numpy as np
import polars as pl
import pyproj
import shapely

from idtrail.ingest.geography.rasters import locate_points, open_raster


def cells_near(path: Path, points: pl.DataFrame, reach_m: float, most: int) -> pl.DataFrame:
    """`longitude` and `latitude` of the centres of the cells within reach of any point, in reading order.

    If those are more than `most`, only every second, fourth or eighth row and column is taken, and so on.
    """
    with open_raster(path, str(path)) as raster:
        column, row, width_m, height_m = locate_points(
            raster, points["longitude"].to_numpy(), points["latitude"].to_numpy()
        )
        located = pl.DataFrame({"x": column, "y": row}).filter(
            pl.col("x").is_between(0, raster.width), pl.col("y").is_between(0, raster.height)
        )
        reach = reach_m / np.nanmedian(width_m), reach_m / np.nanmedian(height_m)
        # Start where one point's surroundings fit, so that a fine raster is never spelt out whole.
        step = 1 << max(0, int(np.ceil(np.log2(np.sqrt(max(np.pi * reach[0] * reach[1], 1) / most)))))
        while len(cells := _blocks_within(located, reach, step, most)) > most:
            step *= 2
        cells = cells.select(pl.all() * step + step // 2).filter(
            pl.col("x").is_between(0, raster.width - 1), pl.col("y").is_between(0, raster.height - 1)
        )
        x, y = raster.transform @ (cells["x"].to_numpy() + 0.5, cells["y"].to_numpy() + 0.5)
        longitude, latitude = pyproj.Transformer.from_crs(raster.crs.to_wkt(), "EPSG:4326", always_xy=True).transform(
            x, y
        )
    return pl.DataFrame({"longitude": (longitude + 180) % 360 - 180, "latitude": latitude})


def points_within(outline: shapely.Geometry, count: int) -> pl.DataFrame:
    """`longitude` and `latitude` of about `count` points in rows, each of which stands for an equal area."""
    area = shapely.area(
        shapely.transform(outline, lambda xy: np.column_stack([xy[:, 0], np.sin(np.radians(xy[:, 1]))]))
    )
    spacing = np.sqrt(np.degrees(area) / count)
    west, south, east, north = shapely.bounds(outline)
    latitudes = np.linspace(south, north, 2 * max(round((north - south) / spacing), 1) + 1)[1::2]
    rows = [shapely.LineString([(west, latitude), (east, latitude)]) for latitude in latitudes]
    stretches = shapely.get_parts(shapely.intersection(rows, shapely.simplify(outline, spacing / 10)))
    start, latitude, end, _ = shapely.bounds(stretches[shapely.length(stretches) > 0]).T
    step = spacing**2 * len(rows) / (north - south) / np.cos(np.radians(latitude))
    first, last = (np.ceil((edge - west) / step - 0.5).astype(np.int64) for edge in (start, end))
    points = pl.DataFrame({"first": first, "last": last, "step": step, "latitude": latitude})
    points = points.with_columns(number=pl.int_ranges("first", "last")).explode("number", empty_as_null=False)
    return points.select(longitude=west + (pl.col("number") + 0.5) * pl.col("step"), latitude="latitude")


def _blocks_within(points: pl.DataFrame, reach: tuple[float, float], step: int, most: int) -> pl.DataFrame:
    """Blocks of `step` cells a side that hold a point, and then, unless they are too many, those around them."""
    blocks = points.select((pl.all() // step).cast(pl.Int64)).unique()
    if len(blocks) > most:
        return blocks
    wide, high = (each / step for each in reach)
    offsets = pl.DataFrame({"dx": range(-int(wide), int(wide) + 1)}).join(
        pl.DataFrame({"dy": range(-int(high), int(high) + 1)}), how="cross"
    )
    offsets = offsets.filter((pl.col("dx") * high) ** 2 + (pl.col("dy") * wide) ** 2 <= (wide * high) ** 2)
    around = (
        blocks.lazy()
        .join(offsets.lazy(), how="cross")
        .select(x=pl.col("x") + pl.col("dx"), y=pl.col("y") + pl.col("dy"))
    )
    return around.unique().sort("y", "x").collect()
