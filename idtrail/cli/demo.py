"""`idtrail demo`."""

import shlex
from pathlib import Path

import click

from idtrail.cli.options import workspace_folder, workspace_option
from idtrail.cli.run import run_and_report


@click.command()
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(file_okay=False, path_type=Path))
@workspace_option
def demo(folder: Path | None) -> None:
    """Run everything against a simulated world, offline. DIR defaults to idtrail-demo."""
    from idtrail.sandbox import serve
    from idtrail.steps.simulated import demo_world, simulated_workspace
    from idtrail.steps.simulated_truth import compare_with_truth

    folder = folder or workspace_folder("idtrail-demo")
    world = demo_world()
    with serve(world) as services:
        workspace = simulated_workspace(folder, world, services)
        click.echo("Running against a simulated world. None of its species, people or records is real.")
        run_and_report(folder)
    click.echo()
    click.echo("\n".join(compare_with_truth(workspace, world)))
    click.echo(f"""
Where to look:
  {folder / "report" / "index.html"}  the report, for a browser
  {folder / "idtrail.duckdb"}     the tables, for any DuckDB client
  {folder / "fits"}               each fit's posterior and diagnostics
  {folder / "idtrail.toml"}       the settings

Try: idtrail -w {shlex.quote(str(folder))} query "from verifications where outcome = 'corrected' limit 5\"""")
