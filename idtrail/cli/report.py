"""`idtrail report`."""

from datetime import UTC, datetime

import click

from idtrail.cli.options import workspace_folder, workspace_option


@click.command()
@click.option(
    "--since", type=click.DateTime(["%Y-%m-%d"]), help="Show what changed from this day. [default: a week ago]"
)
@workspace_option
def report(since: datetime | None) -> None:
    """Write the workspace's page, report/index.html. Each run does so too."""
    from idtrail.steps import outputs

    click.echo(f"The report is {outputs.report(workspace_folder(), since=since and since.replace(tzinfo=UTC))}")
