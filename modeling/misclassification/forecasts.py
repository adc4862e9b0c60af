"""Out-of-sample predictions of verdicts, by a fit and by the two rules that it has to beat."""

import numpy as np
import polars as pl

from idtrail.modeling.columns import UNKNOWN, as_codes, as_text, require_column
from idtrail.modeling.inference.density import Floats, Ints
from idtrail.modeling.inference.pareto import smooth
from idtrail.modeling.misclassification.arrays import normalised, sweep_views
from idtrail.modeling.misclassification.estimate import Estimate, grid
from idtrail.modeling.misclassification.prediction import state_probabilities
from idtrail.modeling.misclassification.records import Records
from idtrail.modeling.misclassification.resolution import verification_weights

BELIEVE = "believe the report"
SMOOTHED = "smoothed counts"


def forecast(estimate: Estimate) -> pl.DataFrame:
    """A row for each predictor and verified record: the held-out ones if any are, else each left out in turn.

    Every predictor sees a record's label, covariates and scores and that it was verified, but no verdict or vote.
    """
    model, records = estimate.model, estimate.model.records
    is_held_out = bool((records.held_out & records.was_verified).any())
    if is_held_out:
        rows = np.flatnonzero(records.held_out & records.was_verified & (records.count > 0))
        verdicts = as_text(require_column(model.table, model.spec.verified, "the verified names"))
        truth = as_codes(verdicts.gather(rows), records.states)
        fitted, pareto_k = state_probabilities(estimate, rows), np.full(len(rows), np.nan)
    else:
        rows = estimate.sample(records.state != UNKNOWN)
        truth = records.state[rows]
        fitted, pareto_k = _leave_one_out(estimate, rows)
    label = records.label[rows]
    smoothed, is_coarser = _smoothed_counts(records, rows), ~records.is_error.any(axis=0)[label]
    predictors = {
        model.spec.model: normalised(fitted * verification_weights(records, rows)),
        # A report above the states names none of them, and is no mistake to be put right.
        BELIEVE: np.where(is_coarser, smoothed, records.matches[:, label]),
        SMOOTHED: smoothed,
    }
    shared = pl.DataFrame(
        {
            "row": rows,
            "records": records.count[rows],
            # No predictor can name a state that was verified only among the held-out records.
            "is_scored": truth != UNKNOWN,
            "is_right": records.matches[truth, label],
            "is_wrong": records.is_error[truth, label],
            "pareto_k": pareto_k,
        }
    ).with_columns(pl.col("pareto_k").fill_nan(None), scheme=pl.lit("held out" if is_held_out else "leave one out"))
    return pl.concat(
        shared.with_columns(
            predictor=pl.lit(name),
            probability=chances[truth, np.arange(len(rows))],
            is_hit=(chances.argmax(axis=0) == truth) & chances.any(axis=0),
            confidence=chances.max(axis=0),
            doubt=(chances * records.is_error[:, label]).sum(axis=0),
        )
        for name, chances in predictors.items()
    )


def second_opinions(estimate: Estimate) -> pl.DataFrame:
    """Each state's probability without the verdict, for verified rows that have no expert and one vote for it at most.

    Votes stay in as evidence that may be wrong. A row without any is left out of the fit, by reweighting.
    """
    records = estimate.model.records
    votes, is_open = records.testimony.votes, (records.state != UNKNOWN) & records.is_own & ~records.testimony.is_expert
    rows = np.flatnonzero(is_open & (votes[records.state, np.arange(len(is_open))] <= 1))
    has_votes, chances = votes[:, rows].any(axis=0), np.empty((len(records.states), len(rows)))
    chances[:, has_votes] = state_probabilities(estimate, rows[has_votes])
    if not has_votes.all():
        chances[:, ~has_votes] = _leave_one_out(estimate, rows[~has_votes])[0]
    return grid(row=rows, state=records.states).with_columns(probability=chances.T.ravel())


def _leave_one_out(estimate: Estimate, rows: Ints) -> tuple[Floats, Floats]:
    """Each state's probability had the record been held out, by reweighting the draws, and Pareto k."""
    cells = estimate.model.cells_of(rows)
    coefficients = estimate.coefficients(len(cells.seen.count))
    chances, pareto_ks = [], []
    views = [cells.fitted, cells.fitted_hidden, *[cells.hidden] * estimate.model.records.scores.is_weighed]
    for fitted, *held_out in sweep_views(coefficients, *views):
        weights, pareto_k = smooth((np.log(held_out[0].sum(axis=1)) - np.log(fitted.sum(axis=1))).T)
        chances.append(np.einsum("cd,dsc->sc", weights, normalised(held_out[-1])))
        pareto_ks.append(pareto_k)
    return np.hstack(chances)[:, cells.cell_of_row], np.concatenate(pareto_ks)[cells.cell_of_row]


def _smoothed_counts(records: Records, rows: Ints) -> Floats:
    """The verified states behind each label, less the record itself, plus two made-up records.

    One is spread evenly over the states, and one is a right report where the label can be.
    """
    counts = records.verified_counts(records.is_own) + records.matches + 1 / len(records.states)
    if records.study_inclusion:
        counts[-1, len(records.estimable_states) :] = 0
    itself = records.state[rows] == np.arange(len(records.states))[:, None]
    return normalised(counts[:, records.label[rows]] - itself)
