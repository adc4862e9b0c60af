"""A workspace on the simulated world, and how what it finds compares with that world's truth."""

import json
from pathlib import Path

import polars as pl

from idtrail.errors import WorkspaceError
from idtrail.files import replacing
from idtrail.sandbox import Services, World
from idtrail.steps.querying import query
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
"""


def simulated_workspace(folder: Path, world: World, services: Services) -> Workspace:
    """Make a workspace that pulls from the stand-in, or point an earlier one at it."""
    codes = [region.country for region in world.regions]
    regions = "".join(f'[regions.{code}]\ncountry = "{code}"\n\n' for code in codes)
    settings = _SETTINGS.format(
        services=services,
        world=world,
        regions=regions,
        states=json.dumps(list(world.species)),
        codes=json.dumps(codes),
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
    ]
