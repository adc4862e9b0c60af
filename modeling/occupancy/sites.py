"""What the posterior says of each site: its state, the chance of its history, and replicates of that."""

from dataclasses import dataclass

import numpy as np

from idtrail.modeling.inference.density import Flags, Floats, Ints
from idtrail.modeling.occupancy.arrays import BATCH_NUMBERS, NUMPY, expit
from idtrail.modeling.occupancy.likelihood import scaled_joint
from idtrail.modeling.occupancy.model import SITE_SD, Model
from idtrail.modeling.occupancy.sampling import Estimate
from idtrail.modeling.occupancy.spec import DET, FP
from idtrail.modeling.occupancy.tallies import Block, Sparse
from idtrail.progress import progress

# Work on each site uses fewer draws as the cells grow in number, since the posterior narrows too.
_CELLS, _DRAWS = (20_000, 50_000, 500_000, 1_000_000), (1000, 400, 400, 200)
_RUN_NUMBERS = 10_000


@dataclass(frozen=True)
class Sweep:
    values: Floats  # (draw, value)
    probability: Floats  # (site,): of being occupied, given the history; NaN if there is none
    rates: dict[str, Floats]  # (draw,)
    check_p: float | None


def site_values(estimate: Estimate) -> Floats:
    """Evenly spaced draws, as many as suit work on each site."""
    return estimate.spaced(int(np.interp(len(estimate.model.cells.site), _CELLS, _DRAWS)))


def sweep(estimate: Estimate, values: Floats, *, check: bool = True) -> Sweep:
    """Each site's state, the mean rates, and the predictive check, in one pass over these draws.

    The check draws each site's state given its history, and then its number of detections afresh. Its p is the
    share of draws in which those lie further from their expectations than the real ones, by Freeman and Tukey.
    """
    model, tallies = estimate.model, estimate.model.tallies
    rng, surveyed = np.random.default_rng(model.spec.seed), np.flatnonzero(model.is_surveyed)
    probability, totals = np.full(len(model.is_surveyed), np.nan), np.zeros((5, len(values)))
    with progress("Summarising", len(surveyed), "sites") as advance:
        for run in tallies.runs(surveyed, estimate.largest_sd, _RUN_NUMBERS):
            sites = surveyed[run]
            block = tallies.block(sites, np.ones(len(sites)), estimate.largest_sd)
            replicator = _Replicator(model, sites, block, rng, check=check)
            chances, sums = zip(*map(replicator.draw, _batches(values, block)), strict=True)
            probability[sites] = np.sum(chances, axis=0) / len(values)
            totals += np.hstack(sums)
            advance(len(sites))
    occupied, true, false, at_empty, excess = totals
    with_auto = (tallies.occasions > 0).sum()
    rates = {
        "occupied_share": occupied / len(surveyed),
        "detection": true / with_auto,
        "false_positive": false / with_auto,
        "detections_at_empty_sites": at_empty / max(model.cells.detections.sum(), 1),
    }
    # Ties count half, or a perfect fit to sparse counts would look too good to be true.
    return Sweep(values, probability, rates, float(((excess > 0) + (excess == 0) / 2).mean()) if check else None)


def site_log_likelihoods(estimate: Estimate, values: Floats, sites: Ints) -> Floats:
    """The log probability of each site's history, as (draw, site)."""
    block = estimate.model.tallies.block(sites, np.ones(len(sites)), estimate.largest_sd)
    joints = (scaled_joint(NUMPY, batch, block) for batch in _batches(values, block))
    return np.concatenate([np.log((empty + occupied).sum(axis=1)) + log_scale for empty, occupied, log_scale in joints])


def typical_logits(model: Model, values: Floats, rows: Sparse) -> Floats:
    """The logits of some rows of the design, at a site whose own effect is zero, as (draw, row)."""
    return np.asarray(NUMPY.product(values * ~model.tallies.is_site_sd, rows))


