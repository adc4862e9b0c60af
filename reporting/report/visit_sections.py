"""What the report shows of a region's occupancy and sampling bias. Sensitive states are left out."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from idtrail.reporting.database import Database, define, rows
from idtrail.reporting.report.canvas import Canvas, Picture
from idtrail.reporting.report.charts import Distributions, distributions

type Row = dict[str, Any]

_TO_VERIFY = 5
# A site that is more than 95% sure either way is not worth a journey.
_LEAST_PRIORITY = 0.05 * 0.95
_PUBLIC = "state not in (from sensitive_names)"


@dataclass(frozen=True)
class Occupancy:
    fit: Row
    estimates: list[Row]
    # By state, with the map's west, south, east and north.
    maps: dict[str, tuple[Picture, tuple[float, ...]]]
    to_verify: list[Row]


@dataclass(frozen=True)
class Bias:
    fit: Row
    overall: Row
    covariates: list[tuple[Row, Distributions]]
    thinning: Row
    # By state, and then by design and variant.
    scores: dict[str, dict[tuple[str, str], Row]]
    # By state: uncorrected, corrected and their difference.
    maps: dict[str, tuple[Picture, Picture, Picture]]
    bounds: tuple[float, ...] | None


@dataclass(frozen=True)
class VisitSection:
    occupancy: Occupancy | None
    bias: Bias | None
    left_out: dict[str, int]

    @property
    def mapped_states(self) -> int:
        return sum(len(each.maps) for each in (self.occupancy, self.bias) if each)


def visit_tables(db: Database) -> dict[str, pl.DataFrame]:
    """Each has `study` and `region`."""
    define(db, "public_occupancy_sites")
    queries = {
        "analyses": "from fits where is_published",
        "occupancy": f"from occupancy where {_PUBLIC} order by state",
        "sites": """from public_occupancy_sites
            qualify season = max(season) over (partition by fit_id, state, site) order by state, site""",
        "indices": "from bias_indices order by covariate nulls first",
        "curves": "from bias_curves order by value",
        "thinning": "from thinning_distances where is_chosen",
        "map_scores": f"from map_scores where {_PUBLIC} order by state",
        "bias_maps": f"from bias_maps where variant = 'target_group' and {_PUBLIC} order by state, latitude, longitude",
        "unvisited": """select study, region, left_out, count(*) from visit_records
            anti join (from verifications where is_sensitive) using (record_id)
            where left_out is not null group by all""",
    }
    return {name: rows(db, sql) for name, sql in queries.items()}


def visit_section(own: dict[str, pl.DataFrame], states: list[str], most_maps: int) -> VisitSection:
    """From one region's rows of `visit_tables`. Each analysis has maps of at most `most_maps` of the states."""
    own = {name: each.filter(pl.col("state").is_in(states)) if "state" in each else each for name, each in own.items()}
    fits = own["analyses"].rows_by_key("analysis", named=True, unique=True)
    return VisitSection(
        _occupancy(fits["occupancy"], own, most_maps) if "occupancy" in fits else None,
        _bias(fits["bias"], own, most_maps) if "bias" in fits else None,
        dict(own["unvisited"].drop("study", "region").iter_rows()),
    )


def _occupancy(fit: Row, own: dict[str, pl.DataFrame], most_maps: int) -> Occupancy:
    maps = {}
    for sites in own["sites"].partition_by("state")[:most_maps]:
        canvas = Canvas.of(sites, as_dots=True)
        maps[sites["state"][0]] = canvas.picture(sites["occupied"].to_numpy()), canvas.bounds
    doubtful = own["sites"].filter(pl.col("priority") > _LEAST_PRIORITY)
    to_verify = doubtful.sort("season", "priority", descending=True, maintain_order=True).head(_TO_VERIFY)
    return Occupancy(fit, own["occupancy"].to_dicts(), maps, to_verify.to_dicts())


def _bias(fit: Row, own: dict[str, pl.DataFrame], most_maps: int) -> Bias:
    overall, *indices = own["indices"].to_dicts()
    by_state = own["bias_maps"].partition_by("state")[:most_maps]
    maps, bounds = {}, None
    if by_state:
        bounds = (canvas := Canvas.of(by_state[0])).bounds
        for cells in by_state:
            corrected, change = cells["value"].to_numpy(), cells["difference"].to_numpy()
            maps[cells["state"][0]] = (
                canvas.picture(corrected - change),
                canvas.picture(corrected),
                canvas.change(change),
            )
    scores = {
        each["state"][0]: each.rows_by_key(["design", "variant"], named=True, unique=True)
        for each in own["map_scores"].partition_by("state")
    }
    covariates = [(row, distributions(own["curves"].filter(covariate=row["covariate"]))) for row in indices]
    return Bias(fit, overall, covariates, own["thinning"].row(0, named=True), scores, maps, bounds)
