"""The outlines of regions, in longitude and latitude."""

import unicodedata
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import shapely

from idtrail.errors import SettingsError
from idtrail.settings.section import suggest
from idtrail.settings.studies import Region
from idtrail.tabular.source import Source


def read_outline(name: str, region: Region, root: Path) -> shapely.Geometry:
    """The union of the polygons that a region picks from its file, which may be in any coordinate system."""
    import pyogrio
    from rasterio import warp

    path = root / str(region.polygons)
    where = f"regions.{name}: {path}"
    if not path.is_file():
        raise SettingsError(f"{where} does not exist.")
    Source(path).check_size()
    try:
        layers = [str(layer) for layer, _ in pyogrio.list_layers(path)]
        if region.layer not in layers and (region.layer or len(layers) > 1):
            raise SettingsError(
                f"{where} needs `layer` to name one of its layers ({suggest(region.layer or '', layers)})"
            )
        with warnings.catch_warnings(action="ignore"):
            meta, _, geometries, columns = pyogrio.raw.read(path, layer=region.layer, force_2d=True)
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, UnicodeDecodeError) as error:
        raise SettingsError(f"{where} is not a GeoJSON or GeoPackage file that can be read.") from error
    if geometries is None or meta["crs"] is None:
        raise SettingsError(f"{where} states no coordinate system. Save it with one.")

    picked = np.ones(len(geometries), dtype=bool)
    attributes = dict(zip(meta["fields"], columns, strict=True))
    for field, wanted in region.where.items():
        if field not in attributes:
            raise SettingsError(f'{where} has no field "{field}" ({suggest(field, attributes)})')
        values = [str(value).removesuffix(".0") for value in attributes[field]]
        matches = np.array([_folded(value) == _folded(str(wanted)) for value in values], dtype=bool)
        if not matches.any():
            raise SettingsError(
                f'{where} has no feature with {field} "{wanted}" ({suggest(str(wanted), sorted(set(values)))})'
            )
        picked &= matches
    shapes = shapely.from_wkb(geometries[picked], on_invalid="fix")
    if shapely.is_missing(shapes).any() or not np.isfinite(shapely.get_coordinates(shapes)).all():
        raise SettingsError(f"{where} has a feature whose outline is missing or damaged. Mend it, or remove it.")
    shapes = [shape for shape in shapes if shape.area > 0]
    if not shapes:
        raise SettingsError(f"{where} has no polygons among the features picked.")
    outline = shapely.union_all(shapely.make_valid(shapes))
    if meta["crs"] != "EPSG:4326":
        # A straight edge in one system is curved in another.
        dense = shapely.segmentize(outline, outline.length / 2_000)
        outline = shapely.geometry.shape(warp.transform_geom(meta["crs"], "EPSG:4326", dense))
    west, south, east, north = outline.bounds
    if max(abs(west), abs(east)) > 180.001 or max(abs(south), abs(north)) > 90.001:
        raise SettingsError(f"{where} has coordinates that are not degrees. Save it with its true coordinate system.")
    return outline


def _folded(value: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", value).casefold().split())


def is_inside(outline: shapely.Geometry, points: pl.DataFrame) -> pl.Series:
    """Whether each row's `longitude` and `latitude` lie in the outline or on its edge."""
    shapely.prepare(outline)
    return pl.Series(shapely.intersects_xy(outline, points["longitude"].to_numpy(), points["latitude"].to_numpy()))
