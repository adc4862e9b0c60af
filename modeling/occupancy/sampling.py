"""From a model to its posterior: the blocks, the places to look for modes, and the reach of the quadrature."""

import functools
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from idtrail.modeling.distinct import distinct_columns
from idtrail.modeling.inference.cache import load_family
from idtrail.modeling.inference.density import CompiledFamily, Density, Floats
from idtrail.modeling.inference.diagnostics import Diagnostics
from idtrail.modeling.inference.mode import find_mode
from idtrail.modeling.inference.posterior import Alternative, sample_posterior
from idtrail.modeling.occupancy.arrays import NUMPY
from idtrail.modeling.occupancy.likelihood import recorder_scales, to_values
from idtrail.modeling.occupancy.model import FAMILY, GAP, Model
from idtrail.modeling.occupancy.spec import DET, FP, OCC
from idtrail.modeling.occupancy.tallies import Block, Ledger, Tallies

# Enough to hide a call's cost, and few enough to stay in the processor's cache.
_BLOCK_NUMBERS = 40_000
# The site effects' sd for which the first quadrature is laid out. Its prior has 0.3% beyond this.
_FIRST_LARGEST_SD = 3.0
_PILOT_BLOCKS, _LEAST_LARGEST_SD, _MARGIN = 30, 0.5, 1.3
# Starts that are drawn from the prior: many, if each coefficient of the two rates has under ten certain sites.
# With 15 of 100 sites verified and a slope in each rate, a single one missed a mode in 5 of 120 surveys.
_FEW_STARTS, _MANY_STARTS, _CERTAIN_SITES_EACH = 1, 30, 10
# The steepness of the wall that keeps a category's detection above its false positives, in log density per logit.
_WALL = 10.0


