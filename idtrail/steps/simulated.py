"""A workspace on the simulated world, and how what it finds compares with that world's truth."""

import json
from pathlib import Path

import polars as pl

from idtrail.database import packaged_sql
from idtrail.errors import WorkspaceError
from idtrail.files import replacing
from idtrail.reporting.database import rows
from idtrail.sandbox import Services, World
from idtrail.steps.querying import published_database, query
from idtrail.workspace import SETTINGS_FILE, Workspace

_SETTINGS = """\
# A simulated world: none of its species, people or records is real.
# `idtrail demo` writes this file afresh, since its stand-in for the services has a new address each time.
simulated = true

[services.inaturalist]
url = "{services.inaturalist_url}"
requests_per_minute = 60000

[services.gbif]
url = "{services.gbif_url}"
requests_per_minute = 60000

{regions}
[covariates.rainfall]
raster = "simulated-rainfall.tif"

[studies.simulated]
states = {states}
regions = {codes}
covariates = ["rainfall"]
target_group = "{world.target_group}"
occupancy = {analyses}
bias = {analyses}
"""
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


def demo_world() -> World:
    """One with enough repeat visits to estimate occupancy."""
    return World(sites=60, visits=5, outings=2)


def simulated_workspace(folder: Path, world: World, services: Services, *, has_analyses: bool = True) -> Workspace:
    """Make a workspace that pulls from the stand-in, or point an earlier one at it."""
    codes = [region.country for region in world.regions]
    regions = "".join(f'[regions.{code}]\ncountry = "{code}"\n\n' for code in codes)
    settings = _SETTINGS.format(
        services=services,
        world=world,
        regions=regions,
        states=json.dumps(list(world.species)),
        codes=json.dumps(codes),
        analyses=json.dumps(has_analyses),
    )
    if not (folder / SETTINGS_FILE).exists():
        Workspace.create(folder, settings)
    elif Workspace.open(folder).settings.simulated:
        with replacing(folder / SETTINGS_FILE) as partial:
            partial.write_text(settings, encoding="utf-8")
    else:
        raise WorkspaceError(f"{folder} is a workspace of real records. Name another folder for the demo.")
    if not (raster := folder / "simulated-rainfall.tif").exists():
        with replacing(raster) as partial:
            world.write_rainfall(partial)
    return Workspace.open(folder)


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
