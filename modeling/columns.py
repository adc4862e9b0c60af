"""Reading a user's columns as names, numbers or flags."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from idtrail.errors import InputError

UNKNOWN = -1
_FLAGS = dict.fromkeys(("1", "true", "t", "yes", "y"), True) | dict.fromkeys(("0", "false", "f", "no", "n"), False)


def find_column(table: pl.DataFrame, name: str) -> pl.Series | None:
    """The column of that name, else the only one that differs from it in case alone."""
    matches = [name] if name in table.columns else [c for c in table.columns if c.lower() == name.lower()]
    if len(matches) > 1:
        raise InputError(f'Column "{name}" could be any of {", ".join(matches)}. Spell it exactly.')
    return table[matches[0]] if matches else None


def require_column(table: pl.DataFrame, name: str, role: str) -> pl.Series:
    column = find_column(table, name)
    if column is None:
        raise InputError(f'The table has no column "{name}" for {role}. Its columns are: {", ".join(table.columns)}.')
    return column


def as_text(column: pl.Series) -> pl.Series:
    """Trimmed text, null where empty. Whole numbers read alike however they are stored: 1.0 is "1"."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        raise InputError(f'Column "{column.name}" holds {column.dtype}. Give one name or number a row.')
    if column.dtype.is_float():
        column = column.fill_nan(None)
    text = column.cast(pl.String).str.strip_chars()
    return text.str.replace(r"^(-?\d+)\.0$", "${1}").replace("", None)


def as_numbers(column: pl.Series, advice: str) -> pl.Series:
    """Finite floats, null where empty or NaN."""
    if column.dtype.is_numeric() and np.isfinite(values := column.cast(pl.Float64).to_numpy()).all():
        return pl.Series(column.name, values)
    source = column if column.dtype.is_numeric() or column.dtype == pl.Boolean else as_text(column)
    numbers = source.cast(pl.Float64, strict=False)
    refuse_values(source, source.is_not_null() & (numbers.is_null() | numbers.is_infinite()), advice)
    return numbers.fill_nan(None)


def as_flags(column: pl.Series) -> pl.Series:
    """Booleans, false where empty."""
    text = as_text(column).str.to_lowercase().fill_null("0")
    refuse_values(text, ~text.is_in(list(_FLAGS)), "Use 1 and 0, or true and false.")
    return text.replace_strict(_FLAGS, return_dtype=pl.Boolean)


def as_codes(text: pl.Series, names: Sequence[str]) -> NDArray[np.int64]:
    """Each value's place among `names`, or `UNKNOWN`."""
    return text.replace_strict(list(names), range(len(names)), default=UNKNOWN, return_dtype=pl.Int64).to_numpy()


def refuse_values(column: pl.Series, bad: pl.Series, advice: str) -> None:
    """Raise an error that names the first bad value, if there is one."""
    rows = bad.arg_true()
    if len(rows):
        value = "is empty" if column[rows[0]] is None else f'holds "{column[rows[0]]}"'
        others = f" ({len(rows):,} rows are affected)" if len(rows) > 1 else ""
        raise InputError(f'Column "{column.name}" {value} in data row {rows[0] + 1}{others}. {advice}')
