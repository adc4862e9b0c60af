"""`idtrail bias measure`."""

from pathlib import Path
from typing import Any

import click

from idtrail.cli.bias.options import FOLDER, TABLE, shared_options
from idtrail.cli.results import claim_folder, echo_table
from idtrail.modeling import bias


@click.command()
@click.argument("table", type=TABLE)
@click.option("--reference", "--grid", required=True, type=TABLE, help="The study area: its cells, or random points.")
@click.option("--out", type=FOLDER, help="Folder for the tables and a plot of both distributions.")
@shared_options
def measure(table: Path, reference: Path, out: Path | None, **options: Any) -> None:
    """Compare the covariates where people looked with those of the study area.

    TABLE holds all the effort, such as every record of the target group, and not one species alone.
    """
    from idtrail.tabular import read_table

    if out:
        claim_folder(out, ("index.parquet", "curves.parquet", "curves.png", "index.json"), table, reference)
    result = bias.measure_bias(read_table(table), read_table(reference), **options)
    summary = result.summary
    kind = "grid cells" if summary["reference_is_grid"] else "random points"
    click.echo(f"{summary['rows']:,} rows at {summary['sites']:,} sites, against {summary['reference_rows']:,} {kind}.")
    if missing := summary["rows_without_coordinates"]:
        click.echo(f"Rows without coordinates, which are left out: {missing:,}.")
    echo_table(result.table)
    click.echo(
        f"The bias index is {summary['index']:.3f}. One random sample in twenty exceeds {summary['chance']:.3f}."
    )
    if out:
        from idtrail.modeling.bias.files import write_bias

        write_bias(result, out)
        click.echo(f"Results are in {out}.")
