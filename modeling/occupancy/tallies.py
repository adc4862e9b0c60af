"""Detection histories as counts, which is what makes their likelihood cheap.

A row is a distinct set of covariates of one process. Given a site's state, the log probability of its history is
a weighted sum of three kinds of term: a row's logit, for each success; log(1 + odds), taken away for each trial;
and, for a detection that may be true or false or both, the log odds of either, from a pair of rows.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from idtrail.modeling.distinct import distinct_columns
from idtrail.modeling.inference.density import Flags, Floats, Ints

type Sparse = sparse.csr_array

_IMPOSSIBLE = -1e30
# The trapezoid rule over a standard normal site effect: how far it goes, and its step in sds of the narrowest
# peak that a site's data can give. The error then is about exp(-2 pi^2 / step^2).
_REACH, _STEP = 7.0, 1.2


@dataclass(frozen=True)
class Block:
    """Some sites, with the rows and pairs that they use, as the likelihood reads them."""

    occupancy: Sparse
    design: Sparse
    pairs: Sparse
    if_empty: Sparse
    if_occupied: Sparse
    log_can_be_empty: Floats  # (site,)
    weight: Floats  # (site,): how many equal sites it stands for
    nodes: Floats
    log_node_weights: Floats
    node_factors: Floats  # (node, value): the node for a site effect's sd, and otherwise 1
    # As a constant, PyTensor would rewrite log(1 + x) to a library call, and no loop around that is vectorised.
    one: Floats

    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        """The graph's inputs."""
        matrices = {name: value for name, value in vars(self).items() if sparse.issparse(value)}
        parts = ("indptr", "indices", "data")
        return vars(self) | {f"{name}_{part}": getattr(each, part) for name, each in matrices.items() for part in parts}


@dataclass(frozen=True)
class Tallies:
    occupancy: Sparse  # (site, value): gives logits
    design: Sparse  # (row, value): gives logits, with a site effect of one sd
    pairs: Sparse  # (pair, row)
    if_empty: Sparse  # (site, term)
    if_occupied: Sparse  # (site, term)
    is_site_sd: Flags  # (value,)
    is_certain: Flags  # (site,)
    occasions: Floats  # (site,): those that a site effect acts on

    def collapsed(self, weight: Floats) -> tuple[Ints, Floats]:
        """One site for each distinct history that has weight, in an order that ignores the table's, and its weight."""
        rng = np.random.default_rng(0)
        # Rows that differ have the same two random projections with a chance of about 1e-30.
        matrices = (self.occupancy, self.if_empty, self.if_occupied)
        projections = [(matrix @ rng.random((matrix.shape[1], 2))).T for matrix in matrices]
        kind = distinct_columns(np.vstack([self.is_certain, *projections]))[1]
        weights = np.bincount(kind, weight)
        # Shuffled, so that a few blocks are a fair sample.
        kinds = rng.permutation(np.flatnonzero(weights))
        return np.unique(kind, return_index=True)[1][kinds], weights[kinds]

    def runs(self, sites: Ints, largest_sd: float, numbers: int) -> list[Ints]:
        """Places in `sites`, in runs that make blocks of about so many numbers."""
        order = np.argsort(self.occasions[sites], kind="stable") if largest_sd else np.arange(len(sites))
        entries = np.diff(self.if_empty.indptr + self.if_occupied.indptr)[sites[order]] + 2
        cost = np.cumsum(entries * (2 * _half_nodes(self.occasions[sites[order]], largest_sd) + 1))
        return np.split(order, np.flatnonzero(np.diff(cost // numbers)) + 1)

    def block(self, sites: Ints, weight: Floats, largest_sd: float) -> Block:
        """Its quadrature is accurate for site effects whose sd is up to `largest_sd`."""
        size, if_empty, if_occupied = self.design.shape[0], self.if_empty[sites], self.if_occupied[sites]
        used = np.concatenate([if_empty.indices, if_occupied.indices])
        # Each pair's rows have had their trials counted, so they are among these.
        rows, pairs = np.unique(used[used < 2 * size] % size), np.unique(used[used >= 2 * size] - 2 * size)
        terms = np.concatenate([rows, size + rows, 2 * size + pairs])
        half = int(_half_nodes(self.occasions[sites], largest_sd).max())
        nodes = np.arange(-half, half + 1) * _REACH / max(half, 1)
        return Block(
            occupancy=self.occupancy[sites],
            design=self.design[rows],
            pairs=_only_columns(self.pairs[pairs], rows),
            if_empty=_only_columns(if_empty, terms),
            if_occupied=_only_columns(if_occupied, terms),
            log_can_be_empty=np.where(self.is_certain[sites], _IMPOSSIBLE, 0.0),
            weight=weight,
            nodes=nodes,
            log_node_weights=-(nodes**2) / 2 - np.log(np.exp(-(nodes**2) / 2).sum()),
            node_factors=np.where(self.is_site_sd, nodes[:, None], 1),
            one=np.array(1.0),
        )


class Ledger:
    """Collects the counts of one state."""

    def __init__(self, sites: int, rows: int, pairs: int) -> None:
        self._rows, self._shape = rows, (sites, 2 * rows + pairs)
        self._entries = [(np.zeros(0), np.zeros(0, np.int64), np.zeros(0, np.int64))]

    def bernoulli(self, site: Ints, row: Ints, successes: Floats, trials: Floats) -> None:
        self._entries += [(successes, site, row), (-trials, site, self._rows + row)]

    def either(self, site: Ints, pair: Ints, detections: Floats) -> None:
        self._entries.append((detections, site, 2 * self._rows + pair))

    @property
    def counts(self) -> Sparse:
        """As (site, term)."""
        times, site, term = map(np.concatenate, zip(*self._entries, strict=True))
        counts = sparse.csr_array((times, (site, term)), shape=self._shape)
        counts.eliminate_zeros()
        return counts


def indicators(columns: Ints, width: int) -> Sparse:
    """A row for each of `columns`' rows, with a 1 at each place that it lists. A negative place is none."""
    row, place = np.nonzero(columns >= 0)
    return sparse.csr_array((np.ones(len(row)), (row, columns[row, place])), shape=(len(columns), width))


def _only_columns(matrix: Sparse, columns: Ints) -> Sparse:
    """They hold every entry. SciPy's indexing would take time for each column that is left out."""
    places = np.searchsorted(columns, matrix.indices)
    return sparse.csr_array((matrix.data, places, matrix.indptr), shape=(matrix.shape[0], len(columns)))


def _half_nodes(occasions: Floats, largest_sd: float) -> Floats:
    """An occasion holds at most 1/4 of information on a logit. The twos are for the bend of the logistic itself."""
    if not largest_sd:
        return 0 * occasions
    return np.asarray(np.ceil(_REACH / _STEP * np.sqrt(2 + largest_sd**2 * (occasions / 4 + 2))))
