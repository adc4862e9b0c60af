"""What the report shows of each study and region."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from idtrail.reporting.citation import Citation, cite_fits
from idtrail.reporting.database import Database, ask, rows
from idtrail.reporting.policy import Policy
from idtrail.reporting.public_grid import public_grid
from idtrail.reporting.report.charts import HeatMap, Trend, heat_map, trends
from idtrail.reporting.report.maps import Maps, draw_maps
from idtrail.reporting.report.visit_sections import VisitSection, visit_section, visit_tables

# The commonest states of a region. More could not be read, and the database has them all.
MOST_STATES = 12
# States are shown in full until the page has this many, which keeps it under 5 MB.
_STATES_IN_A_PAGE = 240
_OPEN_REGIONS = 3
# Where whole observers were held out too, that is the sterner test.
_SCORES = """
    from evaluations
    qualify rank() over (partition by fit_id order by scheme != 'by observer') = 1
    order by fit_id, log_loss nulls last, predictor
"""


@dataclass(frozen=True)
class Pictures:
    reported_as: HeatMap | None
    truly: HeatMap | None
    trends: list[Trend]
    maps: Maps | None


@dataclass(frozen=True)
class RegionSection:
    name: str
    is_open: bool
    records: int
    verified: int
    disputed: int
    unshown_states: int
    fit: dict[str, Any] | None
    pictures: Pictures | None
    scores: list[dict[str, Any]]
    queue: list[dict[str, Any]]
    left_out: Counter[str]
    unusable_points: list[tuple[str, int]]
    visits: VisitSection


@dataclass(frozen=True)
class StudySection:
    name: str
    regions: list[RegionSection]
    outside_regions: int
    citation: Citation | None


def study_sections(
    db: Database, policy: Policy, regions: Sequence[tuple[str, str]], queue_heads: pl.DataFrame
) -> list[StudySection]:
    tables = {
        "counts": ask(db, "study_counts"),
        "fits": rows(db, "from fits where is_published and analysis = 'misclassification'"),
        "confusion": rows(db, "from confusion_probabilities order by experience"),
        "grid": public_grid(db, policy.reach_km, policy.grid_degrees),
        "scores": rows(db, _SCORES),
        "queue": queue_heads,
        "points": ask(db, "unusable_points"),
        **visit_tables(db),
    }
    sections: dict[str, list[RegionSection]] = {}
    room = _STATES_IN_A_PAGE
    for number, (study, region) in enumerate(regions):
        own = {name: table.filter(study=study, region=region) for name, table in tables.items()}
        section, room = _region(region, own, room, is_open=number < _OPEN_REGIONS)
        sections.setdefault(study, []).append(section)
    studies = []
    for study, parts in sections.items():
        fit_ids = tables["analyses"].filter(study=study)["fit_id"].to_list()
        outside = tables["counts"].filter(study=study, left_out="outside_regions")["records"].sum()
        citation = cite_fits(db, fit_ids, is_simulated=policy.is_simulated) if fit_ids else None
        studies.append(StudySection(study, parts, int(outside), citation))
    return studies


def _region(name: str, own: dict[str, pl.DataFrame], room: int, *, is_open: bool) -> tuple[RegionSection, int]:
    """The section, and the room that it leaves in the page."""
    counts = own["counts"].filter(pl.col("left_out").is_null())
    sizes = _totals(counts, pl.coalesce("state", "label")) + Counter(dict.fromkeys(own["confusion"]["state"], 1))
    states = [
        state
        for state, _ in sorted(sizes.items(), key=lambda pair: (-pair[1], pair[0]))
        if state not in ("other", "coarser")
    ]
    shown = sorted(states[:MOST_STATES])
    has_room = len(shown) <= room
    room -= len(shown) * has_room
    # A state may be known from the target group's records alone.
    analysed = list(dict.fromkeys([*states, *own["occupancy"]["state"], *own["map_scores"]["state"]]))[:MOST_STATES]
    visits = visit_section(own, analysed, room // 2)
    section = RegionSection(
        name=name,
        is_open=is_open,
        records=int(counts["records"].sum()),
        verified=int(counts.drop_nulls("state")["records"].sum()),
        disputed=int(counts.filter("is_disputed")["records"].sum()),
        unshown_states=len(states) - len(shown),
        fit=next(own["fits"].iter_rows(named=True), None),
        pictures=_pictures(counts, own["confusion"], own["grid"], shown) if has_room else None,
        scores=own["scores"].to_dicts(),
        queue=own["queue"].to_dicts(),
        left_out=_totals(own["counts"].drop_nulls("left_out"), pl.col("left_out")),
        unusable_points=own["points"].select("label", "records").rows(),
        visits=visits,
    )
    return section, room - visits.mapped_states


def _pictures(counts: pl.DataFrame, confusion: pl.DataFrame, grid: pl.DataFrame, states: list[str]) -> Pictures:
    def folded(column: str) -> pl.Expr:
        return pl.when(~pl.col(column).is_in([*states, "coarser"])).then(pl.lit("other")).otherwise(column)

    checked = counts.filter(pl.col("state").is_not_null() | pl.col("is_disputed"))
    found = checked.select(row=folded("label"), column=folded("state").fill_null("disputed"), value="records")
    confusion = confusion.filter(pl.col("state").is_in(states))
    practised = confusion.filter(pl.col("experience") == pl.col("experience").max())
    fitted = practised.select(row="state", column=folded("label"), value="mean")
    return Pictures(
        reported_as=heat_map(found, [*states, "coarser", "other"], [*states, "other", "disputed"]),
        truly=heat_map(fitted, states, [*states, "other", "coarser"]),
        trends=trends(confusion.filter(pl.col("state") == pl.col("label")), states),
        maps=draw_maps(grid.filter(pl.col("state").is_in(states))),
    )


def _totals(counts: pl.DataFrame, key: pl.Expr) -> Counter[str]:
    return Counter(dict(counts.group_by(key.alias("key")).agg(pl.col("records").sum()).iter_rows()))
