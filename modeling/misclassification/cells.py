"""Records collapsed to the distinct terms of the likelihood."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from idtrail.modeling.distinct import distinct_columns
from idtrail.modeling.inference.density import Floats, Ints
from idtrail.modeling.misclassification.evidence import weigh_evidence
from idtrail.modeling.misclassification.records import Records
from idtrail.modeling.misclassification.resolution import resolution_of_contested

# The ways into a study. An unreviewed record needs a study label; the others may have a study state instead.
_UNREVIEWED, _VERDICT_ONLY, _REVIEWED = range(3)


@dataclass(frozen=True)
class Cells:
    """Each cell adds `count` times the log probability of an event to the likelihood.

    An event is a label, or, numbered after the labels, a set of (state, label) pairs in `admitted`. A cell
    with such a set and a negative count divides by its probability, which conditions records on it.
    """

    x: Floats  # (term, distinct ecological row)
    z: Floats  # (term, distinct classification row)
    observer: Ints  # (1, or 0 without observers, distinct classification row)
    mistakes: Floats  # (state, label, 1 or 0): the logits that an observer's effect moves
    admitted: Floats  # (state, set, label): the chance that such a record is in the set
    evidence: Floats  # (state, pattern), and
    tallies: Floats  # (tally, state, pattern), as in `Evidence`; the first pattern says nothing
    x_index: Ints  # (cell,)
    z_index: Ints  # (cell,)
    event: Ints  # (cell,)
    evidence_index: Ints  # (cell,)
    count: Floats  # (cell,)

    def blocks(self, length: int) -> Iterator["Cells"]:
        """The cells in runs, each with only the covariate rows and patterns that it uses."""
        for first in range(0, len(self.count), length):
            part = slice(first, first + length)
            (x, x_index), (z, z_index), (patterns, evidence_index) = (
                np.unique(index[part], return_inverse=True)
                for index in (self.x_index, self.z_index, self.evidence_index)
            )
            yield replace(
                self,
                x=self.x[:, x],
                z=self.z[:, z],
                observer=self.observer[:, z],
                evidence=self.evidence[:, patterns],
                tallies=self.tallies[..., patterns],
                x_index=x_index,
                z_index=z_index,
                event=self.event[part],
                evidence_index=evidence_index,
                count=self.count[part],
            )

    def of_sets(self, sets: Floats, which: Ints | int) -> "Cells":
        """The chance at each cell's covariates of one of `sets`, given as `admitted` is."""
        nothing = np.zeros_like(self.event)
        return replace(self, admitted=sets, event=nothing + sets.shape[-1] + which, evidence_index=nothing)


@dataclass(frozen=True)
class RowCells:
    """Three views of some rows, with the same cells in the same order."""

    seen: Cells
    hidden: Cells  # As if held out
    admission: Cells  # The event of being in the table at all
    cell_of_row: Ints


def row_cells(records: Records, x: Floats, z: Floats, rows: Ints) -> RowCells:
    """The cells of some rows, given the table's design matrices as (term, row)."""
    x, x_index = distinct_columns(x[:, rows])
    z, z_index = distinct_columns(np.vstack([z[:, rows], records.observer[rows]]))
    seen, hidden = weigh_evidence(records), weigh_evidence(records, hidden=True)
    sets, way_in = _admission(records)
    details = [records.label[rows], seen.pattern[rows], hidden.pattern[rows], way_in[rows]]
    (x_index, z_index, label, seen_pattern, hidden_pattern, way_in), cell = _collapse(x_index, z_index, details)
    has_observers = int(bool(records.observers))
    cells = Cells(
        x=x,
        z=z[:-1],
        observer=z[-1:][:has_observers].astype(np.int64) % (len(records.observers) + 1),
        mistakes=records.is_mistake[..., None][..., :has_observers].astype(np.float64),
        admitted=sets[:, :0],
        evidence=np.hstack([np.ones((len(sets), 1)), seen.base, hidden.base]),
        tallies=np.dstack([np.zeros_like(seen.tallies[..., :1]), seen.tallies, hidden.tallies]),
        x_index=x_index,
        z_index=z_index,
        event=label,
        evidence_index=1 + seen_pattern,
        count=np.bincount(cell, weights=records.count[rows]).astype(np.float64),
    )
    as_if_hidden = replace(cells, evidence_index=1 + seen.base.shape[1] + hidden_pattern)
    return RowCells(cells, as_if_hidden, cells.of_sets(sets, way_in), cell)


def likelihood_cells(records: Records, x: Floats, z: Floats) -> Cells:
    """The cells of the whole table. In a study, each record is divided by its chance of being there."""
    views = row_cells(records, x, z, np.flatnonzero(records.count))
    if not records.study_inclusion:
        return views.seen
    columns = [
        np.concatenate([getattr(cells, name) for cells in (views.seen, views.admission)])
        for name in ("x_index", "z_index", "event", "evidence_index")
    ]
    (x_index, z_index, event, evidence_index), cell = _collapse(columns[0], columns[1], columns[2:])
    count = np.bincount(cell, weights=np.concatenate([views.seen.count, -views.seen.count])).astype(np.float64)
    return replace(
        views.admission, x_index=x_index, z_index=z_index, event=event, evidence_index=evidence_index, count=count
    )


def _collapse(x_index: Ints, z_index: Ints, details: list[Ints]) -> tuple[Ints, Ints]:
    """The distinct combinations, sorted by the index that varies more so that a block uses few of its rows."""
    leading = max(x_index, z_index, key=lambda index: int(index.max(initial=0)))
    distinct, cell = distinct_columns(np.stack([leading, x_index, z_index, *details]))
    return distinct[1:], cell


def _admission(records: Records) -> tuple[Floats, Ints]:
    """The ways into the table that occur, as `Cells.admitted`, and each row's."""
    sets = np.ones((len(records.states), 3, len(records.labels)))
    if not records.study_inclusion:
        return sets[:, :1], np.zeros_like(records.label)
    named = len(records.estimable_states)
    sets[:, _UNREVIEWED, named:] = sets[named:, :, named:] = 0
    sets[:named, _REVIEWED, named:] = resolution_of_contested(records)
    way_in = np.select([records.testimony.was_reviewed, records.was_verified], [_REVIEWED, _VERDICT_ONLY], _UNREVIEWED)
    used, way_in = np.unique(way_in, return_inverse=True)
    return sets[:, used], way_in