def _batches(values: Floats, block: Block) -> list[Floats]:
    numbers = len(values) * len(block.nodes) * (block.if_occupied.nnz + len(block.weight)) // 2
    return np.array_split(values, min(len(values), 1 + numbers // BATCH_NUMBERS))


class _Replicator:
    """Draws the states and effects of one block's sites given their histories, and then new histories."""

    def __init__(self, model: Model, sites: Ints, block: Block, rng: np.random.Generator, *, check: bool) -> None:
        self._model, self._block, self._rng, self._check = model, block, rng, check
        starts, ends = np.searchsorted(model.cells.site, [sites, sites + 1])
        self._site = np.repeat(np.arange(len(sites)), ends - starts)
        self._cells = np.arange(len(self._site)) + (ends - np.cumsum(ends - starts))[self._site]
        self._occasions = model.cells.occasions[self._cells].astype(np.int64)
        self._firsts = np.flatnonzero(np.diff(self._site, prepend=-1))
        self._share = self._occasions / model.tallies.occasions[sites][self._site]
        self._detections = np.bincount(self._site, model.cells.detections[self._cells], len(sites))
        # Each process's design, and each cell's row of it.
        self._rows: dict[str, tuple[Sparse, Ints]] = {}
        for process, rows in ((DET, model.cells.det_row), (FP, model.cells.fp_row)):
            if process in model.uses:
                distinct, index = np.unique(rows[self._cells], return_inverse=True)
                self._rows[process] = model.tallies.design[distinct], index

    def draw(self, values: Floats) -> tuple[Floats, Floats]:
        """The sites' chances of being occupied, summed over the draws, and sums over the sites as (quantity, draw)."""
        model, rng = self._model, self._rng
        empty, occupied, _ = scaled_joint(NUMPY, values, self._block)
        probability = occupied.sum(axis=1) / (empty + occupied).sum(axis=1)
        state = rng.random(probability.shape) < probability
        effects = dict.fromkeys((DET, FP), np.zeros(0))
        if len(self._block.nodes) > 1:
            running = np.where(state[:, None], occupied, empty).cumsum(axis=1)
            seen = self._block.nodes[(running < (running[:, -1] * rng.random(state.shape))[:, None]).sum(axis=1)]
            # Without checks, a history says nothing of the rate that belongs to the other state.
            unseen = seen if model.is_confirmation else rng.normal(size=state.shape)
            effects = {DET: np.where(state, seen, unseen), FP: np.where(state, unseen, seen)}
        true = self._chances(DET, values, effects[DET])
        false = self._chances(FP, values, effects[FP]) if FP in model.uses else 0 * true
        excess = self._excess(state[:, self._site], true, false) if self._check else np.zeros(len(values))
        sums = [state.sum(axis=1), true @ self._share, false @ self._share, ~state @ self._detections, excess]
        return probability.sum(axis=0), np.array(sums)

    def _excess(self, is_occupied: Flags, true: Floats, false: Floats) -> Floats:
        """The discrepancy of new histories, less that of the real ones."""
        chance = np.where(is_occupied, 1 - (1 - true) * (1 - false) if self._model.is_confirmation else true, false)
        rng, occasions = self._rng, self._occasions
        # A covariate of the occasion leaves one to a cell, and a binomial draw costs ten uniform ones.
        new = 1.0 * (rng.random(chance.shape) < chance) if (occasions == 1).all() else rng.binomial(occasions, chance)
        expected, replicated = (
            np.sqrt(np.add.reduceat(counts, self._firsts, axis=-1)) for counts in (occasions * chance, new)
        )
        observed = np.sqrt(self._detections[self._site[self._firsts]])
        return np.asarray(((replicated - expected) ** 2 - (observed - expected) ** 2).sum(axis=1))

    def _chances(self, process: str, values: Floats, effect: Floats) -> Floats:
        model, (design, index) = self._model, self._rows[process]
        logits = typical_logits(model, values, design)
        if (process, SITE_SD) not in model.positives:
            return expit(logits)[:, index]
        return expit(logits[:, index] + effect[:, self._site] * values[:, [model.place(process, SITE_SD)]])