@dataclass(frozen=True)
class Estimate:
    """A model with its posterior: what every table of results is made from."""

    model: Model
    values: Floats  # (draw, value)
    diagnostics: Diagnostics  # Of `Model.quantities`
    largest_sd: float  # Of a site effect, for which the quadrature is accurate. Zero if there is none.
    inference_seconds: float

    def spaced(self, draws: int) -> Floats:
        return self.values[np.arange(draws) * len(self.values) // draws]


def estimate(model: Model, *, weight: Floats | None = None, force_nuts: bool = False) -> Estimate:
    """Sample the posterior. A site whose `weight` is zero is left out."""
    family = _family()
    started, spec = time.process_time(), model.spec
    largest_sd = _FIRST_LARGEST_SD if spec.random_fp or spec.random_det else 0.0
    problem = alternative(model, family, largest_sd, weight)
    if largest_sd and problem.density.block_count >= _PILOT_BLOCKS:
        # The cost grows with the sd allowed for, and many sites pin that down.
        rng = np.random.default_rng(spec.seed)
        rough = find_mode(problem.density.thinned(_PILOT_BLOCKS), rng, ()).gaussian
        guesses = problem.quantities(rough.colour(rng.normal(size=(1000, len(rough.mean)))))
        largest_sd = float(np.clip(_MARGIN * _reached_sd(model, guesses), _LEAST_LARGEST_SD, largest_sd))
        problem = alternative(model, family, largest_sd, weight)
    while True:
        posterior = sample_posterior([problem], spec.seed, draws=spec.draws, force_nuts=force_nuts)
        if (reached := _reached_sd(model, posterior.values)) <= largest_sd:
            break
        largest_sd = _MARGIN * reached
        problem = alternative(model, family, largest_sd, weight)
    values = posterior.values[:, -model.size :]
    seconds = time.process_time() - started
    return Estimate(model, values, posterior.diagnostics, largest_sd, seconds)


def alternative(model: Model, family: CompiledFamily, largest_sd: float, weight: Floats | None = None) -> Alternative:
    """The density, whose quantities are the reported parameters and then the values."""
    tallies = model.tallies
    sites, weights = tallies.collapsed(model.is_surveyed.astype(np.float64) if weight is None else weight)
    blocks = [
        tallies.block(sites[run], weights[run], largest_sd) for run in tallies.runs(sites, largest_sd, _BLOCK_NUMBERS)
    ]
    first, *others = (to_free(model, values) for values in _starts(model))
    density = Density(family, [block.arrays | vars(model.prior) for block in [*blocks, *_walls(model)]], first)

    def quantities(points: Floats) -> Floats:
        free = density.variables(points)
        values = to_values(NUMPY, free["coefficient"], free["free_positive"], free["free_recorder"], model.prior)
        return model.quantities(values)

    return Alternative(
        density, quantities, starts=[np.concatenate([start[name] for name in family.variables]) for start in others]
    )


def to_free(model: Model, values: Floats) -> dict[str, Floats]:
    """The inverse of `to_values`."""
    coefficient, positive, recorder = np.split(values, [model.coefficients, model.first_recorder], axis=-1)
    sd, stretch = recorder_scales(NUMPY, positive, model.prior)
    free_positive, is_bent = positive.copy(), model.prior.knee > 0
    free_positive[..., is_bent] = np.log(np.expm1(positive[..., is_bent] / model.prior.knee[is_bent]))
    return {"coefficient": coefficient, "free_positive": free_positive, "free_recorder": recorder * stretch / sd}


def _reached_sd(model: Model, quantities: Floats) -> float:
    """The site effects' sd that 1% of these draws pass."""
    sds = quantities[:, -model.size :][:, model.tallies.is_site_sd]
    return float(np.quantile(sds.max(axis=1, initial=0), 0.99))


@functools.cache
def _family() -> CompiledFamily:
    """Checking the cache's file again would add a tenth to a small fit."""
    return load_family(FAMILY)[0]


def _starts(model: Model) -> Iterator[Floats]:
    """Modes differ in which sites they take for occupied, so the first starts draw that line in three places."""
    occasions, is_auto, is_certain = model.occasions, model.uses[DET], model.tallies.is_certain
    trials, detections = model.tallies.occasions, occasions.by_site(is_auto & (occasions.detected > 0))
    rate, overall = detections / trials.clip(1), detections.sum() / trials.sum()
    for line in (overall, 0.0, np.quantile(rate[trials > 0], 0.95)):
        is_occupied = is_certain | (rate > line)
        true, false = (
            special.logit((detections[rows].sum() + 0.5) / (trials[rows].sum() + 1))
            for rows in (is_occupied, ~is_occupied)
        )
        values = np.zeros(model.size)
        values[model.coefficients : model.first_recorder] = 0.5
        values[model.picks[DET][0].argmax()] = true
        if model.predictors[OCC].has_intercept:
            values[0] = special.logit((is_occupied.sum() + 0.5) / (model.is_surveyed.sum() + 1))
        if FP in model.picks:
            values[model.place(FP, GAP)] = max(true - false, 0.5)
        yield values
    rng = np.random.default_rng(model.spec.seed)
    coefficients = len(model.picks[DET]) + len(model.picks.get(FP, ()))
    for _ in range(_FEW_STARTS if is_certain.sum() >= _CERTAIN_SITES_EACH * coefficients else _MANY_STARTS):
        yield model.draw_prior(rng)


def _walls(model: Model) -> list[Block]:
    """Keeps detection above false positives within each category of sites that has no certain one.

    The gap orders the two rates only at the mean covariates. With a year in every formula, any one year could
    swap its occupied and empty sites and fit exactly as well. Each wall is written as a site with one success.
    """
    tallies, cells = model.tallies, model.cells
    if FP not in model.picks or not model.predictors[OCC].is_indicator.any():
        return []
    category = distinct_columns(model.x[model.predictors[OCC].is_indicator][:, cells.site])[1]
    shares = cells.occasions / np.bincount(category, cells.occasions)[category]
    means = sparse.csr_array((shares, (category, np.arange(len(category)))))
    differences = (means @ (tallies.design[cells.det_row] - tallies.design[cells.fp_row])).toarray()
    differences = (differences * ~tallies.is_site_sd).round(9)
    is_open = np.bincount(category, tallies.is_certain[cells.site]) == 0
    # Where the rates are alike in every category, the gap is wall enough.
    if not is_open.any() or (differences == differences[0]).all():
        return []
    gaps = distinct_columns(differences[is_open].T)[0].T
    size = len(gaps)
    each, ones, empty, occupied = np.arange(size), np.ones(size), Ledger(size, size, 0), Ledger(size, size, 0)
    occupied.bernoulli(each, each, ones, ones)
    design, no_pairs = sparse.csr_array(_WALL * gaps), sparse.csr_array((0, size))
    walls = Tallies(0 * design, design, no_pairs, empty.counts, occupied.counts, tallies.is_site_sd, ones > 0, ones)
    return [walls.block(each, ones, 0)]
