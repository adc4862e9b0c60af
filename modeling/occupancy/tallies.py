"""Detection histories as counts, which is what makes their likelihood cheap.

A row is a distinct set of covariates of one process. Given a site's state, the log probability of its history is
a weighted sum of three kinds of term: a row's logit, for each success; log(1 + odds), taken away for each trial;
and, for a detection that may be true or false or both, the log odds of either, from a pair of rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from idtrail.modeling.distinct import distinct_columns
from idtrail.modeling.inference.density import Flags, Floats, Ints

EMPTY, OCCUPIED = 0, 1
_IMPOSSIBLE = -1e30
# The trapezoid rule over a standard normal site effect: how far it goes, and its step in sds of the narrowest
# peak that a site's data can give. The error then is about exp(-2 pi^2 / step^2).
_REACH, _STEP = 7.0, 1.2


@dataclass(frozen=True)
class Rows:
    z: Floats  # (term, row), for every term but occupancy's
    recorder: Ints  # (row,): where its recorder's effect is among the values
    site_sd: Ints  # (row,): where the sd of its site effect is
    true_row: Ints  # (pair,)
    false_row: Ints  # (pair,)


@dataclass(frozen=True)
class Block(Rows):
    """Some sites as the graph reads them. An entry adds `times` its `term` to one `state` of one `site`."""

    x: Floats  # (occupancy term, site)
    weight: Floats  # (site,): how many equal sites it stands for
    log_possible: Floats  # (state, site)
    term: Ints  # (entry,)
    state: Ints
    site: Ints
    times: Floats
    nodes: Floats
    log_node_weights: Floats
    is_occupied: Floats
    # As a constant, PyTensor would rewrite log(1 + x) to a library call, and no loop around that is vectorised.
    one: Floats


@dataclass(frozen=True)
class Tallies:
    rows: Rows
    x: Floats  # (occupancy term, site)
    counts: sparse.csr_array  # (site and then state, term)
    is_certain: Flags  # (site,)
    occasions: Floats  # (site,)

    def collapsed(self, weight: Floats) -> tuple[Ints, Floats]:
        """One site for each distinct history that has weight, in an order that ignores the table's, and its weight."""
        rng = np.random.default_rng(0)
        # Histories that differ have the same four random projections with a chance of about 1e-30.
        projections = (self.counts @ rng.random((self.counts.shape[1], 2))).reshape(-1, 4)
        signature = np.vstack([self.x, self.is_certain, projections.T])
        kind = distinct_columns(signature)[1]
        weights = np.bincount(kind, weight)
        # Shuffled, so that a few blocks are a fair sample.
        kinds = rng.permutation(np.flatnonzero(weights))
        return np.unique(kind, return_index=True)[1][kinds], weights[kinds]

    def runs(self, sites: Ints, largest_sd: float, numbers: int) -> Iterator[Ints]:
        """Places in `sites`, in runs that make blocks of about so many numbers."""
        order = np.argsort(self.occasions[sites], kind="stable") if largest_sd else np.arange(len(sites))
        entries = np.diff(self.counts.indptr[::2])[sites[order]] + 2
        cost = np.cumsum(entries * (2 * _half_nodes(self.occasions[sites[order]], largest_sd) + 1))
        return iter(np.split(order, np.flatnonzero(np.diff(cost // numbers)) + 1))

    def block(self, sites: Ints, weight: Floats, largest_sd: float) -> Block:
        """Its quadrature is accurate for site effects whose sd is up to `largest_sd`."""
        entries = self.counts[(2 * sites[:, None] + [EMPTY, OCCUPIED]).ravel()].tocoo()
        size, (place, term) = len(self.rows.recorder), entries.coords
        is_pair = term >= 2 * size
        # Each pair's rows have had their trials counted, so they are among these.
        rows, pairs = np.unique(term[~is_pair] % size), np.unique(term[is_pair] - 2 * size)
        half = int(_half_nodes(self.occasions[sites].max(), largest_sd))
        nodes = np.arange(-half, half + 1) * _REACH / max(half, 1)
        return Block(
            z=self.rows.z[:, rows],
            recorder=self.rows.recorder[rows],
            site_sd=self.rows.site_sd[rows],
            true_row=np.searchsorted(rows, self.rows.true_row[pairs]),
            false_row=np.searchsorted(rows, self.rows.false_row[pairs]),
            x=self.x[:, sites],
            weight=weight,
            log_possible=np.outer([_IMPOSSIBLE, 0], self.is_certain[sites]),
            term=np.searchsorted(np.concatenate([rows, size + rows, 2 * size + pairs]), term),
            state=(place % 2).astype(np.int64),
            site=(place // 2).astype(np.int64),
            times=entries.data,
            nodes=nodes,
            log_node_weights=-(nodes**2) / 2 - np.log(np.exp(-(nodes**2) / 2).sum()),
            is_occupied=np.arange(2.0),
            one=np.array(1.0),
        )


class Ledger:
    """Collects the entries of `Tallies.counts`."""

    def __init__(self, sites: int, rows: int, pairs: int) -> None:
        self._rows = rows
        self.counts = sparse.csr_array((2 * sites, 2 * rows + pairs))

    def bernoulli(self, state: int, site: Ints, row: Ints, successes: Floats, trials: Floats) -> None:
        self._add(state, site, row, successes)
        self._add(state, site, self._rows + row, -trials)

    def either(self, site: Ints, pair: Ints, detections: Floats) -> None:
        self._add(OCCUPIED, site, 2 * self._rows + pair, detections)

    def _add(self, state: int, site: Ints, term: Ints, times: Floats) -> None:
        self.counts += sparse.csr_array((times, (2 * site + state, term)), shape=self.counts.shape)


def _half_nodes(occasions: Floats, largest_sd: float) -> Floats:
    """An occasion holds at most 1/4 of information on a logit. The 2 is for the bend of the logistic itself."""
    if not largest_sd:
        return 0 * occasions
    return np.asarray(np.ceil(_REACH / _STEP * np.sqrt(2 + largest_sd**2 * (occasions / 4 + 2))))
