"""Pulling a workspace's studies from the services."""

from pathlib import Path

from idtrail.errors import IdtrailError
from idtrail.ingest.layers import fetch_layers
from idtrail.ingest.pull import Pull, pull_records
from idtrail.steps.link_inputs import input_files
from idtrail.workspace import Workspace


def pull(workspace: Workspace | str | Path = ".", *, reconcile: bool = False, accept_shrink: bool = False) -> Pull:
    """Store what is new on GBIF and iNaturalist, and download missing rasters. `publish` then shows it.

    `reconcile` looks for silent changes now rather than when it is due. `accept_shrink` lets through a loss
    of records that would otherwise be held back.
    """
    workspace = Workspace.open(workspace)
    input_files(workspace)
    result = pull_records(workspace, reconcile=reconcile, accept_shrink=accept_shrink)
    try:
        fetch_layers(workspace)
    except IdtrailError as error:
        result.problem = result.problem or str(error)
    return result
