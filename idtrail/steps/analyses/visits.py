"""A region's visits, inferred from the records of a study's target group."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Self

import polars as pl

from idtrail.steps.analyses.job import ERASED
from idtrail.steps.analyses.places import with_covariates
from idtrail.steps.querying import query
from idtrail.store.fit_folders import read_document, read_table
from idtrail.workspace import Workspace

_RECORDS = """
    with unplaced as (
        select observer, observed_on, string_agg(distinct state, '|' order by state) as unplaced
        from visit_records join verifications using (record_id)
        where study = $1 and region = $2 and left_out in ('no_point', 'vague_point')
            and (not is_sensitive or state in (from sensitive_names))
        group by all
    )
    select
        record_id, site, site_longitude as longitude, site_latitude as latitude, season,
        hash(site, observed_on, observer) as visit,
        (observed_on - make_date(season, $3, 1) + 1)::integer as day,
        observation_id is not null as is_checkable,
        coalesce(state, expert_name, shown_name, reported_name) as taxon,
        state as reported, if(is_certain, state, null) as verified, expert_name is not null as expert,
        unplaced, is_sensitive, dataset_key
    from visit_records join verifications using (record_id) left join unplaced using (observer, observed_on)
    where study = $1 and region = $2 and left_out is null
    order by record_id
"""


@dataclass(frozen=True)
class Visits:
    records: pl.DataFrame
    # `site`, its centre's `longitude` and `latitude`, and the covariates there.
    sites: pl.DataFrame
    # Whether each state is on the sensitive list.
    states: dict[str, bool]
    datasets: pl.DataFrame
    # The ids of the region's sensitive records. They are among `records` only if a state is sensitive.
    sensitive_ids: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.String))

    @classmethod
    def of(cls, workspace: Workspace, name: str, region: str) -> Self:
        study = workspace.settings.studies[name]
        records = query(_RECORDS, workspace, [name, region, study.sites.months[0]])
        sensitive = query("select name from sensitive_names", workspace)["name"]
        states = {state: state in sensitive for state in sorted(study.states)}
        sensitive_ids = records["record_id"].filter(records["is_sensitive"])
        if not any(states.values()):
            # A fit's counts and reasons go outside, and would tell how many of them a small region holds.
            records = records.filter(~pl.col("is_sensitive"))
        sites = records.select("site", "longitude", "latitude").unique().sort("site")
        return cls(
            records.drop("longitude", "latitude", "dataset_key"),
            with_covariates(workspace, name, sites, is_exact=False) if len(sites) else sites,
            states,
            records.group_by("dataset_key").len("records").sort("dataset_key").with_columns(borrowed_records=None),
            sensitive_ids,
        )

    @classmethod
    def from_folder(cls, folder: Path) -> Self:
        records, sites, datasets = (read_table(folder, name) for name in ("records", "places", "datasets"))
        return cls(records.drop_nulls("record_id"), sites, read_document(folder, "inputs")["states"], datasets)

    @property
    def covariates(self) -> list[str]:
        return self.sites.columns[3:]

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        """What a fit's folder keeps, for it to be made again."""
        return {"records": self.records, "places": self.sites}

    def news(self, folder: Path) -> str | None:
        """A reason to refit that no count of changed records would give."""
        if len(self.sensitive_ids):
            public = read_table(folder, "records").filter(~pl.col("is_sensitive"))
            if public["record_id"].is_in(self.sensitive_ids.implode()).any():
                return ERASED
        before = read_table(folder, "places").join(self.sites, on="site", how="semi", maintain_order="left")
        now = self.sites.join(before, on="site", how="semi", maintain_order="left")
        return None if before.equals(now) else "its covariates changed"

    def by_state(self) -> Iterator[tuple[str, pl.DataFrame, pl.DataFrame]]:
        """Each state, with the records and the visits that its model may use.

        Results for a state that is not sensitive go outside, so they must not depend on a sensitive record:
        a site would give one away by being there, or by being missing.

        A visit `is_unknown` if it lacks the state, but its observer reported that on the same day with no usable point.
        """

        @cache
        def usable(is_sensitive: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
            records = self.records.filter(is_sensitive | ~pl.col("is_sensitive"))
            visits = records.group_by("visit", "site", "season", "day").agg(
                pl.col("is_checkable").any(), pl.col("unplaced").max(), taxa=pl.col("taxon").n_unique()
            )
            return records, visits.sort("site", "season", "day", "visit")

        for state, is_sensitive in self.states.items():
            records, visits = usable(is_sensitive)
            has_report = pl.col("visit").is_in(records.filter(reported=state)["visit"].implode())
            is_unknown = pl.col("unplaced").str.split("|").list.contains(state).fill_null(False) & ~has_report
            yield state, records, visits.with_columns(is_unknown=is_unknown)


@dataclass(frozen=True)
class VisitJob:
    """What the analyses of visits share."""

    visits: Visits

    @property
    def records(self) -> pl.DataFrame:
        return self.visits.records


def occasions(
    records: pl.DataFrame, visits: pl.DataFrame, sites: pl.DataFrame, state: str, min_visits: int
) -> tuple[pl.DataFrame, dict[str, int]]:
    """One row a visit, with `detected` 0 (none), 1 (uncertain) or 2 (certain). And the visits left out, by reason.

    A visit is known only through its records. One on which nothing else was recorded would not be known had
    the state been missed, so it is no occasion. For the same reason, `effort` is the log of the other taxa.
    """
    found = records.filter(reported=state).group_by("visit").agg(detected=1 + pl.col("verified").is_not_null().any())
    others = pl.col("taxa") - (pl.col("detected") > 0)
    reasons = {
        "visits_with_nothing_else": others == 0,
        "visits_with_an_unplaced_report": pl.col("is_unknown"),
        "visits_to_rare_sites": ((others > 0) & ~pl.col("is_unknown")).sum().over("site", "season") < min_visits,
        "visits_without_covariates": pl.any_horizontal(pl.col(sites.columns).is_null()),
    }
    table = (
        visits.join(found, on="visit", how="left", maintain_order="left")
        .join(sites, on="site", how="left", maintain_order="left")
        .with_columns(pl.col("detected").fill_null(0).cast(pl.Int8))
        .with_columns(left_out=pl.coalesce(pl.when(test).then(pl.lit(reason)) for reason, test in reasons.items()))
    )
    kept = table.filter(pl.col("left_out").is_null()).select(
        "site",
        "season",
        "day",
        "detected",
        pl.col("is_checkable").cast(pl.Int8),
        others.log().alias("effort"),
        (pl.col("season") - pl.col("season").min()).alias("years"),
        *sites.columns[1:],
    )
    return kept, {reason: int((table["left_out"] == reason).sum()) for reason in reasons}
