"""Each species' share of the records in each cell of a grid: corrected, and as the reports have it."""

from dataclasses import replace

import polars as pl

from idtrail.errors import TooFewRecordsError
from idtrail.modeling.columns import as_text, require_column
from idtrail.modeling.misclassification.fitting import fit_model
from idtrail.modeling.misclassification.model import Model
from idtrail.modeling.misclassification.prediction import share_table
from idtrail.modeling.misclassification.results import Fit
from idtrail.modeling.spec import NAIVE

_NAIVE_COLUMNS = {name: f"naive_{name}" for name in ("mean", "lower", "upper")}


def predict_shares(fit: Fit, cells: pl.DataFrame, interval: float = 0.95) -> pl.DataFrame:
    """A row for each of `cells` and each state. A cell that lacks a usable covariate gets nulls.

    Shares sum to one over a study's own states. `naive_*` come from the same regression with every report
    believed, and are null if that cannot be fitted.
    """
    corrected = share_table(fit.estimate, cells, interval)
    naive = _believe_reports(fit)
    if naive is None or not naive.summary["converged"]:
        return corrected.with_columns(pl.lit(None, pl.Float64).alias(name) for name in _NAIVE_COLUMNS.values())
    return corrected.hstack(
        share_table(naive.estimate, cells, interval).select(**{v: k for k, v in _NAIVE_COLUMNS.items()})
    )


def _believe_reports(fit: Fit) -> Fit | None:
    table, spec, states = fit.estimate.model.table, fit.estimate.model.spec, fit.estimate.model.records.estimable_states
    reported = as_text(require_column(table, spec.reported, "the reported names"))
    naive = replace(
        spec,
        model=NAIVE,
        classification="",
        verified=spec.reported,
        holdout=None,
        observer=None,
        states=states,
        study_inclusion=False,
    )
    try:
        return fit_model(Model(table.filter(reported.is_in(states)), naive).given({}, fit.estimate.model.dispersion))
    except TooFewRecordsError:
        return None
