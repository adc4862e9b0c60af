"""Covariates as standardised design matrices, with the way back to their own units."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from idtrail.errors import InputError
from idtrail.modeling.columns import as_codes, as_numbers, as_text, find_column, refuse_values, require_column
from idtrail.modeling.formula import CheckedFormula, parse_formula
from idtrail.modeling.inference.density import Floats

_MOST_LEVELS = 100
# A column whose spread is below this share of its mean is constant but for rounding.
_CONSTANT = 1e-10


@dataclass(frozen=True)
class Design:
    """One formula, as learnt from one table. The first of `names` is the intercept.

    `terms` holds the formula term behind each name: a factor or polynomial has several names to a term.
    The names end with an indicator for each of `groups`, which is not standardised and has no term.
    """

    names: list[str]
    terms: list[str]
    dropped: list[str]
    centre: Floats
    scale: Floats
    _encoder: _Encoder
    group_column: str = ""
    groups: tuple[str, ...] = ()

    def matrix(self, table: pl.DataFrame) -> Floats:
        """Standardised values as (name, row). What the table lacks, cell or column, is at the mean."""
        raw = self._encoder.encode(table)[0][self.names[: len(self.terms)]].to_numpy()
        return self._standardise(np.concatenate([raw, self.indicators(table).T], axis=1))

    def within_reach(self, table: pl.DataFrame) -> pl.DataFrame:
        """The table less the levels that the fit never saw, and the values beyond a spline's knots."""
        return self._encoder.within_reach(table)

    def with_groups(self, column: str, groups: Sequence[str]) -> Design:
        return replace(
            self,
            names=[*self.names, *(f"{column}[{group}]" for group in groups)],
            centre=np.pad(self.centre, (0, len(groups))),
            scale=np.pad(self.scale, (0, len(groups)), constant_values=1),
            group_column=column,
            groups=tuple(groups),
        )

    def indicators(self, table: pl.DataFrame) -> Floats:
        """As (group, row). A row of no known group has none, and so is treated as a typical group's."""
        column = find_column(table, self.group_column)
        if column is None or not self.groups:
            return np.zeros((len(self.groups), table.height))
        return np.eye(len(self.groups), len(self.groups) + 1)[:, as_codes(as_text(column), self.groups)]

    def _standardise(self, raw: Floats) -> Floats:
        matrix = np.nan_to_num((raw - self.centre) / self.scale).T
        matrix[0] = 1
        return matrix

    @property
    def standardiser(self) -> Floats:
        """The matrix that takes coefficients in the covariates' own units to standardised ones."""
        matrix = np.diag(self.scale)
        matrix[0, 1:] = self.centre[1:]
        return matrix

    def in_own_units(self, coefficients: Floats) -> Floats:
        """Convert standardised coefficients, which lie along the last axis."""
        own = coefficients / self.scale
        own[..., 0] -= own[..., 1:] @ self.centre[1:]
        return own


def build_design(formula: str, table: pl.DataFrame, counts: Floats) -> tuple[Design, Floats, pl.Series]:
    """The design, its matrix for `table`, and which rows lack a covariate.

    A column that is constant or wholly missing cannot inform a fit. It is left out and named in `dropped`.
    """
    encoder = _Encoder(parse_formula(formula), table)
    raw, incomplete = encoder.encode(table)
    values = raw.to_numpy()
    is_known = ~np.isnan(values)
    totals = (counts @ is_known).clip(1e-300)
    centre = counts @ np.where(is_known, values, 0) / totals
    scale = np.sqrt(counts @ np.where(is_known, values - centre, 0) ** 2 / totals)
    kept = scale > _CONSTANT * np.abs(centre)
    kept[0], centre[0], scale[0] = True, 0, 1
    names = list(raw.columns[kept])
    terms = [encoder.term_of[name] for name in names]
    empty_terms = [term for term in encoder.formula.term_columns if term not in encoder.term_of.values()]
    design = Design(names, terms, [*raw.columns[~kept], *empty_terms], centre[kept], scale[kept], encoder)
    return design, design._standardise(values[:, kept]), incomplete


def raw_columns(formula: CheckedFormula, table: pl.DataFrame) -> tuple[list[str], Floats]:
    """A formula's names, and its values in their own units as (row, name). They are NaN where a covariate is."""
    raw = _Encoder(formula, table).encode(table)[0]
    return list(raw.columns), raw.to_numpy()


