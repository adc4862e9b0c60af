"""How what a workspace finds in the simulated world compares with that world's truth."""

import polars as pl

from idtrail.database import packaged_sql
from idtrail.reporting.database import rows
from idtrail.sandbox import World
from idtrail.steps.querying import published_database, query
from idtrail.workspace import Workspace

_OCCUPANCY_ERRORS = """
    with truths as (
        select fit_id, state, sign(detections) as naive, occupied as fitted, is_occupied::integer as actual
        from occupancy_sites as sites
        join truth on name = state and sites.site = site_at(truth.longitude, truth.latitude, $km)
    ),
    errors as (
        select estimate, abs(avg(value - actual)) as share, avg((value - actual) ** 2) as site
        from (unpivot truths on naive, fitted into name estimate value value)
        group by fit_id, state, estimate
    )
    select estimate, avg(share) as share, avg(site) as site from errors group by estimate order by estimate desc
"""


def compare_with_truth(workspace: Workspace, world: World) -> list[str]:
    linked = query("select observation_id, reported_name, outcome from verifications where has_history", workspace)
    both = linked.join(world.truth(), on="observation_id")
    seen = both.filter(~pl.col("first_report_deleted"))
    agreeing = seen["reported_name"].eq_missing(seen["first_report_name"]).sum()
    rates = query(
        """
        select region, 1 - avg(mean) filter (experience = 1), 1 - avg(mean) filter (experience = 10)
        from (
            select region, experience, state, sum(mean) as mean
            from confusion_probabilities
            where label in (state, 'coarser')
            group by all
        )
        group by region
        order by region
        """,
        workspace,
    )
    return [
        f"First reports that agree with the world's own record: {agreeing:,} of {len(seen):,} "
        f"({len(both) - len(seen):,} more had been deleted before the pull).",
        "Fitted chance of a wrong report, from an observer's first record to their tenth:",
        *(f"  {region}  {first:.1%} to {tenth:.1%}" for region, first, tenth in rates.iter_rows()),
        "Occupancy of the survey's sites against the truth, as a mean over species and regions:",
        *(
            f"  {estimate:6}  share off by {100 * share:.1f} points, squared error of a site {site:.3f}"
            for estimate, share, site in occupancy_errors(workspace, world).iter_rows()
        ),
    ]


def occupancy_errors(workspace: Workspace, world: World) -> pl.DataFrame:
    """For the `naive` and the `fitted` estimate: the absolute error of the `share`, and the squared one of a `site`."""
    with published_database(workspace) as db:
        db.execute(packaged_sql("idtrail.sql", "macros"))
        db.register("truth", world.occupancy())
        return rows(db, _OCCUPANCY_ERRORS, km=workspace.settings.studies["simulated"].sites.km)
