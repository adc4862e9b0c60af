"""`idtrail init`."""

from pathlib import Path

import click

from idtrail.cli.options import workspace_folder, workspace_option


@click.command()
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(file_okay=False, path_type=Path))
@workspace_option
def init(folder: Path | None) -> None:
    """Make a workspace with an example study to edit."""
    from idtrail.workspace import Workspace

    workspace = Workspace.create(folder or workspace_folder())
    click.echo(f"Wrote {workspace.settings_path}. Edit the study in it, then use `idtrail run` in that folder.")
