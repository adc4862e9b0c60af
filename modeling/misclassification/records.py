"""A table of reports and verifications, checked and coded as numbers."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from idtrail.errors import InputError, TooFewRecordsError
from idtrail.modeling.columns import UNKNOWN, as_codes, as_flags, as_numbers, as_text, refuse_values, require_column
from idtrail.modeling.inference.density import Flags, Floats, Ints
from idtrail.modeling.misclassification.photo_scores import Scores, code_scores, read_scores
from idtrail.modeling.misclassification.testimony import Testimony, read_testimony
from idtrail.modeling.spec import COARSER, FUSED, OTHER, POOLED_MODELS, SCORE_MODELS, ModelSpec

# The column that marks other regions' rows, once they are joined to a table.
BORROWED = "(borrowed)"
# Below this a study's rates would be little but the prior.
MIN_VERIFIED_IN_STUDY = 10
# Checked before any array of states by labels is made.
_MOST_NAMES = 1_000


@dataclass(frozen=True)
class Records:
    """One entry a table row. A held-out row's state is `UNKNOWN`, though it still `was_verified`."""

    states: list[str]
    labels: list[str]
    state: Ints
    label: Ints
    count: Floats
    was_verified: Flags
    held_out: Flags
    is_own: Flags  # Not borrowed from another region
    observer: Ints  # Among `observers`, or `UNKNOWN`
    observers: list[str]
    testimony: Testimony
    scores: Scores
    study_inclusion: bool

    @property
    def estimable_states(self) -> list[str]:
        """A study sees too little of what is truly something else to give it rates. It sorts last."""
        return self.states[:-1] if self.study_inclusion else self.states

    @functools.cached_property
    def matches(self) -> Flags:
        """Whether the label is the state's own name, as (state, label)."""
        return _matches(self.states, self.labels)

    @functools.cached_property
    def is_error(self) -> Flags:
        """Whether the label is a wrong report of the state, as (state, label)."""
        return np.array([[label not in (state, COARSER) for label in self.labels] for state in self.states])

    @property
    def is_mistake(self) -> Flags:
        """The errors of the states that have a label of their own, and so could be reported rightly."""
        return self.is_error & self.matches.any(axis=1, keepdims=True)

    def verified_counts(self, rows: Flags | bool = True) -> Floats:
        """The verified records among `rows`, as (state, label)."""
        counts, rows = np.zeros(self.matches.shape), rows & (self.state != UNKNOWN)
        np.add.at(counts, (self.state[rows], self.label[rows]), self.count[rows])
        return counts


