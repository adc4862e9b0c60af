"""`idtrail serve`."""

import click

from idtrail.cli.options import workspace_folder, workspace_option


@click.command()
@click.option(
    "--port", type=click.IntRange(0, 65_535), default=4200, show_default=True, help="For the server that it starts."
)
@workspace_option
def serve(port: int) -> None:
    """Run the workspace's schedules until stopped.

    Uses the Prefect server that is set, or else starts one on loopback, with the password that is in
    the workspace's cache/prefect/login.
    """
    from idtrail.flows import serving

    serving.serve(workspace_folder(), port)
