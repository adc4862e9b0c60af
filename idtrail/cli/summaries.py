"""What commands say about a workspace when they finish."""

from pathlib import Path
from typing import TYPE_CHECKING

from idtrail.steps.querying import published_database

if TYPE_CHECKING:
    from idtrail.steps.outcome import Run


def outcome_counts(folder: Path) -> str:
    with published_database(folder) as db:
        counts = db.sql("select outcome, count(*) from verifications group by 1 order by 2 desc, 1").fetchall()
    total = sum(count for _, count in counts)
    return (
        f"{total:,} records" + (": " if counts else "") + ", ".join(f"{count:,} {outcome}" for outcome, count in counts)
    )


def verdict_counts(folder: Path) -> str:
    """The outcomes are the community's, and do not show what an import of verdicts did."""
    with published_database(folder) as db:
        [(held, wrong)] = db.sql("""
            select count(expert_name), count(*) filter (expert_outcome = 'corrected') from verifications
        """).fetchall()
    return f"Records with an expert's verdict: {held:,}. First reports that these overturn: {wrong:,}."


def unresolved_names(folder: Path) -> str | None:
    """A misspelt name would pass for a wrong report, so the names that match nothing are shown."""
    with published_database(folder) as db:
        names = db.sql("""
            with without_id as (
                select reported_name as name from verifications where reported_taxon_id is null
                union all
                select accepted_name from verifications where accepted_taxon_id is null
            ),
            in_gbif as (select unnest([gbif_name, split_part(gbif_name, ' ', 1), family]) as name from occurrences)
            select name, count(*) from without_id anti join in_gbif using (name)
            where name != 'other' group by name order by 2 desc, 1
        """).fetchall()
    listed = ", ".join(f"{name} ({count:,})" for name, count in names[:10]) + (", ..." if len(names) > 10 else "")
    return f"Names that match no stored taxon, and are compared by spelling: {listed}" if names else None


def run_lines(run: Run, folder: Path) -> list[str]:
    pull = run.pull
    lines = []
    if pull.requests:
        requests = " and ".join(f"{count:,} {service}" for service, count in pull.requests.items())
        lines.append(f"Pulled {pull.new_versions:,} new or changed records in {requests} requests.")
    lines += filter(None, [pull.waiting])
    lines += [f"{region.study} in {region.region}: {region.waiting}" for region in pull.regions if region.waiting]
    lines.append(outcome_counts(folder))
    with published_database(folder) as db:
        facts = dict(db.sql("select fit_id, (records, wrong_reports) from fits").fetchall())
        left_out = db.sql("""
            select study, left_out, count(distinct record_id) from study_records
            where left_out is not null group by all order by 1, 3 desc, 2
        """).fetchall()
    for study in dict.fromkeys(study for study, _, _ in left_out):
        reasons = ", ".join(f"{count:,} {reason}" for name, reason, count in left_out if name == study)
        lines.append(f"Left out of {study}: {reasons}")
    lines += run.scored.lines
    for refit in run.refits:
        detail = refit.detail if refit.status != "failed" else ""
        if refit.status in ("fitted", "unchanged"):
            records, wrong = facts[refit.fit_id]
            detail = f"{records:,} records" + ("" if wrong is None else f", {wrong:,} wrong reports")
        lines.append(f"{refit.subject}: {refit.status}" + (f" ({detail})" if detail else ""))
    if regions := {(refit.study, refit.region) for refit in run.refits}:
        refitted = {(refit.study, refit.region) for refit in run.refits if refit.status == "fitted"}
        lines.append(f"Refitted {len(refitted)} of {len(regions)} regions.")
    return lines
