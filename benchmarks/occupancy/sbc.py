"""Simulation-based calibration of the sampler (Talts et al. 2018), and a search for modes that it missed.

python benchmarks/occupancy/sbc.py REPLICATES [DESIGN...]
"""

import sys
from collections import Counter
from dataclasses import replace

import numpy as np
from scipy import stats

from idtrail.errors import TooFewRecordsError
from idtrail.modeling.inference.cache import load_family
from idtrail.modeling.inference.mode import find_mode
from idtrail.modeling.occupancy import OccupancySpec, Survey, simulate_occupancy
from idtrail.modeling.occupancy.model import FAMILY, Model
from idtrail.modeling.occupancy.resimulation import resimulate
from idtrail.modeling.occupancy.sampling import alternative, estimate, to_free
from idtrail.modeling.occupancy.sites import site_log_likelihoods

DESIGNS = {
    "multiple-methods": ({}, {"fp": "x"}),
    "confirmation": ({"frac_verified": 0, "frac_confirmed": 0.3}, {"fp": "x"}),
    "three-state": ({"frac_verified": 0}, {"three_state": True, "det": "x"}),
    "recorders": ({"sd_recorder": 1}, {}),
    "site-effect": ({"nsite": 50}, {"random_fp": True}),
    "unverified": ({"frac_verified": 0}, {"det": "x", "fp": "x"}),
}
RANKS, BINS, STARTS = 99, 10, 30
# Missed modes are sought only without verification.
COUNTS = ("fits", "importance", "unconverged", "missed")


def main(replicates, *designs):
    print("| Design | Fits | By importance sampling | Not converged | Missed a higher mode | Smallest adjusted p |")
    for design in designs or DESIGNS:
        counts, p = check(design, int(replicates))
        print("|", " | ".join(map(str, (design, *(counts[name] for name in COUNTS), f"{p:.2f}"))), "|", flush=True)


def check(design, replicates):
    """Counts, and the Bonferroni-adjusted p of the least uniform ranks among the values and the log likelihood."""
    settings, formulas = DESIGNS[design]
    spec = OccupancySpec(occ="x", draws=1000, **formulas)
    template = Model(simulate_occupancy(replace(Survey(nsite=100, nocc=8), **settings))[0], spec)
    ranks, counts = [], Counter()
    for seed in range(replicates):
        rng = np.random.default_rng([1, seed])
        truth = template.draw_prior(rng)
        try:
            fitted = estimate(Model(resimulate(template, truth, rng)[0], replace(spec, seed=seed)))
        except TooFewRecordsError:
            continue
        counts.update(fits=1, importance=int(fitted.diagnostics.method == "importance"))
        if fitted.diagnostics.problem:
            counts["unconverged"] += 1
            continue
        counts["missed"] += design == "unverified" and misses_a_mode(fitted, rng)
        values = np.vstack([truth, fitted.spaced(RANKS)])
        fit = site_log_likelihoods(fitted, values, np.flatnonzero(fitted.model.is_surveyed)).sum(axis=1)
        values = np.column_stack([values, fit])
        ranks.append((values[1:] < values[0]).sum(axis=0))
    bins = np.array(ranks).T * BINS // (RANKS + 1)
    return counts, min(1, len(bins) * min(stats.chisquare(np.bincount(each, minlength=BINS)).pvalue for each in bins))


def misses_a_mode(fitted, rng):
    """Whether climbs from draws of the prior find a best mode that lies over 3 of its sds from every draw."""
    model = fitted.model
    density = alternative(model, load_family(FAMILY)[0], 0).density

    def free(values):
        return np.concatenate(list(to_free(model, values).values()), axis=-1)

    best = find_mode(density, rng, [free(model.draw_prior(rng)) for _ in range(STARTS)]).gaussian
    return bool(np.linalg.norm(best.whiten(free(fitted.values)), axis=1).min() > 3)


if __name__ == "__main__":
    main(*sys.argv[1:])
