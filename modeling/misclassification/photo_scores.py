"""A classifier's scores for each record, as evidence of its true state.

The scores, reweighted, give each state a chance q. Among records with the same label, scores under a state are
then q times as likely as in general, divided by the mean of q (a density ratio model; Qin 1998). That asks
nothing of how scores are distributed, and holds the label fixed, so a report that was picked from a
classifier's suggestions is not counted twice.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from idtrail.errors import InputError
from idtrail.modeling.columns import as_flags, as_numbers, find_column, refuse_values
from idtrail.modeling.distinct import distinct_columns
from idtrail.modeling.inference.density import Flags, Floats, Ints
from idtrail.modeling.spec import OTHER

PREFIX, TRAINED = "score_", "score_trained"
# The paper's floor, and one far lower for classifiers whose faint scores still mean something.
FLOOR, FAINT_FLOOR = 0.01, 1e-6
# The first two weigh the log of a score above each floor. A label that is no state was not suggested, and gets
# a further weight on the first. The last is the log odds of the reported state, which bound the evidence.
WEIGHTS = ("score", "faint_score", "score_without_report", "report")
# So many records settle four weights, and each one more slows every step of a fit.
MOST_TEACHING = 4000
# A label's scores lose half their trend with the ecology when it has this many records for each term.
_RECORDS_A_TERM = 10
# Published scores are rounded, and those of several taxa may have been added up.
_HIGHEST = 1.01


@dataclass(frozen=True)
class Scores:
    """Distinct patterns of label and scores. The first stands for having none, and has a label after the last."""

    features: Floats  # (weight, state, pattern): what the `WEIGHTS` multiply
    label: Ints  # (pattern,)
    pattern: Ints  # (row,)
    teaches: Flags  # (row,): whether its scores are in the likelihood, and not only in its prediction
    own_name: Flags  # (state, label + 1): whether the label reports that state
    is_weighed: bool  # False for the paper's model, which takes scores at face value

    def apart_from(self, x: Floats, count: Floats) -> Scores:
        """Less each label's quadratic trend with the ecological covariates `x`, as (term, row).

        A classifier that is told the place repeats what the ecology says, which would then count twice.
        """
        rows = np.flatnonzero(self.pattern)
        if not self.is_weighed or not len(x):
            return self
        distinct, index = distinct_columns(np.vstack([self.pattern[rows], x[:, rows]]))
        before, weights = np.append(0, distinct[0]).astype(np.int64), np.bincount(index + 1, count[rows])
        features, label = self.features[..., before], self.label[before]
        basis = np.pad(np.vstack([distinct[1:], distinct[1:] ** 2]), ((0, 0), (1, 0)))
        for members in (label == each for each in np.unique(label[weights > 0])):
            centred = basis[:, members] - np.average(basis[:, members], axis=1, weights=weights[members])[:, None]
            weighted = centred * weights[members]
            slopes = np.linalg.solve(weighted @ centred.T + _RECORDS_A_TERM * len(x) * np.eye(len(basis)), weighted)
            features[..., members] -= features[..., members] @ slopes.T @ centred
        pattern = np.zeros_like(self.pattern)
        pattern[rows] = index + 1
        return replace(self, features=features, label=label, pattern=pattern)

    def reference(self, count: Floats) -> dict[str, NDArray[Any]]:
        """The teaching records in order of label, over which `likelihood.typical_chances` averages."""
        totals = np.bincount(self.pattern, count * (self.teaches & self.is_weighed), len(self.label))
        kept = np.flatnonzero((totals > 0) | (np.arange(len(totals)) == 0))
        labels = np.arange(self.own_name.shape[1])
        sizes = np.bincount(self.label, totals, len(labels)).astype(np.float64)
        states, is_named = len(self.own_name), self.own_name.any(axis=0)
        return {
            "reference_scores": self.features[..., kept],
            "reference_count": totals[kept],
            "reference_ends": np.searchsorted(self.label[kept[1:]], np.arange(len(labels) + 1)),
            "reference_size": sizes,
            "reference_right": self.own_name / max(sizes[is_named].sum(), 1),
            "reference_base": np.where(is_named, ~self.own_name / (states - 1), 1 / states),
            "reference_slope": is_named * (self.own_name * states - 1) / (states - 1),
        }


def code_scores(values: Floats, label: Ints, own_name: Flags, can_teach: Flags | None, seed: int) -> Scores:
    """From `values` as (state, row), NaN in a row without scores. With no `can_teach`, they are not weighed.

    Unreviewed records never teach, so a classifier that is misread cannot bend the rates through their numbers.
    """
    rows = np.flatnonzero(~np.isnan(values[0]))
    teaching = rows if can_teach is None else rows[can_teach[rows]]
    if can_teach is not None and len(teaching) > MOST_TEACHING:
        teaching = np.random.default_rng(seed).choice(teaching, MOST_TEACHING, replace=False)
    if can_teach is not None and not own_name[:, label[teaching]].any():
        rows = teaching = rows[:0]
    distinct, index = distinct_columns(np.vstack([label[rows], values[:, rows]]))
    pattern, teaches = np.zeros_like(label), np.zeros(len(label), dtype=bool)
    pattern[rows], teaches[teaching] = index + 1, True
    is_weighed = can_teach is not None and len(rows) > 0
    own_name = np.pad(own_name & is_weighed, ((0, 0), (0, 1)))
    values, label = (
        np.pad(distinct[1:], ((0, 0), (1, 0))),
        np.append(own_name.shape[1] - 1, distinct[0]).astype(np.int64),
    )
    clear, reported = np.log1p(values / FLOOR), own_name[:, label]
    features = np.array([clear, np.log1p(values / FAINT_FLOOR), clear * ~reported.any(axis=0), reported])
    return Scores(
        features=features[: len(WEIGHTS) if is_weighed else min(len(rows), 1)],
        label=label,
        pattern=pattern,
        teaches=teaches,
        own_name=own_name,
        is_weighed=is_weighed,
    )


def read_scores(table: pl.DataFrame, states: list[str]) -> Floats:
    """As (state, row). In a record that has scores, a state without one lay below all that were listed."""
    columns = score_columns(table)
    found = [find_column(columns, name_of(state)) for state in states]
    missing = [state for state, column in zip(states, found, strict=True) if column is None and state != OTHER]
    if missing:
        raise InputError(
            f'The table has no column "{name_of(missing[0])}" for the scores of "{missing[0]}". '
            "Add it, empty if the classifier does not know that name, or use another model."
        )
    values = np.array([np.zeros(table.height) if each is None else each.fill_null(0).to_numpy() for each in found])
    return np.where(has_scores(columns), values, np.nan)


def score_columns(table: pl.DataFrame) -> pl.DataFrame:
    """Each `score_<name>` as numbers, blanked where the classifier was trained on the record."""
    trained = find_column(table, TRAINED)
    advice = f'A score is a probability from 0 to 1, or empty. Rename any other column that starts with "{PREFIX}".'
    columns = []
    for column in table:
        if column.name.lower().startswith(PREFIX) and column.name.lower() != TRAINED:
            numbers = as_numbers(column, advice)
            refuse_values(column, ~numbers.is_between(0, _HIGHEST), advice)
            columns.append(numbers if trained is None else numbers.set(as_flags(trained), None))
    if not columns:
        raise InputError(f'The table has no scores: this model reads a column "{PREFIX}<state>" for each state.')
    return pl.DataFrame(columns)


def has_scores(columns: pl.DataFrame) -> pl.Series:
    return columns.select(pl.any_horizontal(pl.all().is_not_null())).to_series()


def name_of(state: str) -> str:
    return PREFIX + state.replace(" ", "_")
