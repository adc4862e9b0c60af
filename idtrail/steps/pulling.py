"""Pulling a workspace's studies from the services."""

from datetime import UTC, datetime
from pathlib import Path

from idtrail.errors import IdtrailError
from idtrail.ingest.geography.layers import fetch_layers
from idtrail.ingest.pulling.pull import Pull, pull_records
from idtrail.steps.link_inputs import input_files
from idtrail.workspace import Workspace


def pull(workspace: Workspace | str | Path = ".", *, reconcile: bool = False, accept_shrink: bool = False) -> Pull:
    """Store what is new on GBIF and iNaturalist, and download missing rasters. `publish` then shows it.

    `reconcile` looks for silent changes now rather than when it is due. `accept_shrink` lets through a loss
    of records that would otherwise be held back.
    """
    workspace = Workspace.open(workspace)
    input_files(workspace)
    started = datetime.now(UTC)
    try:
        result = pull_records(workspace, reconcile=reconcile, accept_shrink=accept_shrink)
    except IdtrailError as error:
        _note(workspace, Pull(problem=str(error)), started)
        raise
    _note(workspace, result, started)
    try:
        fetch_layers(workspace)
    except IdtrailError as error:
        result.problem = result.problem or str(error)
    return result


def _note(workspace: Workspace, result: Pull, started: datetime) -> None:
    pulled = {(each.study, each.region): each for each in result.regions}
    with workspace.noting() as journal:
        for key in workspace.study_regions():
            notes, region = journal.of(*key), pulled.get(key)
            notes.pull_problem = (region and region.problem) or result.problem
            if region:
                notes.is_held_back = bool(region.problem)
                notes.rows_expected, notes.rows_received = sum(region.expected.values()), sum(region.received.values())
                if not (notes.pull_problem or region.waiting or result.waiting):
                    notes.pulled_at = started
