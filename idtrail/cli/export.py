"""`idtrail export`."""

from pathlib import Path
from typing import Any

import click

from idtrail.cli.options import region_option, study_option, workspace_folder, workspace_option


def _split(_context: click.Context, _parameter: click.Parameter, given: tuple[str, ...]) -> list[str]:
    return [code for each in given for code in each.split(",")]


@click.command()
@click.argument("table")
@click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="Its ending picks the format: .csv, .tsv, .parquet, .json, .xlsx or .gpkg.",
)
@study_option
@region_option
@click.option(
    "--licence",
    "--license",
    "licences",
    multiple=True,
    callback=_split,
    metavar="CODES",
    help='Keep only records under these: "cc0,cc-by".',
)
@click.option(
    "--photo-licence",
    "--photo-license",
    "photo_licences",
    multiple=True,
    callback=_split,
    metavar="CODES",
    help="The same for the table photos.",
)
@click.option("--crs", metavar="CODE", help="The coordinate system, such as EPSG:25833.")
@click.option("--internal", is_flag=True, help="Keep exact sensitive points and observers' pseudonyms.")
@workspace_option
def export(table: str, out: Path, **options: Any) -> None:
    """Write a table to a file that is fit to send outside."""
    from idtrail.steps import outputs

    exported = outputs.export(table, out, workspace_folder(), **options)
    click.echo("\n".join(exported.lines + exported.warnings))
    click.echo(f"The file is {out}, and {out.name}.about.txt has its citation and columns.")
