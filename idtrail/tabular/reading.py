"""A whole table file as a typed frame."""

from collections.abc import Collection
from pathlib import Path

import polars as pl

from idtrail.errors import InputError
from idtrail.tabular import cells
from idtrail.tabular.source import Source
from idtrail.tabular.tables import ROW, ParquetTable, Table, TextTable, open_table, plain


def read_table(path: Path, *, text: Collection[str] = ()) -> pl.DataFrame:
    """Read delimited text, a workbook or Parquet. Columns of numbers become numbers, unless named in `text`."""
    table = open_table(Source(Path(path)))
    as_text = {plain(name) for name in text}
    if isinstance(table, ParquetTable):
        return table.typed().with_columns(
            pl.col(name).cast(pl.String) for name in table.columns if plain(name) in as_text
        )
    named = [name for name in table.columns if name]
    if twice := {name for name in named if named.count(name) > 1}:
        raise InputError(f'{table.source} has two columns named "{min(twice)}". Remove one.')
    chunks = list(table.chunks({name: table.columns.index(name) for name in named}))
    if table.malformed:
        row, reason = table.malformed[0]
        raise InputError(f"{table.source}: row {row} {reason}.")
    rows = pl.concat(chunks).drop(ROW) if chunks else pl.DataFrame(schema=dict.fromkeys(named, pl.String))
    return pl.DataFrame(
        [column if plain(column.name) in as_text else _typed(column, table) for column in rows.iter_columns()]
    )


def _typed(column: pl.Series, table: Table) -> pl.Series:
    filled = column.drop_nulls()
    if filled.is_empty():
        return column
    for reading in (pl.first().cast(pl.Int64, strict=False), cells.number(pl.first())):
        values = column.to_frame().select(reading).to_series().alias(column.name)
        if values.null_count() == column.null_count():
            _refuse_unclear_commas(filled, table)
            return values
    if filled.str.to_lowercase().is_in(["true", "false"]).all():
        return column.str.to_lowercase() == "true"
    return column


def _refuse_unclear_commas(filled: pl.Series, table: Table) -> None:
    with_comma = filled.filter(filled.str.contains(",", literal=True))
    # Semicolons separate fields where the comma is the decimal mark.
    is_decimal = isinstance(table, TextTable) and table.dialect.separator == ";"
    if len(with_comma) and not is_decimal and with_comma.str.contains(r"^-?[1-9]\d{0,2},\d{3}$").all():
        raise InputError(
            f'{table.source}: the comma in "{with_comma[0]}", column {filled.name}, could mark decimals or '
            "thousands. Save numbers with a decimal point and no thousands separator."
        )
