"""From a model to its posterior: the blocks, the places to look for modes, and the reach of the quadrature."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from idtrail.modeling.distinct import distinct_columns
from idtrail.modeling.inference.cache import load_family
from idtrail.modeling.inference.density import CompiledFamily, Density, Floats
from idtrail.modeling.inference.diagnostics import Diagnostics
from idtrail.modeling.inference.posterior import Alternative, sample_posterior
from idtrail.modeling.occupancy.arrays import NUMPY
from idtrail.modeling.occupancy.likelihood import to_values
from idtrail.modeling.occupancy.model import FAMILY, GAP, SITE_SD, Model
from idtrail.modeling.occupancy.spec import DET, FP, OCC
from idtrail.modeling.occupancy.tallies import OCCUPIED, Block, Ledger, Rows, Tallies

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
    reported: Floats  # (draw, name): each process's coefficients as its formula has them
    diagnostics: Diagnostics  # Of those, and then of the values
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
        reported, values = np.split(posterior.values, [-model.size], axis=1)
        sds = values[:, [model.place(DET, SITE_SD), model.place(FP, SITE_SD)]]
        if (reached := float(np.quantile(sds.max(axis=1), 0.99))) <= largest_sd:
            break
        largest_sd = 1.3 * reached
    seconds = time.process_time() - started
    return Estimate(model, values, reported, posterior.diagnostics, largest_sd, seconds, compile_seconds)


def alternative(model: Model, family: CompiledFamily, largest_sd: float, weight: Floats | None = None) -> Alternative:
    """The density, whose quantities are the reported parameters and then the values."""
    tallies = model.tallies
    sites, weights = tallies.collapsed(1.0 * model.is_surveyed if weight is None else weight)
    blocks = [
        tallies.block(sites[run], weights[run], largest_sd) for run in tallies.runs(sites, largest_sd, _BLOCK_NUMBERS)
    ]
    first, *others = _starts(model)
    density = Density(family, [vars(block) | vars(model.prior) for block in [*blocks, *_walls(model)]], first)
    report = np.vstack([model.predictors[process].report @ pick for process, pick in model.picks.items()])

    def quantities(points: Floats) -> Floats:
        free = density.variables(points)
        values = to_values(NUMPY, free["coefficient"], free["log_positive"], free["free_recorder"], model.prior)
        return np.hstack([values[:, : model.first_recorder] @ report.T, values])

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
    is_auto = cells.fp_row >= 0
    category = distinct_columns(tallies.x[model.predictors[OCC].is_indicator][:, cells.site[is_auto]])[1]
    differences = tallies.rows.z[:, cells.row[is_auto]] - tallies.rows.z[:, cells.fp_row[is_auto]]
    totals = np.array([np.bincount(category, cells.occasions[is_auto] * term) for term in differences])
    gaps = distinct_columns((totals / np.bincount(category, cells.occasions[is_auto])).round(9))[0]
    if (size := gaps.shape[1]) == 1:
        return []
    ledger, each, ones = Ledger(size, size, 0), np.arange(size), np.ones(size)
    ledger.bernoulli(OCCUPIED, each, each, ones, ones)
    absent = np.full(size, model.size - 1)
    rows = Rows(_WALL * gaps, absent, absent, each[:0], each[:0])
    return [Tallies(rows, np.zeros((len(tallies.x), size)), ledger.counts, ones > 0, ones).block(each, ones, 0)]
