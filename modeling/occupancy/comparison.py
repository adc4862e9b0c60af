"""Comparing fits by leaving out one site at a time (Vehtari, Gelman & Gabry 2017)."""

from collections.abc import Mapping

import numpy as np
import polars as pl
from scipy import special

from idtrail.errors import InputError
from idtrail.modeling.inference.density import Floats
from idtrail.modeling.inference.pareto import MAX_PARETO_K, smooth
from idtrail.modeling.occupancy.results import OccupancyFit
from idtrail.modeling.occupancy.sampling import Estimate, estimate
from idtrail.modeling.occupancy.sites import site_log_likelihoods, site_values
from idtrail.modeling.outputs import error_of_sum
from idtrail.progress import progress

_MOST_REFITS = 10
_RUN_NUMBERS = 5000
_STACKING_STEPS = 2000


def compare_occupancy(fits: Mapping[str, OccupancyFit]) -> pl.DataFrame:
    """The expected log probability of a new site's history under each fit, best first, and stacking weights.

    `elpd_gap` is the shortfall from the best. The ten sites that sway a fit most are left out by refitting, if
    Pareto smoothing cannot stand in for that. `unsure_sites` counts any others.
    """
    models = [fit.estimate.model for fit in fits.values()]
    if not models or not all(
        model.table.equals(models[0].table)
        and np.array_equal(model.occasions.site, models[0].occasions.site)
        and model.occasions.is_three_state == models[0].occasions.is_three_state
        for model in models
    ):
        raise InputError("Only fits of the same table, read as the same sites and states, can be compared.")
    results = [leave_one_site_out(fit.estimate) for fit in fits.values()]
    elpds = np.array([elpd for elpd, _, _ in results])
    best, ones = elpds[elpds.sum(axis=1).argmax()], np.ones(elpds.shape[1])
    rows = [
        {
            "model": name,
            "elpd": elpd.sum(),
            "elpd_se": error_of_sum(elpd, ones),
            "elpd_gap": (best - elpd).sum(),
            "elpd_gap_se": error_of_sum(best - elpd, ones),
            "weight": weight,
            "refitted_sites": refitted,
            "unsure_sites": unsure,
        }
        for name, (elpd, refitted, unsure), weight in zip(fits, results, _stacking_weights(elpds), strict=True)
    ]
    return pl.DataFrame(rows).sort("elpd_gap")


def leave_one_site_out(fitted: Estimate) -> tuple[Floats, int, int]:
    """Each surveyed site's log probability given the others, and how many were refitted, and are still unsure."""
    model, values = fitted.model, site_values(fitted)
    sites = np.flatnonzero(model.is_surveyed)
    elpd, pareto_k = np.empty((2, len(sites)))
    with progress("Leaving sites out", len(sites), "sites") as advance:
        for run in model.tallies.runs(sites, fitted.largest_sd, _RUN_NUMBERS):
            log_likelihoods = site_log_likelihoods(fitted, values, sites[run]).T
            weights, pareto_k[run] = smooth(-log_likelihoods)
            elpd[run] = special.logsumexp(log_likelihoods, b=weights, axis=1)
            advance(len(run))
    unsure, refitted = int((pareto_k > MAX_PARETO_K).sum()), 0
    for at in np.argsort(-pareto_k)[: min(unsure, _MOST_REFITS)]:
        exact = left_out_exactly(fitted, sites[at])
        if exact is not None:
            elpd[at], refitted = exact, refitted + 1
    return elpd, refitted, unsure - refitted


def left_out_exactly(fitted: Estimate, site: int) -> float | None:
    """The log probability of a site's history under a fit to the others, or None if that does not converge."""
    model = fitted.model
    others = estimate(model, weight=1.0 * model.is_surveyed * (np.arange(len(model.is_surveyed)) != site))
    if others.diagnostics.problem:
        return None
    log_likelihoods = site_log_likelihoods(others, others.values, np.array([site]))
    return float(special.logsumexp(log_likelihoods) - np.log(len(log_likelihoods)))


def _stacking_weights(elpds: Floats) -> Floats:
    """The mixture of the fits that foretells left-out sites best (Yao et al. 2018), by expectation-maximisation."""
    chances, weights = np.exp(elpds - elpds.max(axis=0)), np.full(len(elpds), 1 / len(elpds))
    for _ in range(_STACKING_STEPS):
        weights = weights * (chances @ (1 / (weights @ chances))) / chances.shape[1]
    return weights
