"""The report: one page that needs no server, script or connection."""

from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import jinja2
import polars as pl

from idtrail.reporting.citation import cite_workspace
from idtrail.reporting.database import Database, ask, define, rows
from idtrail.reporting.policy import Policy
from idtrail.reporting.queue import explain
from idtrail.reporting.report import charts, wording
from idtrail.reporting.report.study_sections import study_sections

_QUEUE_HEAD = 5


def render_page(db: Database, policy: Policy, *, since: datetime, headline: str, status: list[dict[str, str]]) -> str:
    """`status` has a row of text for each study and region, by heading."""
    define(db, "ranked_doubts")
    heads = explain(db, ask(db, "queue_heads", size=_QUEUE_HEAD))
    outcomes = "select coalesce(expert_outcome, outcome), count(*) from verifications group by 1"
    rejected = "select reason, count(*) from rejected_rows group by 1 order by 2 desc, 1 limit 30"
    regions = [(row["Study"], row["Region"]) for row in status]
    return _template(policy).render(
        version=version("idtrail"),
        now=datetime.now(UTC),
        policy=policy,
        headline=headline,
        status=status,
        since=since,
        changes=_changes(ask(db, "recent_changes", since=since)),
        moved=ask(db, "moved_estimates", since=since).to_dicts(),
        outcomes=dict(rows(db, outcomes).iter_rows()),
        mistakes=ask(db, "commonest_mistakes").to_dicts(),
        experience=ask(db, "experience_counts").to_dicts(),
        queue=heads.filter(pl.col("study").is_null()).to_dicts(),
        studies=study_sections(db, policy, regions, heads),
        account=ask(db, "record_account").row(0, named=True),
        rejected=rows(db, rejected).rows(),
        citation=cite_workspace(db, is_simulated=policy.is_simulated),
    )


def _changes(counts: pl.DataFrame) -> dict[str | None, dict[str, int]]:
    by_region = counts.partition_by("region", as_dict=True)
    return {region: dict(each.select("change", "records").iter_rows()) for (region,), each in by_region.items()}


def _template(policy: Policy) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("idtrail.reporting.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    shared: dict[str, Any] = {
        "words": wording,
        "area": charts,
        "local_names": policy.local_names,
        "is_simulated": policy.is_simulated,
    }
    environment.globals |= shared
    environment.filters |= {"count": wording.count, "percent": wording.percent}
    return environment.get_template("page.html")
