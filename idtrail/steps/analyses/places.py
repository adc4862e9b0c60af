"""A region's extent, and a study's covariates at places in it."""

from typing import TYPE_CHECKING

import msgspec
import numpy as np
import polars as pl

from idtrail.ingest.geography.layers import locate
from idtrail.store import questions
from idtrail.store.kinds import LOOKUPS
from idtrail.store.reading import read_stored
from idtrail.workspace import Workspace

if TYPE_CHECKING:
    import shapely

# Without an outline, a region is this many squares across.
_SQUARES = 10


def with_covariates(workspace: Workspace, study: str, points: pl.DataFrame, *, is_exact: bool) -> pl.DataFrame:
    """Each covariate at `longitude` and `latitude`. Unless `is_exact`, a point at sea takes the nearest land's."""
    from idtrail.ingest.geography.rasters import sample_raster

    for name in workspace.settings.studies[study].covariates:
        covariate = workspace.settings.covariates[name].model_copy(update={"max_distance_km": 0} if is_exact else {})
        values = sample_raster(locate(workspace, name).path, f"covariates.{name}", covariate, points)["value"]
        points = points.with_columns(values.alias(name))
    return points


def known_outline(workspace: Workspace, name: str) -> shapely.Geometry | None:
    """A region's polygons, or else the outline of its place, if a pull has stored that."""
    import shapely

    from idtrail.ingest.geography.regions import read_outline

    region = workspace.settings.regions[name]
    if region.polygons:
        return read_outline(name, region, workspace.root)
    lookups = read_stored(workspace, LOOKUPS).sort("fetched_at").select("question", "answer").collect()
    answers = dict(lookups.iter_rows())
    place = region.place or msgspec.json.decode(answers.get(questions.country_place(region.country or ""), "0"))
    answer = answers.get(questions.place_outline(place))
    return None if answer is None else shapely.from_wkt(msgspec.json.decode(answer, type=str))


def squares_around(points: pl.DataFrame, least_degrees: float) -> shapely.Geometry:
    """The large squares that hold a point. Their side is a multiple of `least_degrees`, and they tell no more."""
    import shapely

    places = points.select("longitude", "latitude").to_numpy()
    extent = max(np.ptp(places[:, 1]), min(np.ptp(places[:, 0]), np.ptp(places[:, 0] % 360)))
    side = least_degrees * max(round(extent / _SQUARES / least_degrees), 1)
    west, south = np.unique(np.floor(places / side), axis=0).T
    squares = shapely.union_all(shapely.box(west * side, south * side, (west + 1) * side, (south + 1) * side))
    return shapely.clip_by_rect(squares, -180, -90, 180, 90)
