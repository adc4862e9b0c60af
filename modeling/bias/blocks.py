"""Folds of whole spatial blocks, with about as many presences in each."""

import math

import numpy as np

from idtrail.errors import TooFewRecordsError
from idtrail.modeling.bias.places import EARTH_RADIUS_KM, Floats, Ints, Places
from idtrail.modeling.bias.sites import Sites
from idtrail.modeling.bias.spec import DEGREES

_BLOCKS_A_FOLD = 6
_SHRINK, _MOST_SHRINKS = 0.8, 80


def block_folds(sites: Sites, folds: int, block_km: float | None, seed: int) -> tuple[Ints, float]:
    """Each site's fold, and the blocks' side. There are fewer folds if fewer blocks hold the species."""
    km = block_km or _block_size(sites, folds)
    block = _blocks(sites.places, km)
    presences, sizes = np.bincount(block, sites.present), np.bincount(block).astype(float)
    folds = min(folds, int((presences > 0).sum()))
    if folds < 2:
        raise TooFewRecordsError(f"All the presences lie in one block of {km:g} km. Use smaller blocks.")
    # The fullest block goes first, to the fold that has least of what the block mostly brings.
    shares = np.column_stack([presences / presences.sum(), sizes / sizes.sum()])
    order = np.random.default_rng(seed).permutation(len(shares))
    fold, held = np.empty(len(shares), dtype=np.int64), np.zeros((folds, 2))
    for turn, at in enumerate(order[np.lexsort((-sizes[order], -presences[order]))]):
        fold[at] = turn if turn < folds else (held @ shares[at]).argmin()
        held[fold[at]] += shares[at]
    return fold[block], km


def _block_size(sites: Sites, folds: int) -> float:
    """The largest that gives each fold several blocks, and leaves no block with too much of the species."""
    first, site = sites.places.sites()
    places, present = sites.places[first], np.bincount(site, sites.present)
    km = places.extent_km() / 4
    for _ in range(_MOST_SHRINKS):
        presences = np.bincount(_blocks(places, km := float(f"{km:.2g}")), present)
        has_enough = len(presences) >= min(_BLOCKS_A_FOLD * folds, len(places) / 2)
        if has_enough and presences.max() <= max(1.5 * present.sum() / folds, present.max()):
            break
        km *= _SHRINK
    return km


def _blocks(places: Places, km: float) -> Ints:
    """Squares on a plane. On the globe, bands of latitude are cut into as many near-squares as fit."""
    if places.units == DEGREES:
        side = math.degrees(km / EARTH_RADIUS_KM)
        band: Floats = np.floor((places.y + 90) / side)
        around = np.maximum(1, np.round(360 / side * np.cos(np.radians((band + 0.5) * side - 90))))
        column = np.floor((places.x + 180) / 360 * around)
    else:
        points = places.points()
        column, band = np.floor((points - points.min(axis=0)) / km).T
    return np.unique(column + 1j * band, return_inverse=True)[1]
