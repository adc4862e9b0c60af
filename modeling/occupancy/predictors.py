"""A formula as one process's linear predictor, with priors that do not depend on the covariates' units."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from idtrail.modeling.design import Design, build_design, raw_columns
from idtrail.modeling.formula import CheckedFormula, parse_formula
from idtrail.modeling.inference.density import Flags, Floats

# crywolf's priors, here on the logit at the mean covariates and on the effect of one sd or of a category.
_INTERCEPT_SD, _SLOPE_SD = 1.5, 2.5


@dataclass(frozen=True)
class Predictor:
    """Coefficients are fitted on standardised terms. `report` turns them into those of the formula as written."""

    names: list[str]
    report: Floats  # (name, term)
    prior_sd: Floats  # (term,)
    is_indicator: Flags  # (term,): it has two values
    has_intercept: bool  # The first term is 1, and the others have the mean 0
    design: Design
    _basis: Floats  # (term, the design's name)

    def matrix(self, table: pl.DataFrame) -> Floats:
        """As (term, row). A missing covariate is at its mean."""
        return self._basis @ self.design.matrix(table)


def build_predictor(text: str, table: pl.DataFrame, counts: Floats) -> tuple[Predictor, Floats, Flags]:
    """The predictor, its matrix for `table`, and which rows lack a covariate."""
    formula = parse_formula(text, needs_intercept=False)
    design, matrix, lacking = build_design(text if formula.has_intercept else f"{text} + 1", table, counts)
    incomplete = lacking.to_numpy()
    names, report, basis = design.names, np.linalg.inv(design.standardiser), np.eye(len(matrix))
    if not formula.has_intercept and len(matrix) > 1 and not incomplete.all():
        names, report, basis = _without_intercept(formula, table, matrix[:, ~incomplete], ~incomplete)
        matrix = basis @ matrix
    has_intercept = np.array_equal(basis, np.eye(len(design.names)))
    low, high = matrix.min(axis=1, keepdims=True), matrix.max(axis=1, keepdims=True)
    is_indicator = ((matrix == low) | (matrix == high) | incomplete).all(axis=1) & (high > low)[:, 0]
    # The sd of a rare category's indicator is tiny, so a prior on the effect of one sd would be boundless.
    prior_sd = _SLOPE_SD / np.where(is_indicator, (high - low)[:, 0], 1)
    if has_intercept:
        prior_sd[0] = _INTERCEPT_SD
    return Predictor(names, report, prior_sd, is_indicator, has_intercept, design, basis), matrix, incomplete


def _without_intercept(
    formula: CheckedFormula, table: pl.DataFrame, matrix: Floats, rows: Flags
) -> tuple[list[str], Floats, Floats]:
    """`C(year) - 1` is the model with an intercept, told another way. `x - 1` is a smaller one."""
    names, raw = raw_columns(formula, table)
    size = np.sqrt((raw[rows] ** 2).mean(axis=0))
    names, scaled = [name for name, kept in zip(names, size, strict=True) if kept], raw[rows][:, size > 0]
    size = size[size > 0]
    scaled /= size
    report = np.linalg.lstsq(scaled, matrix.T)[0]
    if np.allclose(scaled @ report[:, 0], 1):
        return names, report / size[:, None], np.eye(len(matrix))
    return names, np.diag(1 / size), np.linalg.lstsq(matrix.T, scaled)[0].T
