"""The grids of shares as they may leave the centre, with the recording effort in each cell.

A fit's grid is the cells near its records, so a lone record sits at the centre of a disc of them. Only cells
near a public point are kept as they are. A sensitive record shows as no more than its coarse cell.
"""

from collections.abc import Mapping

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.spatial import KDTree

from idtrail.reporting.database import Database, rows
from idtrail.reporting.privacy import cell_centre

_PLACE = ["longitude", "latitude"]
_FIT = ["fit_id", "study", "region"]
_EARTH_RADIUS_KM = 6371


def public_grid(db: Database, reach_km: Mapping[str, float], degrees: float) -> pl.DataFrame:
    """`grid_shares`, with `records` and `is_coarsened`. `reach_km` is each study's."""
    coarse = ", ".join(f"{cell_centre(name, degrees)} as coarse_{name}" for name in _PLACE)
    grids = rows(db, f"select *, {coarse} from grid_shares order by fit_id, latitude, longitude, state")
    points = rows(
        db,
        f"""
        select study, region, longitude, latitude, is_sensitive, {coarse}, count(*) as records
        from study_records join verifications using (record_id)
        where left_out is null and latitude is not null and longitude is not null
        group by all
        """,
    )
    parts = [_without_coarse(grids.clear()).with_columns(records=pl.lit(0, pl.Int64), is_coarsened=False)]
    by_region = points.partition_by("study", "region", as_dict=True)
    for (study, region), grid in grids.partition_by("study", "region", as_dict=True).items():
        own = by_region.get((study, region), points.clear())
        fine = _near(grid, own.filter(~pl.col("is_sensitive")), reach_km[str(study)])
        parts += [fine, _coarse(grid, own.filter("is_sensitive"), fine)]
    return pl.concat([_without_coarse(part) for part in parts], how="diagonal_relaxed")


def _near(grid: pl.DataFrame, points: pl.DataFrame, reach_km: float) -> pl.DataFrame:
    """The cells within reach of a point, or nearest to one, each with the records that it is nearest to."""
    cells, places = grid.select(_PLACE).unique(maintain_order=True), _in_space(points)
    distances, nearest = KDTree(_in_space(cells)).query(places)
    # A record may have come since the fit, far from any cell. A thinned grid has its cells far apart.
    spacing = np.median(KDTree(_in_space(cells)).query(_in_space(cells), k=[min(2, len(cells))])[0])
    weights = points["records"].to_numpy() * (distances <= max(reach_km, 2 * spacing))
    records = np.bincount(nearest, weights, len(cells)).astype(np.int64)
    is_near = KDTree(places).query(_in_space(cells))[0] <= reach_km
    kept = cells.with_columns(records=records, is_coarsened=False).filter(is_near | (records > 0))
    return grid.join(kept, on=_PLACE, maintain_order="left")


def _coarse(grid: pl.DataFrame, points: pl.DataFrame, fine: pl.DataFrame) -> pl.DataFrame:
    """The rounded means over each coarse cell that has sensitive records, and no cell of `fine`."""
    cell = [f"coarse_{name}" for name in _PLACE]
    counts = points.group_by(cell).agg(pl.col("records").sum()).join(fine, on=cell, how="anti")
    shares = pl.selectors.ends_with("mean", "lower", "upper")
    means = grid.group_by(*_FIT, *cell, "state", maintain_order=True).agg(shares.mean().round(2))
    return means.join(counts, on=cell).with_columns(**dict(zip(_PLACE, cell, strict=True)), is_coarsened=True)


def _without_coarse(table: pl.DataFrame) -> pl.DataFrame:
    return table.drop(pl.selectors.starts_with("coarse_"))


def _in_space(points: pl.DataFrame) -> NDArray[np.float64]:
    """In kilometres from the Earth's centre."""
    longitude, latitude = np.radians(points.select(_PLACE).to_numpy().astype(np.float64).T)
    ring = np.cos(latitude)
    directions = np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])
    return np.asarray(_EARTH_RADIUS_KM * directions)
