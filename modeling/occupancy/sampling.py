"""From a model to its posterior: the blocks, the places to look for modes, and the reach of the quadrature."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from idtrail.modeling.distinct import distinct_columns
from idtrail.modeling.inference.cache import load_family
from idtrail.modeling.inference.density import CompiledFamily, Density, Floats
from idtrail.modeling.inference.diagnostics import Diagnostics
from idtrail.modeling.inference.posterior import Alternative, sample_posterior
from idtrail.modeling.occupancy.arrays import NUMPY
from idtrail.modeling.occupancy.likelihood import to_values
from idtrail.modeling.occupancy.model import FAMILY, GAP, Model
from idtrail.modeling.occupancy.spec import DET, FP, OCC
from idtrail.modeling.occupancy.tallies import Block, Ledger, Tallies

# Enough to hide a call's cost, and few enough to stay in the processor's cache.
_BLOCK_NUMBERS = 40_000
# The site effects' sd for which the first quadrature is laid out. Its prior has 0.3% beyond this.
_FIRST_LARGEST_SD = 3.0
# Starts with random slopes: where nothing is certain, modes are many.
_RANDOM_STARTS, _RANDOM_STARTS_UNVERIFIED = 1, 12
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
    compile_seconds: float

    def spaced(self, draws: int) -> Floats:
        return self.values[np.arange(draws) * len(self.values) // draws]


def estimate(model: Model, *, weight: Floats | None = None, force_nuts: bool = False) -> Estimate:
    """Sample the posterior. A site whose `weight` is zero is left out."""
    family, compile_seconds = load_family(FAMILY)
    started, spec = time.process_time(), model.spec
    largest_sd = _FIRST_LARGEST_SD if spec.random_fp or spec.random_det else 0.0
    while True:
        problem = alternative(model, family, largest_sd, weight)
        posterior = sample_posterior([problem], spec.seed, draws=spec.draws, force_nuts=force_nuts)
        values = posterior.values[:, -model.size :]
        if (
            reached := float(np.quantile(values[:, model.tallies.is_site_sd].max(axis=1, initial=0), 0.99))
        ) <= largest_sd:
            break
        largest_sd = 1.3 * reached
    seconds = time.process_time() - started
    return Estimate(model, values, posterior.diagnostics, largest_sd, seconds, compile_seconds)


def alternative(model: Model, family: CompiledFamily, largest_sd: float, weight: Floats | None = None) -> Alternative:
    """The density, whose quantities are the reported parameters and then the values."""
    tallies = model.tallies
    sites, weights = tallies.collapsed(1.0 * model.is_surveyed if weight is None else weight)
    blocks = [
        tallies.block(sites[run], weights[run], largest_sd) for run in tallies.runs(sites, largest_sd, _BLOCK_NUMBERS)
    ]
    first, *others = _starts(model)
    density = Density(family, [block.arrays | vars(model.prior) for block in [*blocks, *_walls(model)]], first)

    def quantities(points: Floats) -> Floats:
        free = density.variables(points)
        values = to_values(NUMPY, free["coefficient"], free["log_positive"], free["free_recorder"], model.prior)
        return model.quantities(values)

    return Alternative(
        density, quantities, starts=[np.concatenate([start[name] for name in family.variables]) for start in others]
    )


def _starts(model: Model) -> Iterator[dict[str, Floats]]:
    """Modes differ in which sites they take for occupied, so each start draws that line somewhere else."""
    occasions, is_auto, is_certain = model.occasions, model.uses[DET], model.tallies.is_certain
    trials, detections = model.tallies.occasions, occasions.by_site(is_auto & (occasions.detected > 0))
    rate, overall = detections / trials.clip(1), detections.sum() / trials.sum()
    rng = np.random.default_rng(model.spec.seed)
    random_starts = _RANDOM_STARTS if is_certain.any() else _RANDOM_STARTS_UNVERIFIED
    lines = [overall, 0.0, float(np.quantile(rate[trials > 0], 0.95)), *[overall] * random_starts]
    for number, line in enumerate(lines):
        is_occupied = is_certain | (rate > line)
        true, false = (
            special.logit((detections[rows].sum() + 0.5) / (trials[rows].sum() + 1))
            for rows in (is_occupied, ~is_occupied)
        )
        values = np.full(model.first_recorder, 0.5)
        values[: model.coefficients] = rng.normal(0, model.prior.sd / 2) if number > 2 else 0
        values[model.picks[DET][0].argmax()] = true
        if model.predictors[OCC].has_intercept:
            values[0] = special.logit((is_occupied.sum() + 0.5) / (model.is_surveyed.sum() + 1))
        if FP in model.picks:
            values[model.place(FP, GAP)] = max(true - false, 0.5)
        yield {
            "coefficient": values[: model.coefficients],
            "log_positive": np.log(values[model.coefficients :]),
            "free_recorder": np.zeros(len(model.recorders)),
        }


def _walls(model: Model) -> list[Block]:
    """Keeps detection above false positives within each category of sites, where no site is certain.

    The gap orders the two rates only at the mean covariates. With a year in every formula, any one year could
    swap its occupied and empty sites and fit exactly as well. Each wall is written as a site with one success.
    """
    tallies, cells = model.tallies, model.cells
    if tallies.is_certain.any() or FP not in model.picks or not model.predictors[OCC].is_indicator.any():
        return []
    category = distinct_columns(model.x[model.predictors[OCC].is_indicator][:, cells.site])[1]
    shares = cells.occasions / np.bincount(category, cells.occasions)[category]
    means = sparse.csr_array((shares, (category, np.arange(len(category)))))
    differences = (means @ (tallies.design[cells.det_row] - tallies.design[cells.fp_row])).toarray()
    gaps = distinct_columns((differences * ~tallies.is_site_sd).round(9).T)[0].T
    if (size := len(gaps)) == 1:
        return []
    each, ones, empty, occupied = np.arange(size), np.ones(size), Ledger(size, size, 0), Ledger(size, size, 0)
    occupied.bernoulli(each, each, ones, ones)
    design, no_pairs = sparse.csr_array(_WALL * gaps), sparse.csr_array((0, size))
    walls = Tallies(0 * design, design, no_pairs, empty.counts, occupied.counts, tallies.is_site_sd, ones > 0, ones)
    return [walls.block(each, ones, 0)]
