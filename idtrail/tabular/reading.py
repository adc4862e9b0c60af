"""A whole table file as a typed frame."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import product
from pathlib import Path

import polars as pl

from idtrail.errors import InputError
from idtrail.tabular import cells
from idtrail.tabular.source import Source
from idtrail.tabular.tables import ROW, ParquetTable, Table, TextTable, open_table, plain

_THOUSAND_OR_DECIMAL = r"^-?[1-9]\d{0,2}[.,]\d{3}$"


def read_table(path: Path, *, text: Collection[str] = ()) -> pl.DataFrame:
    """Read delimited text, a workbook or Parquet. Columns of numbers become numbers, unless named in `text`."""
    table = open_table(Source(Path(path)))
    as_text = {plain(name) for name in text}
    named = Counter(filter(None, table.columns))
    if twice := [name for name, count in named.items() if count > 1]:
        raise InputError(f'{table.source} has two columns named "{min(twice)}". Remove one.')
    if isinstance(table, ParquetTable):
        columns = table.typed().get_columns()
        return pl.DataFrame([each.cast(pl.String) if plain(each.name) in as_text else each for each in columns])
    if not named:
        raise InputError(f"{table.source} has no header.")
    # Polars takes some names for patterns, so columns go by their positions until the end.
    positions = {str(position): position for position, name in enumerate(table.columns) if name}
    rows = table.whole(positions)
    table.refuse_malformed()
    _refuse_totals(rows.drop(ROW), table)
    columns = [rows[at].alias(name) for at, name in zip(positions, named, strict=True)]
    typed = [each if plain(each.name) in as_text else _typed(each) for each in columns]
    _refuse_unclear_marks([cell for cell, value in zip(columns, typed, strict=True) if value.dtype.is_float()], table)
    return pl.DataFrame(typed)


def _typed(column: pl.Series) -> pl.Series:
    filled = column.drop_nulls()
    if filled.is_empty():
        return column
    cell = pl.first()
    for reading in (cell.cast(pl.Int64, strict=False), cells.number(cell), cells.number(_ungrouped(cell))):
        # Most columns of text show it at once.
        if filled.head(1).to_frame("cell").select(reading).item() is not None:
            values = column.to_frame("cell").select(reading).to_series().alias(column.name)
            if values.null_count() == column.null_count():
                return values
    if filled.str.to_lowercase().is_in(["true", "false"]).all():
        return column.str.to_lowercase() == "true"
    return column


def _ungrouped(cell: pl.Expr) -> pl.Expr:
    """Without the marks between thousands, where they can be nothing else."""
    for mark, decimal in ((",", r"\."), (r"\.", ","), ("[ ']", "[.,]")):
        groups = rf"^-?[1-9]\d{{0,2}}({mark}\d{{3}})+({decimal}\d+)?$"
        is_clear = cell.str.contains(groups) & ~cell.str.contains(_THOUSAND_OR_DECIMAL)
        cell = pl.when(is_clear).then(cell.str.replace_all(mark, "")).otherwise(cell)
    return cell


def _refuse_unclear_marks(numbers: list[pl.Series], table: Table) -> None:
    # Semicolons separate fields where the comma is the decimal mark.
    is_decimal = isinstance(table, TextTable) and table.dialect.separator == ";"
    doubted = {} if is_decimal else {",": "comma"}
    if any(column.str.contains(r",(\d\d?|\d{4,})$" + "|,\\d{3}$" * is_decimal).any() for column in numbers):
        doubted["."] = "point"
    for column, (mark, name) in product(numbers, doubted.items()):
        marked = column.filter(column.str.contains(mark, literal=True))
        is_unclear = marked.str.contains(_THOUSAND_OR_DECIMAL)
        # "1,200" beside "1,234.5" is a thousand, and would be read as 1.2.
        if is_unclear.any() and (is_unclear | marked.str.contains(r"[.,].*[.,]")).all():
            raise InputError(
                f'{table.source}: the {name} in "{marked.filter(is_unclear)[0]}", column {column.name}, could mark '
                "decimals or thousands. Save numbers with a decimal point and no thousands separator."
            )


def _refuse_totals(rows: pl.DataFrame, table: Table) -> None:
    label = next(filter(None, rows.row(-1)), "") if len(rows) else ""
    if re.fullmatch(r"(?i)(grand )?(totals?|totalt|i alt|sum|summa|summe|gesamt|yhteensä):?", label):
        raise InputError(f'{table.source} ends with a row "{label}", which would be taken for a record. Remove it.')
