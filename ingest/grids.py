"""The cells of a raster on which to predict."""

from pathlib import Path

import numpy as np
import polars as pl
import pyproj

from idtrail.ingest.rasters import locate_points, open_raster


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
