"""Covariates as a matrix, read alike from the records, the reference and the grid."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from idtrail.errors import InputError
from idtrail.modeling.bias.places import Floats
from idtrail.modeling.bias.spec import as_names
from idtrail.modeling.columns import as_codes, as_numbers, as_text, find_column, require_column

MOST_CLASSES = 1000
_ADVICE = "Give a number, or name the covariate as categorical."
# What rasters hold where they have no value, and what tables made from them keep. WorldClim's is -3.4e38.
_NO_DATA, _FLOAT_NO_DATA = (-9999, -32768), -3e38


@dataclass(frozen=True)
class Covariates:
    names: tuple[str, ...]
    classes: Mapping[str, list[str]]

    @property
    def is_categorical(self) -> list[bool]:
        return [name in self.classes for name in self.names]

    def read(self, table: pl.DataFrame, what: str) -> Floats:
        """A column for each covariate, NaN where empty. A class is its place among `classes`, or one past them."""
        matrix = np.empty((table.height, len(self.names)))
        for at, name in enumerate(self.names):
            column = require_column(table, name, f"a covariate of {what}")
            if name in self.classes:
                text = _class_names(column)
                codes = as_codes(text, self.classes[name]) % (len(self.classes[name]) + 1)
                matrix[:, at] = np.where(text.is_null().to_numpy(), np.nan, codes)
            else:
                numbers = as_numbers(column, _ADVICE).to_numpy()
                matrix[:, at] = np.where(np.isin(numbers, _NO_DATA) | (numbers < _FLOAT_NO_DATA), np.nan, numbers)
        return matrix


def find_covariates(
    tables: Sequence[pl.DataFrame], names: str | Sequence[str], categorical: str | Sequence[str]
) -> Covariates:
    """Those named in either list. A column of words in the first table is categorical without being named so."""
    declared = [require_column(tables[0], name, "a covariate").name for name in as_names(categorical)]
    found = as_names([*(require_column(tables[0], name, "a covariate").name for name in as_names(names)), *declared])
    if not found:
        raise InputError(f"Name at least one covariate among these columns: {', '.join(tables[0].columns)}.")
    classes = {}
    for name in found:
        if name in declared or _is_words(tables[0][name]):
            columns = [_class_names(column) for table in tables if (column := find_column(table, name)) is not None]
            classes[name] = pl.concat(columns).drop_nulls().unique().sort().to_list()
            if len(classes[name]) > MOST_CLASSES:
                raise InputError(
                    f'Covariate "{name}" has {len(classes[name]):,} classes. Merge them to {MOST_CLASSES:,}.'
                )
    return Covariates(found, classes)


def as_labels(column: pl.Series) -> pl.Series:
    """Names that are equal whatever their letter case, and however their accents and spaces are stored."""
    return as_text(column).str.normalize("NFKC").str.to_lowercase()


def _class_names(column: pl.Series) -> pl.Series:
    return as_labels(column).replace([str(code) for code in _NO_DATA], None)


def _is_words(column: pl.Series) -> bool:
    """Numbers with a stray word among them are not: that word is refused when they are read."""
    if column.dtype.is_numeric() or column.dtype == pl.Boolean or column.dtype.is_temporal():
        return False
    text = as_text(column)
    return 2 * text.cast(pl.Float64, strict=False).count() < text.count()
