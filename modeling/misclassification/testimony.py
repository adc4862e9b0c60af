"""What people said of a record after its report: other users' identifications, and the observer's own."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from idtrail.modeling.columns import as_codes, as_flags, as_text, find_column, refuse_values
from idtrail.modeling.inference.density import Flags, Ints
from idtrail.modeling.spec import AUTO, COARSER, OTHER, POOLED, ModelSpec

VOTES, REVISED, REVISED_ALONE, EXPERT = COLUMNS = ("votes", "revised", "revised_alone", "expert")
SEPARATOR = "|"


@dataclass(frozen=True)
class Testimony:
    """One entry a table row. A held-out row keeps only whether it `was_reviewed`, since votes decide verdicts."""

    votes: Ints  # (state, row): the other users who named each state
    revised: Ints  # The state that the observer moved to, or `UNKNOWN`
    revised_alone: Flags  # They moved before anyone else had identified the record
    is_expert: Flags  # The verdict does not follow from the votes, and is taken as true
    was_reviewed: Flags
    is_given: bool


def for_table(spec: ModelSpec, table: pl.DataFrame) -> ModelSpec:
    """The spec with its model chosen, if that was left open."""
    if spec.model != AUTO:
        return spec
    votes = find_column(table, VOTES)
    has_votes = votes is not None and not votes.dtype.is_numeric() and votes.count() > 0
    needs_pooled = has_votes or spec.region or spec.observer
    return replace(spec, model=POOLED if needs_pooled and spec.priors != "paper" else "variable")


def read_testimony(
    table: pl.DataFrame, reported: pl.Series, states: list[str], known: list[str], held_out: pl.Series
) -> Testimony:
    """Each column is optional. Names are among those `known`, and one that is no state says nothing."""
    found = [find_column(table, name) for name in COLUMNS]
    nothing = pl.repeat(None, table.height, dtype=pl.String, eager=True)
    votes, revised, alone, expert = (nothing if column is None else as_text(column) for column in found)
    names = split_votes(votes)
    # Votes that went unread would make the records that had them look like a random sample.
    allowed = sorted({*known, COARSER, OTHER})
    advice = (
        f'The identifications are {", ".join(allowed[:20])}{", ..." * (len(allowed) > 20)}, joined by "{SEPARATOR}".'
    )
    refuse_values(votes, names.list.eval(~pl.element().is_in(allowed)).list.any(), advice)
    refuse_values(revised, ~revised.is_in(allowed), advice)
    counts = np.zeros((len(states), table.height), dtype=np.int64)
    if votes.count():
        counts[:] = [names.list.count_matches(state).fill_null(0).to_numpy() for state in states]
    revised = revised.set(held_out | revised.eq_missing(reported) | ~revised.is_in(states).fill_null(False), None)
    return Testimony(
        votes=counts * ~held_out.to_numpy(),
        revised=as_codes(revised, states),
        revised_alone=(as_flags(alone) & revised.is_not_null()).to_numpy(),
        is_expert=(as_flags(expert) & ~held_out).to_numpy(),
        was_reviewed=np.asarray(counts.any(axis=0)),
        is_given=bool(counts.any() or revised.count()),
    )


def split_votes(votes: pl.Series) -> pl.Series:
    return votes.str.split(SEPARATOR).list.eval(pl.element().str.strip_chars())
