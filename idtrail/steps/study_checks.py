"""Slips in the settings that would pass unnoticed, and so stop a study's refits."""

import difflib
from collections.abc import Collection

from idtrail.errors import SettingsError
from idtrail.ingest.geography.layers import locate
from idtrail.settings.section import suggest
from idtrail.steps.querying import query
from idtrail.workspace import Workspace


def check_studies(workspace: Workspace, studies: Collection[str]) -> dict[str, str]:
    """What is wrong with each study that cannot be fitted. If none can, it is raised."""
    for region in workspace.settings.operations.paused_regions:
        if region not in (regions := workspace.settings.regions):
            raise SettingsError(
                f"operations.paused_regions: there is no [regions.{region}] ({suggest(region, regions)})"
            )
    faults = {}
    for name in studies:
        try:
            _check_study(workspace, name)
        except SettingsError as error:
            faults[name] = error
    if faults and len(faults) == len(studies):
        raise next(iter(faults.values()))
    return {name: str(error) for name, error in faults.items()}


def _check_study(workspace: Workspace, name: str) -> None:
    """Refuse to fit with a raster that is not here, or a state that looks misspelt."""
    study = workspace.settings.studies[name]
    for covariate in study.covariates:
        if not (layer := locate(workspace, covariate)).path.exists():
            raise SettingsError(
                f"covariates.{covariate}: {layer.url} has not been downloaded yet. "
                "Run without --no-pull, or set `raster` to a local GeoTIFF."
            )
    known = query(_KNOWN_NAMES, workspace, [name]).to_series().drop_nulls()
    for state in set(study.states).difference(known, study.inaturalist_ids):
        # A state may simply not have been seen yet. One that nearly matches a stored name is a slip.
        if close := difflib.get_close_matches(state, set(known).difference(study.states), n=1, cutoff=0.9):
            raise SettingsError(
                f'studies.{name}.states: no stored record or taxon is named "{state}". Did you mean "{close[0]}"? '
                "If not, run once without --no-pull, or give its id under inaturalist_ids."
            )


_KNOWN_NAMES = """
    select name from taxa
    union select unnest([reported_name, accepted_name, shown_name]) from verifications
    union select unnest([reported_label, verified_state]) from study_records where study = ?
"""
