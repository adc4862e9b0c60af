"""Records collapsed to the distinct terms of the likelihood."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from idtrail.modeling.inference.density import Floats, Ints
from idtrail.modeling.misclassification.records import UNKNOWN, Records

_VERIFIED = 1


@dataclass(frozen=True)
class Cells:
    """Each cell adds `count` times the log probability of an event to the likelihood.

    An event is a label, or, numbered after the labels, a set of (state, label) pairs in `admitted`. A cell
    with such a set and a negative count divides by its probability, which conditions records on it.
    """

    x: Floats  # (term, distinct ecological row)
    z: Floats  # (term, distinct classification row)
    admitted: Floats  # (state, set, label), 0 or 1
    x_index: Ints  # (cell,)
    z_index: Ints  # (cell,)
    event: Ints  # (cell,)
    evidence: Floats  # (state, cell): the likelihood of all else known of the state; 0 or 1 for a verdict
    count: Floats  # (cell,)


def likelihood_cells(records: Records, x: Floats, z: Floats) -> Cells:
    """The cells of the whole table, given its design matrices as (term, row)."""
    event, state, count = records.label, records.state, records.count
    if records.study_inclusion:
        x, z = np.tile(x, 2), np.tile(z, 2)
        event = np.concatenate([event, len(records.labels) + records.was_verified])
        state = np.concatenate([state, np.full_like(state, UNKNOWN)])
        count = np.concatenate([count, -count])
    return _collapse(records, x, z, event, state, count)[0]


def prediction_cells(records: Records, x: Floats, z: Floats, rows: Ints) -> tuple[Cells, Ints]:
    """The cells of some rows, and the cell of each."""
    return _collapse(records, x[:, rows], z[:, rows], records.label[rows], records.state[rows], records.count[rows])


def _collapse(records: Records, x: Floats, z: Floats, event: Ints, state: Ints, count: Floats) -> tuple[Cells, Ints]:
    x, x_index = _distinct(x)
    z, z_index = _distinct(z)
    (z_index, event, x_index, state), cell = _distinct(np.stack([z_index, event, x_index, state]))
    admitted = _admitted(records)
    evidence = (state == UNKNOWN) | (state == np.arange(len(records.states))[:, None])
    if records.study_inclusion:
        # A held-out record with an outside label is in the table only because it is a study state.
        is_label = event < len(records.labels)
        evidence[:, is_label] &= admitted[:, _VERIFIED, event[is_label]] > 0
    total = np.bincount(cell, weights=count).astype(np.float64)
    return Cells(x, z, admitted, x_index, z_index, event, evidence.astype(np.float64), total), cell


def _admitted(records: Records) -> Floats:
    """What a study lets in: unverified records by their label, verified ones by label or state."""
    sets = 2 if records.study_inclusion else 0
    admitted = np.zeros((len(records.states), sets, len(records.labels)))
    if records.study_inclusion:
        named = len(records.estimable_states)
        admitted[:, :, :named] = 1
        admitted[:named, _VERIFIED, :] = 1
    return admitted


def _distinct(matrix: NDArray[Any]) -> tuple[NDArray[Any], Ints]:
    """The distinct columns in order, and where each original column went."""
    ranks = pl.DataFrame(list(matrix)).select(pl.struct(pl.all()).rank("dense")).to_series()
    index = ranks.to_numpy().astype(np.int64) - 1
    distinct = np.empty((len(matrix), index.max() + 1), dtype=matrix.dtype)
    distinct[:, index] = matrix
    return distinct, index
