"""Tables with coordinates, in another coordinate system or as a GeoPackage."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import polars as pl
import pyogrio
import pyproj
import shapely

from idtrail.errors import InputError

WGS_84 = "EPSG:4326"


def with_coordinates(table: pl.DataFrame, crs: str) -> pl.DataFrame:
    """The table with `x` and `y` in that system. They are null where a row has no point, or the system none for it."""
    if not {"longitude", "latitude"} <= set(table.columns):
        raise InputError("This table has no longitude and latitude, so it cannot be put on a map.")
    transformer = pyproj.Transformer.from_crs(WGS_84, _system(crs), always_xy=True)
    x, y = transformer.transform(table["longitude"].to_numpy(), table["latitude"].to_numpy())
    return table.with_columns(x=x, y=y).with_columns(pl.when(pl.col("x", "y").is_finite()).then(pl.col("x", "y")))


def write_geopackage(table: pl.DataFrame, path: Path, name: str, crs: str, notes: Iterable[tuple[str, str]]) -> None:
    """One layer of points, with the notes as its description. `table` has no nested columns."""
    table = with_coordinates(table, crs)
    points = np.asarray(shapely.to_wkb(shapely.points(table.select("x", "y").to_numpy())))
    points[table["x"].is_null().to_numpy()] = None
    features = table.drop("x", "y").with_columns(geom=pl.Series(points.tolist(), dtype=pl.Binary))
    pyogrio.raw.write_arrow(
        features.to_arrow(compat_level=pl.CompatLevel.oldest()),
        path,
        layer=name,
        driver="GPKG",
        geometry_name="geom",
        geometry_type="Point",
        crs=_system(crs).to_wkt(),
        layer_options={"DESCRIPTION": "\n".join(map(": ".join, notes))},
        # GDAL before 3.7, and so older QGIS, warns of anything newer.
        dataset_options={"VERSION": "1.2"},
    )


def _system(crs: str) -> pyproj.CRS:
    try:
        system = pyproj.CRS.from_user_input(f"EPSG:{crs}" if crs.isdigit() else crs)
    except pyproj.exceptions.CRSError as error:
        raise InputError(f'"{crs}" is not a known coordinate system. Give a code such as EPSG:25833.') from error
    if not (system.is_geographic or system.is_projected):
        raise InputError(f'"{crs}" is no coordinate system for a map. Give a code such as EPSG:25833.')
    return system