class _Encoder:
    """Evaluates a formula, remembering levels, knots and centres from the first table."""

    def __init__(self, formula: CheckedFormula, table: pl.DataFrame) -> None:
        self.formula = formula
        self.term_of: dict[str, str] = {}
        self._spec: Any = formula.parsed
        self._levels: dict[str, list[str]] = {}
        self._spline_ranges: dict[str, tuple[Any, Any]] = {}
        # Transforms cannot take nulls, so a typical value stands in and the result is then blanked.
        self._stand_ins: dict[str, Any] = {}
        for name in formula.columns:
            column = require_column(table, name, f'the formula "{formula.text}"')
            present = self._read(name, column).drop_nulls().sort()
            if name in formula.categorical:
                self._levels[name] = present.unique(maintain_order=True).to_list() or [""]
                self._stand_ins[name] = self._levels[name][0]
                if (levels := len(self._levels[name])) > _MOST_LEVELS:
                    raise InputError(f"C({name}) has {levels:,} levels. Merge them into {_MOST_LEVELS} or fewer.")
            else:
                self._stand_ins[name] = present[len(present) // 2] if len(present) else 1.0
                if any("bs(" in term and name in columns for term, columns in formula.term_columns.items()):
                    self._spline_ranges[name] = (present.min(), present.max())

    def within_reach(self, table: pl.DataFrame) -> pl.DataFrame:
        tests = {name: pl.first().is_in(levels) for name, levels in self._levels.items()}
        tests |= {name: pl.first().is_between(*ends) for name, ends in self._spline_ranges.items()}
        return table.with_columns(
            self._read(name, table[name]).to_frame().select(pl.when(test).then(pl.first())).to_series()
            for name, test in tests.items()
            if name in table.columns
        )

    def encode(self, table: pl.DataFrame) -> tuple[pd.DataFrame, pl.Series]:
        """The raw design, NaN where a covariate is missing, and the rows where one is."""
        if not self.formula.columns:
            # formulaic would take longer over this than a small model takes to fit.
            self.term_of["Intercept"] = "1"
            return pd.DataFrame({"Intercept": np.ones(table.height)}), pl.Series(self._any(table.height, []))
        data, missing = pd.DataFrame(index=range(table.height)), {}
        for name in self.formula.columns:
            found = find_column(table, name)
            column = self._read(name, pl.Series([None] * table.height) if found is None else found)
            missing[name] = column.is_null().to_numpy()
            data[name] = column.fill_null(self._stand_ins[name]).to_numpy()
            if levels := self._levels.get(name):
                refuse_values(column, ~column.is_in(levels), "The fit saw no such level.")
                data[name] = pd.Categorical(data[name], categories=levels)
        matrix = self._evaluate(data)
        self._spec = matrix.model_spec
        raw = matrix.to_numpy(dtype=np.float64, copy=True)
        for term, indices in self._spec.term_indices.items():
            blank = self._any(table.height, [missing[c] for c in self.formula.term_columns[str(term)]])
            for index in indices:
                name = matrix.columns[index]
                self.term_of[name] = str(term)
                if not np.isfinite(raw[~blank, index]).all():
                    raise InputError(f'"{name}" is infinite or undefined for some rows. Change the formula.')
                raw[blank, index] = np.nan
        incomplete = self._any(table.height, list(missing.values()))
        return pd.DataFrame(raw, columns=matrix.columns), pl.Series(incomplete)

    def _read(self, name: str, column: pl.Series) -> pl.Series:
        if name in self.formula.categorical:
            return as_text(column)
        return as_numbers(column, f"A covariate must be a number; write C({name}) for categories.")

    def _evaluate(self, data: pd.DataFrame) -> Any:
        try:
            with warnings.catch_warnings(action="ignore"):
                return self._spec.get_model_matrix(data, context={}, na_action="ignore")
        except Exception as error:  # The transforms raise whatever NumPy and SciPy do.
            reason = str(error).partition("\n")[0]
            raise InputError(f'The formula "{self.formula.text}" fails on this table: {reason}') from error

    @staticmethod
    def _any(rows: int, masks: list[Any]) -> Any:
        return np.any([np.zeros(rows, dtype=bool), *masks], axis=0)
