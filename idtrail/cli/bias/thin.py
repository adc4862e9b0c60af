"""`idtrail bias thin`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from idtrail.cli.bias.options import FILE, TABLE, names_option, shared_options
from idtrail.cli.fit import echo_table
from idtrail.errors import InputError
from idtrail.modeling import bias

if TYPE_CHECKING:
    import polars as pl


@click.command()
@click.argument("table", type=TABLE)
@click.option("--out", required=True, type=FILE, help="The rows again, with a keep flag. The ending picks the format.")
@click.option(
    "--km",
    type=click.FloatRange(min=0, min_open=True),
    multiple=True,
    help="The least distance. Repeat it with --reference to try several.",
)
@click.option("--cell", type=float, help="Keep one row in each cell of this side, in the coordinates' units.")
@click.option("--reference", "--grid", type=TABLE, help="The study area. Picks the distance that closes the gap to it.")
@click.option("--fewest", type=click.IntRange(min=1), help="Sites that a picked distance must keep. Else a tenth.")
@names_option("--group", "--by", "groups", help="Thin each species, year or the like apart.")
@click.option("--priority", metavar="COLUMN", help="A number or a date. The highest or latest is kept first.")
@click.option("--lowest-first", is_flag=True, help="Keep the lowest priority first, as for an uncertainty.")
@click.option("--kept-only", is_flag=True, help="Write only the rows that are kept.")
@shared_options
def thin(
    table: Path,
    out: Path,
    km: tuple[float, ...],
    reference: Path | None,
    fewest: int | None,
    kept_only: bool,
    covariates: tuple[str, ...],
    categorical: tuple[str, ...],
    **options: Any,
) -> None:
    """Flag the rows to keep, so that no two are close: by --km, by --cell, or by a sweep against --reference."""
    from idtrail.modeling.bias.places import locate
    from idtrail.tabular import read_table, write_table
    from idtrail.tabular.writing import check_ending

    check_ending(out)
    if (options["cell"] is None) != bool(km or reference):
        raise InputError("Give a distance (--km), a cell size (--cell), or a study area to pick one by (--reference).")
    if not reference and (len(km) > 1 or covariates or categorical or fewest):
        raise InputError("A distance is picked against the study area. Give --reference, or one --km alone.")
    rows = read_table(table)
    distance = km[0] if km else None
    if reference:
        shared = {name: options[name] for name in ("seed", "coordinates", "units")}
        sweep = bias.sweep_distances(
            rows, read_table(reference), covariates, categorical=categorical, distances=km, fewest=fewest, **shared
        )
        echo_table(sweep.table)
        distance = sweep.km
    places = locate(rows, options["coordinates"], options["units"])
    keep = bias.thin(rows, km=distance, **options)
    if "keep" in rows.columns:
        click.echo('The table\'s own column "keep" is replaced.')
    flagged = _as_given(table, rows).with_columns(keep)
    write_table(flagged.filter(keep) if kept_only else flagged, out)
    rule = f"one in each cell of {options['cell']:g}" if distance is None else f"at least {distance:g} km apart"
    rule = "since no distance narrows the gap" if distance == 0 else rule
    click.echo(f"Kept {keep.sum():,} of {rows.height:,} rows, {rule} ({', '.join(places.columns)} in {places.units}).")


def _as_given(path: Path, rows: "pl.DataFrame") -> "pl.DataFrame":
    """Codes such as 007 and 12E3 look like numbers, and must be written back as they came."""
    import polars as pl

    from idtrail.tabular import read_table

    if path.suffix.lower() == ".parquet":
        return rows
    text = read_table(path, text=rows.columns)
    is_code = r"^(0\d+|\d{16,}|\d+E\d+)$"
    numbers = rows.select(pl.selectors.numeric()).columns
    return rows.with_columns(text[name] for name in numbers if text[name].str.contains(is_code).any())
