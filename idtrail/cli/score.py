"""`idtrail score`."""

import click

from idtrail.cli.options import workspace_folder, workspace_option
from idtrail.errors import IdtrailError


@click.command()
@click.option("--offline", is_flag=True, help="Use only the photos and the backbone that are already here.")
@click.option("--retrain", is_flag=True, help="Train new heads now, rather than when they are due.")
@workspace_option
def score(offline: bool, retrain: bool) -> None:
    """Fetch the studies' photos, score them, and publish."""
    from idtrail.steps import scoring
    from idtrail.steps.publishing import publish
    from idtrail.workspace import Workspace

    workspace = Workspace.open(workspace_folder())
    if reason := scoring.why_off(workspace):
        raise IdtrailError(reason)
    publish(workspace)
    scored = scoring.score(workspace, offline=offline, retrain=retrain)
    publish(workspace)
    for line in scored.lines:
        click.echo(line)
    if scored.problems:
        raise IdtrailError("\n".join(scored.problems))
