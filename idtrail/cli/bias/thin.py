"""`idtrail bias thin`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from idtrail.cli.bias.options import FILE, TABLE, names_option, shared_options
from idtrail.cli.results import echo_table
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
    if out.exists() and ((kept_only and out.samefile(table)) or (reference and out.samefile(reference))):
        raise InputError(f"{out} is an input, and its rows would be lost. Give --out another name.")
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


def _as_given(path: Path, rows: pl.DataFrame) -> pl.DataFrame:
    """Codes such as 007 and 12E3 look like numbers, and must be written back as they came."""
    import polars as pl

    from idtrail.tabular import read_table

    if path.suffix.lower() == ".parquet":
        return rows
    text = read_table(path, text=rows.columns)
    is_code = r"^(0\d+|\d{16,}|\d+E\d+)$"
    numbers = rows.select(pl.selectors.numeric()).columns
    codes = [text[name] for name in numbers if text[name].str.contains(is_code).any()]
    countries = [name for name in rows.columns if "country" in name.lower() and rows[name].dtype == pl.String]
    return rows.with_columns(*codes, *(_with_namibia(path, name) for name in countries if rows[name].has_nulls()))


def _with_namibia(path: Path, name: str) -> pl.Series:
    """A column of countries, in which NA is a code and no missing value."""
    import polars as pl

    from idtrail.tabular.source import Source
    from idtrail.tabular.tables import ROW, open_table

    table = open_table(Source(path))
    wanted = {str(at): at for at, column in enumerate(table.columns) if column}
    country = str(table.columns.index(name))
    # A row of nothing but NA is an empty one.
    is_filled = pl.any_horizontal(pl.exclude(ROW, country).is_not_null(), pl.col(country) != "NA")
    chunks = (chunk.filter(is_filled)[country] for chunk in table.chunks(wanted, keep_na=country))
    return pl.concat(chunks).alias(name)
