"""`idtrail status`."""

import json

import click

from idtrail.cli.options import workspace_folder, workspace_option


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print every column of each region, as a JSON array.")
@workspace_option
def status(as_json: bool) -> None:
    """Show how each region's data and fit stand. Exits with 1 if any needs attention."""
    from idtrail.steps.status import read_status
    from idtrail.steps.status_text import HEADINGS, cells, headline

    rows = read_status(workspace_folder())
    if as_json:
        click.echo(json.dumps([row.plain() for row in rows], indent=2))
    else:
        click.echo(headline(rows))
        columns = [column for column in zip(HEADINGS, *map(cells, rows), strict=True) if any(column[1:])]
        for line in zip(*([text.ljust(max(map(len, column))) for text in column] for column in columns), strict=True):
            click.echo("  ".join(line).rstrip())
    if not rows or not all(row.is_ok for row in rows):
        raise SystemExit(1)