def read_records(table: pl.DataFrame, spec: ModelSpec) -> Records:
    reported = as_text(require_column(table, spec.reported, "the reported names"))
    verified = as_text(require_column(table, spec.verified, "the verified names"))
    if table.is_empty():
        raise TooFewRecordsError("There are no records to fit. Give a table with at least one row.")
    refuse_values(reported, reported.is_null(), "Every record needs a report; fill it in or remove the row.")
    count = read_counts(table, spec.count)
    is_own = ~table.get_column(BORROWED, default=pl.repeat(False, table.height, eager=True)).fill_null(False)
    held_out = pl.repeat(False, table.height, eager=True)
    if spec.holdout is not None:
        held_out = as_flags(require_column(table, spec.holdout, "the hold-out flags"))
    was_verified, names = verified.is_not_null(), sorted(pl.concat([reported, verified]).drop_nulls().unique())
    _check_spelling(names)
    # From here on nothing can see a held-out state, not even the list of states.
    verified = verified.set(held_out, None)

    states = _in_order(spec.states or verified.filter(count > 0).drop_nulls().unique())
    labels = _in_order(reported.unique())
    if spec.study_inclusion:
        _check_inclusion(reported, verified, was_verified, states)
        states, labels = [*states, OTHER], [*states, *({COARSER} & set(labels)), OTHER]
    unlisted = ~verified.is_in(states) & (count > 0)
    refuse_values(verified, unlisted, f"The states are: {', '.join(states)}.")
    _check_size(states, labels, int(count.filter(verified.is_not_null() & is_own).sum()), spec)
    observer = pl.repeat(None, table.height, dtype=pl.String, eager=True)
    if spec.observer is not None:
        observer = as_text(require_column(table, spec.observer, "the observers"))
    observers = sorted(observer.drop_nulls().unique())
    # The paper's models know nothing of identifications.
    source = table if spec.model in POOLED_MODELS else table.select(reported)
    testimony = read_testimony(source, reported, states, [*states, *names], held_out)
    label = as_codes(reported, labels)
    scores = read_scores(table, states) if spec.model in SCORE_MODELS else np.full((len(states), table.height), np.nan)
    # In a study, the label `other` is never right.
    own_name = _matches(states, labels) & ~(spec.study_inclusion & (np.array(labels) == OTHER))
    is_reviewed = (verified.is_not_null().to_numpy() | testimony.votes.any(axis=0)) & (count > 0).to_numpy()
    return Records(
        states=states,
        labels=labels,
        state=as_codes(verified, states),
        label=label,
        count=count.to_numpy(),
        was_verified=was_verified.to_numpy(),
        held_out=held_out.to_numpy(),
        is_own=is_own.to_numpy(),
        observer=as_codes(observer, observers),
        observers=observers,
        testimony=testimony,
        scores=code_scores(scores, label, own_name, is_reviewed if spec.model == FUSED else None, spec.seed),
        study_inclusion=spec.study_inclusion,
    )


def read_counts(table: pl.DataFrame, name: str | None) -> pl.Series:
    if name is None:
        return pl.ones(table.height, eager=True)
    advice = "A count must be a whole number, zero or more."
    column = require_column(table, name, "the counts")
    count = as_numbers(column, advice)
    refuse_values(column, count.is_null() | (count < 0) | (count != count.floor()), advice)
    return count


def _matches(states: list[str], labels: list[str]) -> Flags:
    return np.array([[state == label for label in labels] for state in states])


def _in_order(names: Iterable[str]) -> list[str]:
    return sorted(set(names), key=lambda name: (name == OTHER, name))


def _check_spelling(names: list[str]) -> None:
    spellings: dict[str, str] = {}
    for name in names:
        if (first := spellings.setdefault(name.casefold(), name)) != name:
            raise InputError(
                f'"{first}" and "{name}" differ only in case, and would count as a mistake. Spell them alike.'
            )


def _check_inclusion(reported: pl.Series, verified: pl.Series, was_verified: pl.Series, states: list[str]) -> None:
    labels = [*states, COARSER, OTHER]
    refuse_values(reported, ~reported.is_in(labels), f"A study's labels are: {', '.join(labels)}.")
    outside = ~reported.is_in(states) & (~was_verified | (verified == OTHER))
    refuse_values(reported, outside, "A study holds only records reported or verified as one of its states.")


def _check_size(states: list[str], labels: list[str], verified: int, spec: ModelSpec) -> None:
    if not verified:
        raise TooFewRecordsError(
            "No record is verified, so mistakes cannot be told from right reports. "
            "Verify some records, or hold fewer out."
        )
    if spec.study_inclusion and verified < MIN_VERIFIED_IN_STUDY:
        raise TooFewRecordsError(
            f"Too few records are verified: {verified}, and a fit needs {MIN_VERIFIED_IN_STUDY}. "
            "Widen the years or the region."
        )
    for kind, names in (("verified", states), ("reported", labels)):
        if len(names) > _MOST_NAMES:
            raise InputError(f'There are {len(names):,} {kind} names, too many to fit. Merge rare ones into "other".')
        if len(names) < 2:
            raise TooFewRecordsError(
                f'Every {kind} name is "{names[0]}", and a fit needs two or more. Add records of another.'
            )
