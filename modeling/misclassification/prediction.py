"""What a fit says of unverified records, of mistakes, and of places."""

import numpy as np
import polars as pl

from idtrail.errors import InputError
from idtrail.modeling.columns import UNKNOWN, as_text, require_column
from idtrail.modeling.distinct import distinct_columns
from idtrail.modeling.formula import formula_columns
from idtrail.modeling.inference.density import Floats, Ints
from idtrail.modeling.misclassification.arrays import BATCH_NUMBERS, NUMPY, normalised, sweep
from idtrail.modeling.misclassification.estimate import Estimate, cross, grid
from idtrail.modeling.misclassification.likelihood import probabilities
from idtrail.modeling.outputs import describe
from idtrail.modeling.spec import FUSED, SCORE, ModelSpec

_STATISTICS = ("mean", "lower", "upper")


def state_table(estimate: Estimate) -> pl.DataFrame:
    records = estimate.model.records
    rows = np.flatnonzero((records.state == UNKNOWN) & records.is_own)
    return grid(row=rows, state=records.states).with_columns(probability=state_probabilities(estimate, rows).T.ravel())


def state_probabilities(estimate: Estimate, rows: Ints) -> Floats:
    """As (state, row): worked out in each draw, and then averaged."""
    if not len(rows):
        return np.empty((len(estimate.model.records.states), 0))
    cells = estimate.model.cells_of(rows)
    joints = sweep(estimate.coefficients(len(cells.seen.count)), cells.seen)
    return np.hstack([normalised(joint).mean(axis=0) for joint in joints])[:, cells.cell_of_row]


def confusion_table(estimate: Estimate, at: pl.DataFrame | None, interval: float) -> pl.DataFrame:
    model, states = estimate.model, estimate.model.records.estimable_states
    _refuse_score_model(model.spec)
    if clash := {"state", "label", *_STATISTICS}.intersection(() if at is None else at.columns):
        raise InputError(f'A covariate named "{min(clash)}" clashes with a column of the results. Rename it.')
    pairs = grid(state=states, label=model.records.labels)
    at = at if at is not None and at.width else None
    z = model.designs["classification"].matrix(pl.DataFrame({"": [0]}) if at is None else at)
    coefficients = model.standardised(estimate.posterior.values)["classification"][:, : len(states)]
    return (pairs if at is None else cross(at, pairs)).with_columns(**_regression(coefficients, z, interval))


def error_rate_table(estimate: Estimate, interval: float) -> pl.DataFrame:
    records = estimate.model.records
    _refuse_score_model(estimate.model.spec)
    states = len(records.estimable_states)
    cells = estimate.model.cells_of(estimate.sample(records.is_own)).admission
    sets = np.stack([records.is_error, np.ones_like(records.is_error)], axis=1).astype(np.float64)
    coefficients = estimate.coefficients(len(cells.count))
    wrong_total, total, first = 0.0, 0.0, 0
    for wrong, anyhow in zip(*(sweep(coefficients, cells.of_sets(sets, which)) for which in (0, 1)), strict=True):
        weights = cells.count[first : (first := first + wrong.shape[-1])] / anyhow[:, :states].sum(
            axis=1, keepdims=True
        )
        wrong_total += (wrong[:, :states] * weights).sum(axis=-1)
        total += (anyhow[:, :states] * weights).sum(axis=-1)
    rates = np.column_stack([wrong_total / total, np.sum(wrong_total, axis=1) / np.sum(total, axis=1)])
    return pl.DataFrame({"state": [*records.estimable_states, None], **describe(rates, interval)})


def share_table(estimate: Estimate, cells: pl.DataFrame, interval: float) -> pl.DataFrame:
    model, states = estimate.model, estimate.model.records.estimable_states
    lacking = np.zeros(cells.height, dtype=bool)
    names = [*formula_columns(model.spec.ecology), *filter(None, [model.spec.region])]
    cells = pl.DataFrame({name: require_column(cells, name, "the prediction") for name in names} | {"": lacking})
    cells = model.designs["ecology"].within_reach(cells)
    for name in names:
        lacking = lacking | as_text(cells[name]).is_null().to_numpy()
    x, fitted = model.designs["ecology"].matrix(cells), model.x[:, model.records.is_own]
    slopes = slice(len(model.designs["ecology"].terms))
    beyond = ((x < fitted.min(axis=1, keepdims=True)) | (x > fitted.max(axis=1, keepdims=True)))[slopes].any(axis=0)
    ecology = estimate.coefficients(cells.height, as_reported=True)["ecology"][:, : len(states)]
    columns = _regression(ecology, x, interval) | {"is_extrapolated": np.repeat(beyond, len(states))}
    table = grid(row=np.arange(cells.height), state=states).with_columns(**columns)
    return table.with_columns(pl.when(pl.Series(~np.repeat(lacking, len(states)))).then(pl.col(*columns)))


def _refuse_score_model(spec: ModelSpec) -> None:
    if spec.model == SCORE:
        raise InputError(
            f'The {SCORE} model draws reports apart from states, and has no rates of mistakes. Use "{FUSED}".'
        )


def _regression(coefficients: Floats, covariates: Floats, interval: float) -> dict[str, Floats]:
    """Summaries of a softmax regression's probabilities, flat, with the rows changing slowest."""
    distinct, row = distinct_columns(covariates)
    batches = np.array_split(distinct, 1 + coefficients.size * distinct.shape[1] // BATCH_NUMBERS, axis=1)
    parts = [describe(probabilities(NUMPY, coefficients, batch), interval) for batch in batches]
    joined = {name: np.concatenate([part[name] for part in parts], axis=-1) for name in _STATISTICS}
    return {name: np.moveaxis(values[..., row], -1, 0).ravel() for name, values in joined.items()}
