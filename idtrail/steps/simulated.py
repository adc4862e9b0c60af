"""A workspace on the simulated world."""

import json
from pathlib import Path

from idtrail.errors import WorkspaceError
from idtrail.files import replacing
from idtrail.sandbox import Services, World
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
