"""Posterior predictive checks: the verdicts, beside verdicts drawn afresh for the same reports."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from idtrail.modeling.columns import UNKNOWN
from idtrail.modeling.inference.density import Flags, Floats, Ints
from idtrail.modeling.misclassification.arrays import normalised, sweep
from idtrail.modeling.misclassification.estimate import Estimate, grid
from idtrail.modeling.misclassification.model import Model
from idtrail.modeling.misclassification.resolution import verification_weights
from idtrail.modeling.outputs import describe

_QUARTERS = ("lowest", "second", "third", "highest")


def predictive_checks(estimate: Estimate) -> pl.DataFrame:
    """Counts of each state and label, and of wrong reports in all and by quarter of each covariate."""
    model, records = estimate.model, estimate.model.records
    rows = estimate.sample(records.state != UNKNOWN)
    cells = model.cells_of(rows)
    # Rows of one cell have the same label, verdict and covariates, so any one can speak for it.
    rows = rows[np.unique(cells.cell_of_row, return_index=True)[1]]
    label, count = records.label[rows], cells.seen.count.astype(np.int64)
    groups = dict(_groups(model, rows, count))
    membership, weights = np.array(list(groups.values()), dtype=np.float64), verification_weights(records, rows)

    def statistics(verdicts: Floats, part: slice) -> Floats:
        pairs = verdicts @ np.eye(len(records.labels))[label[part]]
        wrong = (verdicts * records.is_error[:, label[part]]).sum(axis=1)
        return np.hstack([wrong @ membership[:, part].T, pairs.reshape(len(verdicts), -1)])

    rng, first = np.random.default_rng(model.spec.seed), 0
    observed = statistics(count * np.eye(len(records.states))[None, :, records.state[rows]], slice(None))[0]
    replicated = np.zeros((1, len(observed)))
    for joint in sweep(estimate.coefficients(), cells.hidden):
        part = slice(first, first := first + joint.shape[-1])
        verdicts = rng.multinomial(count[part], normalised(joint * weights[:, part]).swapaxes(1, 2))
        replicated = replicated + statistics(verdicts.swapaxes(1, 2).astype(np.float64), part)

    pairs = grid(state=records.states, label=records.labels).select(pl.format("{} reported as {}", "state", "label"))
    above = (replicated > observed).mean(axis=0) + (replicated == observed).mean(axis=0) / 2
    return pl.DataFrame(
        {"check": [*groups, *pairs.to_series()], "observed": observed, **describe(replicated), "p": above}
    )


def _groups(model: Model, rows: Ints, count: Ints) -> Iterator[tuple[str, Flags]]:
    yield "wrong reports", np.ones(len(rows), dtype=bool)
    for design, matrix in zip(model.designs.values(), (model.x, model.z), strict=True):
        for name, values in zip(design.names[1:], matrix[1:, rows], strict=True):
            edges = np.quantile(values, [0.25, 0.5, 0.75], weights=count, method="inverted_cdf")
            quarter = np.searchsorted(edges, values)
            for index in np.unique(quarter) if np.ptp(values) else ():
                yield f"wrong reports, {_QUARTERS[index]} quarter of {name}", quarter == index
