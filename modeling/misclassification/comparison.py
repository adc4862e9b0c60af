"""Comparing models by Pareto-smoothed leave-one-out (Vehtari, Gelman & Gabry 2017)."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from idtrail.errors import InputError
from idtrail.modeling.inference.density import Floats
from idtrail.modeling.inference.pareto import MAX_PARETO_K, smooth
from idtrail.modeling.misclassification.arrays import sweep, sweep_views
from idtrail.modeling.misclassification.estimate import Estimate
from idtrail.modeling.misclassification.results import Fit
from idtrail.modeling.outputs import error_of_sum


def compare(fits: Mapping[str, Fit]) -> pl.DataFrame:
    """The expected log probability of a new record's label and verdict under each fit, best first.

    `elpd_gap` is the shortfall from the best. Records with a high Pareto k make their fit's figure unsure.
    """
    models = [fit.estimate.model for fit in fits.values()]
    if any(not model.table.equals(models[0].table) or model.spec.seed != models[0].spec.seed for model in models):
        raise InputError("Only fits of the same table, with the same seed, can be compared.")
    if len({model.records.testimony.is_given for model in models}) > 1:
        raise InputError(
            "Only some of these models read the identifications, so they predict different things. "
            "Compare their `evaluation` tables, or drop those columns."
        )
    results = {name: leave_one_out(fit.estimate) for name, fit in fits.items()}
    best, _, _ = max(results.values(), key=lambda result: float(result[0] @ result[2]))
    rows = [
        {
            "model": name,
            "elpd": count @ elpd,
            "elpd_se": error_of_sum(elpd, count),
            "elpd_gap": count @ (best - elpd),
            "elpd_gap_se": error_of_sum(best - elpd, count),
            "records": int(count.sum()),
            "high_pareto_k_records": int(count @ (pareto_k > MAX_PARETO_K)),
        }
        for name, (elpd, pareto_k, count) in results.items()
    ]
    return pl.DataFrame(rows).sort("elpd_gap")


def leave_one_out(estimate: Estimate) -> tuple[Floats, Floats, Floats]:
    """For each row: the log probability of one of its records given all the others, Pareto k, and its count."""
    records = estimate.model.records
    rows = estimate.sample(records.is_own)
    cells = estimate.model.cells_of(rows)
    coefficients = estimate.coefficients(len(cells.seen.count))
    parts = []
    discount = 1 - 1 / estimate.model.dispersion
    views = sweep_views(coefficients, cells.fitted, cells.fitted_hidden, cells.seen, cells.hidden)
    for joints, admission in zip(views, sweep(coefficients, cells.admission), strict=True):
        fitted, of_label, seen, hidden = ((joint.sum(axis=1) / admission.sum(axis=1)).T for joint in joints)
        weights, pareto_k = smooth(discount * np.log(of_label) - np.log(fitted))
        # The scores are given, so a model gains by them only in foretelling the verdict.
        parts.append([np.log((weights * of_label * seen / hidden).sum(axis=1)), pareto_k])
    elpd, pareto_k = np.hstack(parts)[:, cells.cell_of_row]
    return elpd, pareto_k, records.count[rows]
