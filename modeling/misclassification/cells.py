"""Records collapsed to the distinct terms of the likelihood."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from idtrail.modeling.distinct import distinct_columns
from idtrail.modeling.inference.density import Flags, Floats, Ints
from idtrail.modeling.misclassification.evidence import Evidence, weigh_evidence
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
    scores: Floats  # (weight, state, score pattern), and
    score_label: Ints  # (score pattern,), as in `Scores`; the first pattern says nothing
    x_index: Ints  # (cell,)
    z_index: Ints  # (cell,)
    event: Ints  # (cell,)
    evidence_index: Ints  # (cell,)
    score_index: Ints  # (cell,)
    count: Floats  # (cell,)

    def blocks(self, length: int) -> Iterator[Cells]:
        """The cells in runs, each with only the covariate rows and patterns that it uses."""
        for first in range(0, len(self.count), length):
            part = slice(first, first + length)
            (x, x_index), (z, z_index), (patterns, evidence_index), (scored, score_index) = (
                np.unique(index[part], return_inverse=True)
                for index in (self.x_index, self.z_index, self.evidence_index, self.score_index)
            )
            yield replace(
                self,
                x=self.x[:, x],
                z=self.z[:, z],
                observer=self.observer[:, z],
                evidence=self.evidence[:, patterns],
                tallies=self.tallies[..., patterns],
                scores=self.scores[..., scored],
                score_label=self.score_label[scored],
                x_index=x_index,
                z_index=z_index,
                event=self.event[part],
                evidence_index=evidence_index,
                score_index=score_index,
                count=self.count[part],
            )

    def of_sets(self, sets: Floats, which: Ints | int) -> Cells:
        """The chance at each cell's covariates of one of `sets`, given as `admitted` is."""
        nothing = np.zeros_like(self.event)
        return replace(self, admitted=sets, event=nothing + sets.shape[-1] + which, evidence_index=nothing)

    def with_scores(self, kept: Flags | bool) -> Cells:
        return replace(self, score_index=self.score_index * kept)


@dataclass(frozen=True)
class RowCells:
    """Views of some rows, with the same cells in the same order. Predictions use all of a record's scores."""

    seen: Cells
    hidden: Cells  # As if held out
    fitted: Cells  # As in the likelihood, which has the scores only of records that teach
    fitted_hidden: Cells
    admission: Cells  # The event of being in the table at all
    cell_of_row: Ints


def row_cells(records: Records, x: Floats, z: Floats, rows: Ints) -> RowCells:
    """The cells of some rows, given the table's design matrices as (term, row)."""
    x, x_index = distinct_columns(x[:, rows])
    z, z_index = distinct_columns(np.vstack([z[:, rows], records.observer[rows]]))
    seen, hidden = weigh_evidence(records), weigh_evidence(records, hidden=True)
    sets, way_in = _admission(records)
    details = [records.label[rows], seen.pattern[rows], hidden.pattern[rows], way_in[rows]]
    columns, cell = _collapse(x_index, z_index, records.scores.pattern[rows], [*details, records.scores.teaches[rows]])
    x_index, z_index, score_index, label, seen_pattern, hidden_pattern, way_in, teaches = columns
    evidence, tallies, pattern = _distinct_evidence(seen, hidden)
    has_observers = int(bool(records.observers))
    cells = Cells(
        x=x,
        z=z[:-1],
        observer=z[-1:][:has_observers].astype(np.int64) % (len(records.observers) + 1),
        mistakes=records.is_mistake[..., None][..., :has_observers].astype(np.float64),
        admitted=sets[:, :0],
        evidence=evidence,
        tallies=tallies,
        scores=records.scores.features,
        score_label=records.scores.label,
        x_index=x_index,
        z_index=z_index,
        event=label,
        evidence_index=pattern[1 + seen_pattern],
        score_index=score_index,
        count=np.bincount(cell, weights=records.count[rows]).astype(np.float64),
    )
    as_if_hidden = replace(cells, evidence_index=pattern[1 + seen.base.shape[1] + hidden_pattern])
    # The paper's score model conditions on the scores, as a study does on being included.
    is_conditional = not records.scores.is_weighed
    return RowCells(
        seen=cells,
        hidden=as_if_hidden,
        fitted=cells.with_scores(teaches > 0),
        fitted_hidden=as_if_hidden.with_scores(is_conditional),
        admission=cells.of_sets(sets, way_in).with_scores(is_conditional),
        cell_of_row=cell,
    )


def likelihood_cells(records: Records, x: Floats, z: Floats, dispersion: float = 1) -> Cells:
    """The cells of the whole table. In a study, each record is divided by its chance of being there.

    A record's likelihood is that of its label times that of the rest given the label. The first is raised to
    the power of one over `dispersion`, except for borrowed records, whose labels meet no ecological formula.
    """
    rows = np.flatnonzero(records.count)
    views = row_cells(records, x, z, rows)
    count, parts = views.fitted.count, [views.fitted]
    discount = (1 - 1 / dispersion) * np.bincount(views.cell_of_row, (records.count * records.is_own)[rows])
    if dispersion > 1:
        parts.append(replace(views.fitted_hidden, count=-discount))
    if records.study_inclusion or views.admission.score_index.any():
        parts.append(replace(views.admission, count=discount - count))
    if len(parts) == 1 and not records.scores.is_weighed:
        return views.fitted
    names = ("x_index", "z_index", "score_index", "event", "evidence_index")
    x_index, z_index, score_index, *details, count = (
        np.concatenate([getattr(cells, name) for cells in parts]) for name in (*names, "count")
    )
    columns, cell = _collapse(x_index, z_index, score_index, details)
    return replace(parts[-1], **dict(zip(names, columns, strict=True)), count=np.bincount(cell, weights=count))


def _distinct_evidence(*parts: Evidence) -> tuple[Floats, Floats, Ints]:
    """A pattern that says nothing, and then those of the parts: each once, and where each went."""
    stacked = np.dstack([np.concatenate([1 - part.base[None], part.tallies]) for part in parts])
    stacked = np.pad(stacked, ((0, 0), (0, 0), (1, 0)))
    _, first, pattern = np.unique(stacked, axis=-1, return_index=True, return_inverse=True)
    base = np.hstack([np.ones((stacked.shape[1], 1)), *(part.base for part in parts)])
    return base[:, first], stacked[1:, :, first], pattern


def _collapse(x_index: Ints, z_index: Ints, score_index: Ints, details: list[Any]) -> tuple[Ints, Ints]:
    """The distinct combinations, in an order in which a block uses few covariate rows, and few blocks use scores."""
    leading = max(x_index, z_index, key=lambda index: int(index.max(initial=0)))
    distinct, cell = distinct_columns(np.stack([score_index > 0, leading, x_index, z_index, score_index, *details]))
    return distinct[2:], cell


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
