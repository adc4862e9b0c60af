"""The detection histories that a scheduled occupancy fit reads, for fitting in other ways."""

from pathlib import Path

import polars as pl

from idtrail.errors import InputError
from idtrail.settings.section import suggest
from idtrail.steps.analyses.visits import Visits, occasions
from idtrail.steps.outputs import up_to_date
from idtrail.steps.study_checks import check_studies
from idtrail.workspace import Workspace


def detection_histories(
    state: str, workspace: Workspace | str | Path = ".", *, study: str | None = None, region: str | None = None
) -> tuple[pl.DataFrame, dict[str, int]]:
    """One row a visit, with `detected` 0 (none), 1 (uncertain) or 2 (certain). And the visits left out, by reason.

    `study` and `region` are needed only where there is a choice.
    """
    state = " ".join(state.split()).capitalize()
    with up_to_date(workspace, study, region) as (opened, _):
        studies = {name: each for name, each in opened.settings.studies.items() if each.occupancy or each.bias}
    if not studies:
        raise InputError("No study infers visits. Give one a target_group and occupancy = true in idtrail.toml.")
    if state not in (states := sorted({name for each in studies.values() for name in each.states})):
        raise InputError(f'"{state}" is no state of a study that infers visits ({suggest(state, states)})')
    offered = [(name, each) for name in studies if state in studies[name].states for each in studies[name].regions]
    chosen = [key for key in offered if study in (None, key[0]) and region in (None, key[1])]
    if len(chosen) != 1:
        raise InputError(f"Name one study and region: {', '.join(f'{name} in {place}' for name, place in offered)}.")
    [(study, region)] = chosen
    check_studies(opened, [study])
    visits = Visits.of(opened, study, region)
    usable = next(tables for name, *tables in visits.by_state() if name == state)
    return occasions(usable[0], usable[1], visits.sites, state, studies[study].sites.min_visits)
