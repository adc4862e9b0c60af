"""Folds that hold out whole observers, regions or periods."""

import polars as pl
import xxhash

from idtrail.errors import InputError
from idtrail.modeling.columns import as_text, require_column


def folds_by(table: pl.DataFrame, column: str, folds: int = 5, seed: int = 0) -> pl.Series:
    """Folds that keep each value's rows together. A value's fold stays put as the table grows."""
    groups = as_text(require_column(table, column, "the folds"))
    names = groups.drop_nulls().unique().sort()
    numbers = [xxhash.xxh3_64_intdigest(name.encode(), seed) % folds for name in names]
    return groups.replace_strict(names, numbers, default=None, return_dtype=pl.Int64).alias(f"by {column}")


def split_by(table: pl.DataFrame, column: str, folds: int = 5, seed: int = 0) -> pl.Series:
    """Each value as a fold of its own where there are no more than `folds`, and otherwise `folds_by`."""
    groups = as_text(require_column(table, column, "the folds"))
    if groups.drop_nulls().n_unique() > folds:
        return folds_by(table, column, folds, seed)
    return (groups.rank("dense").cast(pl.Int64) - 1).alias(f"by {column}")


def latest_fold(table: pl.DataFrame, column: str, share: float = 0.2) -> pl.Series:
    """One fold of the latest rows by a date, year or ISO text: about `share` of them, with ties together."""
    times = require_column(table, column, "the times")
    if times.dtype == pl.String and not as_text(times).drop_nulls().str.contains(r"^\d{4}(-|$)").all():
        raise InputError(f'Column "{column}" must hold dates, numbers, or text that starts as 2024-12-31 does.')
    is_late = times.rank("max") > (1 - share) * times.count()
    return pl.select(pl.when(is_late).then(0).alias(f"latest by {column}")).to_series()
