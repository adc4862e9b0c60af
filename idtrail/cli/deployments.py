"""`idtrail deployments`."""

import click

from idtrail.cli.options import workspace_folder, workspace_option


@click.command()
@workspace_option
def deployments() -> None:
    """Print a prefect.yaml with the workspace's schedules, for `prefect deploy --all`."""
    from idtrail.flows.deployments import prefect_yaml
    from idtrail.workspace import Workspace

    workspace = Workspace.open(workspace_folder())
    click.echo(prefect_yaml(str(workspace.root), workspace.settings.operations), nl=False)
