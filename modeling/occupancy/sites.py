"""What the posterior says of each site: its state, the chance of its history, and replicates of that."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from idtrail.modeling.inference.density import Flags, Floats, Ints
from idtrail.modeling.occupancy.arrays import BATCH_NUMBERS, NUMPY, expit
from idtrail.modeling.occupancy.likelihood import fixed_logits, scaled_joint
from idtrail.modeling.occupancy.model import Model
from idtrail.modeling.occupancy.sampling import Estimate
from idtrail.modeling.occupancy.spec import DET, FP
from idtrail.modeling.occupancy.tallies import OCCUPIED
from idtrail.progress import progress

# Work on each site uses fewer draws as the cells grow in number, since the posterior narrows too.
_MOST_DRAWS, _FEWEST_DRAWS, _DRAWS_TIMES_CELLS = 1000, 400, 20_000_000
_RUN_NUMBERS = 4000


@dataclass(frozen=True)
class States:
    """Some surveyed sites. Arrays are (draw, site), and each draw has a state and an effect given the history."""

    sites: Ints
    log_likelihood: Floats
    probability: Floats
    is_occupied: Flags
    effect: Floats  # In sds


@dataclass(frozen=True)
class Sweep:
    probability: Floats  # (site,): of being occupied, given the history; NaN if there is none
    rates: dict[str, Floats]  # (draw,)
    check_p: float | None


def site_values(estimate: Estimate) -> Floats:
    """Evenly spaced draws, as many as suit work on each site."""
    return estimate.spaced(
        int(np.clip(_DRAWS_TIMES_CELLS / len(estimate.model.cells.site), _FEWEST_DRAWS, _MOST_DRAWS))
    )


def site_states(estimate: Estimate, values: Floats, sites: Ints, rng: np.random.Generator) -> Iterator[States]:
    tallies = estimate.model.tallies
    by_effort = sites[np.argsort(tallies.occasions[sites], kind="stable")]
    for run in tallies.runs(by_effort, 0, _RUN_NUMBERS):
        chosen = np.sort(by_effort[run])
        block = tallies.block(chosen, np.ones(len(chosen)), estimate.largest_sd)
        numbers = len(values) * len(block.nodes) * (len(block.term) + 2 * len(chosen))
        parts = []
        for batch in np.array_split(values, min(len(values), 1 + numbers // BATCH_NUMBERS)):
            shares, log_scale = scaled_joint(NUMPY, batch, block)
            running = shares.reshape(len(batch), -1, len(chosen)).cumsum(axis=1)
            total = running[:, -1]
            node, state = np.divmod((running < (total * (1 - rng.random(total.shape)))[:, None]).sum(axis=1), 2)
            probability = shares[:, :, OCCUPIED].sum(axis=1) / total
            parts.append((np.log(total) + log_scale, probability, state == OCCUPIED, block.nodes[node]))
        yield States(chosen, *(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))


def sweep(estimate: Estimate, *, check: bool = True) -> Sweep:
    """Each site's state, the mean rates, and the predictive check, in one pass.

    The check draws each site's state given its history, and then its number of detections afresh. Its p is the
    share of draws in which those lie further from their expectations than the real ones, by Freeman and Tukey.
    """
    model, values = estimate.model, site_values(estimate)
    rng, surveyed = np.random.default_rng(model.spec.seed), np.flatnonzero(model.is_surveyed)
    probability, totals = np.full(len(model.is_surveyed), np.nan), np.zeros((5, len(values)))
    with progress("Summarising", len(surveyed), "sites") as advance:
        for states in site_states(estimate, values, surveyed, rng):
            probability[states.sites] = states.probability.mean(axis=0)
            totals += _totals(model, values, states, rng, check=check)
            advance(len(states.sites))
    occupied, true, false, at_empty, excess = totals
    with_auto, is_auto = (model.tallies.occasions > 0).sum(), model.uses[DET]
    detections = model.occasions.by_site(is_auto & (model.occasions.detected > 0)).sum()
    rates = {
        "occupied_share": occupied / len(surveyed),
        "detection": true / with_auto,
        "false_positive": false / with_auto,
        "detections_at_empty_sites": at_empty / max(detections, 1),
    }
    # Ties count half, or a perfect fit to sparse counts would look too good to be true.
    return Sweep(probability, rates, float((np.sign(excess).mean() + 1) / 2) if check else None)


def _totals(model: Model, values: Floats, states: States, rng: np.random.Generator, *, check: bool) -> Floats:
    """Sums over these sites, as (quantity, draw)."""
    cells = model.cells
    starts, ends = np.searchsorted(cells.site, [states.sites, states.sites + 1])
    site = np.repeat(np.arange(len(starts)), ends - starts)
    chosen = np.arange(len(site)) + (ends - np.cumsum(ends - starts))[site]
    chosen, site = (each[model.is_auto_cell[chosen]] for each in (chosen, site))
    occasions, detections, is_occupied = cells.occasions[chosen], cells.detections[chosen], states.is_occupied[:, site]
    of_true = of_false = states.effect
    if (model.spec.random_fp or model.spec.random_det) and not model.is_confirmation:
        # A history says nothing of the rate that belongs to the other state.
        unseen = rng.normal(size=states.effect.shape)
        of_true, of_false = np.where(states.is_occupied, [of_true, unseen], [unseen, of_false])
    true = chances(model, values, cells.row[chosen], of_true[:, site])
    false = chances(model, values, cells.fp_row[chosen], of_false[:, site]) if FP in model.uses else 0 * true
    share = occasions / model.tallies.occasions[states.sites][site]
    excess = np.zeros(len(values))
    if check and len(site):
        chance = np.where(is_occupied, true + model.is_confirmation * (1 - true) * false, false).clip(max=1)
        first = np.flatnonzero(np.diff(site, prepend=-1))
        replicate = rng.binomial(occasions.astype(np.int64), chance)
        expected, replicated, observed = (
            np.sqrt(np.add.reduceat(counts, first, axis=-1)) for counts in (occasions * chance, replicate, detections)
        )
        excess = ((replicated - expected) ** 2 - (observed - expected) ** 2).sum(axis=1)
    return np.array([states.is_occupied.sum(axis=1), true @ share, false @ share, ~is_occupied @ detections, excess])


def chances(model: Model, values: Floats, row: Ints, effect: Floats | float = 0.0) -> Floats:
    """The chance of a success on each of these rows as (draw, row), given its site's effect in sds."""
    rows = model.tallies.rows
    logits = fixed_logits(NUMPY, values, len(model.tallies.x), rows.z[:, row], rows.recorder[row])
    return expit(logits + effect * values[:, rows.site_sd[row]])
