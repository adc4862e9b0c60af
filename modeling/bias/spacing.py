"""Choosing many points of which no two are close, without ever listing all the close pairs of a dense cluster."""

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from idtrail.modeling.bias.places import Flags, Floats, Ints

# Close pairs are listed only up to about this many: so many in all, and so many more for each point.
_PAIRS, _PAIRS_A_POINT = 50_000, 4
# A crowd is stood for by one point in each cell. These are the cells' sides, as shares of the distance.
_CELL_SIDES = (1 / 16, 1 / 8, 1 / 4, 1 / 2)
# Neighbours are counted afresh so many times in a pass, as points drop out.
_RECOUNTS = 12
# Small problems get several passes, while their points and pairs together stay under this.
_MOST_PASSES, _PASS_WORK = 16, 20_000
_HASH = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0xD6E8FEB86659FD93], dtype=np.uint64)


def spaced(points: Floats, distance: float, ranks: Ints, rng: np.random.Generator) -> Ints:
    """Rows of which no two are closer than `distance`. Each other row is closer to one whose rank is no higher."""
    if not len(points):
        return np.empty(0, dtype=np.int64)
    # Points at exactly the distance, as on a grid, are far enough apart however the sums round.
    # Coordinates of thousands of km are themselves rounded, by about 1e-12 km.
    radius = distance * (1 - 1e-12) - 1e-11
    order = rng.permutation(len(points))
    order = order[np.argsort(ranks[order], kind="stable")]
    return order[_by_rank(points[order], ranks[order], radius, rng)]


def _by_rank(points: Floats, ranks: Ints, radius: float, rng: np.random.Generator) -> Ints:
    """`ranks` is sorted. A crowd of mixed ranks is halved, and the better half chooses first."""
    if not len(points):
        return np.empty(0, dtype=np.int64)
    if ranks[0] == ranks[-1]:
        return _among_equals(points, radius, rng)
    if _has_few_pairs(points, radius, len(points)):
        return _choose(points, ranks, radius, rng)
    steps = np.flatnonzero(np.diff(ranks)) + 1
    half = steps[np.abs(steps - len(ranks) // 2).argmin()]
    kept = _by_rank(points[:half], ranks[:half], radius, rng)
    rest = half + np.flatnonzero(_is_clear(points[half:], points[kept], radius))
    return np.concatenate([kept, rest[_by_rank(points[rest], ranks[rest], radius, rng)]])


def _among_equals(points: Floats, radius: float, rng: np.random.Generator) -> Ints:
    """A round keeps a point in or beside each cell that has any left. Few fit there, so the rounds are few."""
    left, kept = np.arange(len(points)), []
    while len(left):
        candidates = left[_candidates(points[left], radius)]
        kept.append(candidates[_choose(points[candidates], np.zeros_like(candidates), radius, rng)])
        left = np.setdiff1d(left, candidates, assume_unique=True)
        left = left[_is_clear(points[left], points[kept[-1]], radius)]
    return np.concatenate(kept)


def _candidates(points: Floats, radius: float) -> Ints:
    rows = np.arange(len(points))
    for side in _CELL_SIDES:
        if _has_few_pairs(points[rows], radius, len(points)):
            break
        rows = rows[np.unique(_cells(points[rows], side * radius), return_index=True)[1]]
    return rows


def _has_few_pairs(points: Floats, radius: float, total: int) -> bool:
    counts = np.unique(_cells(points, radius), return_counts=True)[1]
    # A disc covers about three cells, and each pair is met from both its ends.
    return bool(1.5 * counts @ (counts - 1) <= _PAIRS + _PAIRS_A_POINT * total)


def _cells(points: Floats, side: float) -> Ints:
    """Two cells that share a hash only cost a round."""
    corners = np.floor(points / side).astype(np.int64).view(np.uint64)
    return (corners @ _HASH[: points.shape[1]]).view(np.int64)


def _is_clear(points: Floats, kept: Floats, radius: float) -> Flags:
    if not len(points):
        return np.empty(0, dtype=bool)
    return np.asarray(np.isinf(KDTree(kept, balanced_tree=False).query(points, distance_upper_bound=radius)[0]))


def _choose(points: Floats, ranks: Ints, radius: float, rng: np.random.Generator) -> Ints:
    """Each connected clump takes the pass that kept most of it."""
    pairs = KDTree(points, balanced_tree=False).query_pairs(radius, output_type="ndarray").astype(np.int32)
    ends = (pairs.ravel(), pairs[:, ::-1].ravel())
    close = coo_array((np.ones(pairs.size, dtype=np.int32), ends), shape=(len(points),) * 2).tocsr()
    count = min(_MOST_PASSES, _PASS_WORK // (len(points) + len(pairs))) if len(pairs) else 1
    if count < 2:
        return np.flatnonzero(_loneliest_first(close, ranks, rng))
    passes = np.array([_loneliest_first(close, ranks, rng) for _ in range(count)])
    clump = connected_components(close, directed=False)[1]
    best = np.argmax([np.bincount(clump, kept) for kept in passes], axis=0)
    return np.flatnonzero(passes[best[clump], np.arange(len(points))])


def _loneliest_first(close: csr_array[np.int32], ranks: Ints, rng: np.random.Generator) -> Flags:
    """Go by rank, then from the fewest open neighbours to the most, and keep each point that is still open."""
    starts, neighbours = close.indptr, close.indices
    is_open, is_kept = np.ones(len(ranks), dtype=bool), np.zeros(len(ranks), dtype=bool)
    order = ranks * float(len(ranks)) + rng.random(len(ranks))
    for share in range(_RECOUNTS, 0, -1):
        crowding = close @ is_open
        is_kept |= is_open & (crowding == 0)
        is_open &= crowding > 0
        rows = np.flatnonzero(is_open)
        if not len(rows):
            break
        for row in rows[np.argsort(order[rows] + crowding[rows])[: -(-len(rows) // share)]].tolist():
            if is_open[row]:
                is_kept[row], is_open[row] = True, False
                is_open[neighbours[starts[row] : starts[row + 1]]] = False
    return is_kept
