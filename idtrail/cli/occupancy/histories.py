"""`idtrail occupancy histories`."""

from pathlib import Path

import click

from idtrail.cli.options import region_option, study_option, workspace_folder, workspace_option


@click.command()
@click.argument("state")
@click.option("--out", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The table to write.")
@study_option
@region_option
@workspace_option
def histories(state: str, out: Path, study: str | None, region: str | None) -> None:
    """Write the visits that a study's occupancy fit of STATE reads, for `occupancy fit`."""
    from idtrail.steps.histories import detection_histories
    from idtrail.tabular.writing import write_table

    table, left_out = detection_histories(state, workspace_folder(), study=study, region=region)
    write_table(table, out)
    reasons = ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in left_out.items() if count)
    click.echo(f"Wrote {len(table):,} visits to {out}. It has the sites' places, and is internal.")
    click.echo(f"Left out: {reasons or 'no visit'}.")
