"""Dates, and days of the season."""

import numpy as np
import polars as pl

from idtrail.modeling.columns import as_numbers, as_text, refuse_values
from idtrail.tabular.cells import Calendar

_YEAR = 366
_ADVICE = "Give a date or a day of the year."


def as_times(text: pl.Series) -> pl.Series:
    """Null where a cell is no date."""
    return Calendar("The table").times(text)


def as_days(column: pl.Series) -> pl.Series:
    """Days from numbers or dates. Where the season runs over New Year, January counts on from December."""
    text = as_text(column)
    # A date that has lost its format in a spreadsheet is a number of five digits.
    if not column.dtype.is_temporal() and (text.cast(pl.Float64, strict=False) < 10_000).sum() == 0:
        column = as_times(text).alias(text.name)
        refuse_values(text, text.is_not_null() & column.is_null(), _ADVICE)
    days = as_numbers(column.dt.ordinal_day() if column.dtype in (pl.Date, pl.Datetime) else column, _ADVICE)
    refuse_values(days, days.abs() > 2 * _YEAR, _ADVICE)
    seen = days.drop_nulls().unique().sort().to_numpy()
    if len(seen) < 2 or seen[0] < 0 or seen[-1] > _YEAR:
        return days
    last = seen[np.diff(seen, append=seen[0] + _YEAR).argmax()]
    return days if last == seen[-1] else days + _YEAR * (days <= last).cast(pl.Int32)
