"""How much regions and pairs of species differ, estimated before the fit (empirical Bayes).

Sampled with everything else, these few scales rule out importance sampling, and slow NUTS many times over.
"""

import itertools

import numpy as np
import polars as pl
from scipy import special

from idtrail.modeling.inference.density import CompiledFamily, Floats
from idtrail.modeling.inference.nuts import explore
from idtrail.modeling.misclassification.effects import Prior
from idtrail.modeling.misclassification.estimate import grid
from idtrail.modeling.misclassification.model import Model
from idtrail.modeling.misclassification.pooling import REGION_SDS
from idtrail.modeling.spec import POOLED, ModelSpec

# The regions' sds are log-normal around `REGION_SDS`: 95% lie within a factor of four.
_LOG_SD = 0.7
_LOG_FACTORS = np.linspace(-1.5, 2.5, 9)
# A pilot with sds this many times wider sees each region nearly as its own records have it.
PILOT_FACTOR = 6.0


def region_spreads(prior: Prior, mean: Floats, factor: Floats) -> dict[str, float]:
    """The posterior mean of each regional sd, from a pilot with sds of `PILOT_FACTOR` times the usual.

    `mean` and `factor` give its effects as a `Gaussian`. Under that, the evidence for any other sds follows at once.
    """
    places = np.flatnonzero(prior.spread != "")
    wide, is_first = prior.arrays["sd"][places], prior.spread[places] == next(iter(REGION_SDS))
    mean, factor = mean[places] / wide, factor[places] / wide[:, None]
    precision = np.linalg.inv(factor @ factor.T)
    information, pull = precision - np.eye(len(places)), precision @ mean
    logs = np.array(list(itertools.product(_LOG_FACTORS, repeat=2)))
    weights = -((logs / _LOG_SD) ** 2).sum(axis=1) / 2
    for index, (first, second) in enumerate(logs):
        sds = np.exp(np.where(is_first, first, second)) / PILOT_FACTOR
        curvature = np.eye(len(places)) + sds[:, None] * information * sds
        sign, log_determinant = np.linalg.slogdet(curvature)
        evidence = (sds * pull @ np.linalg.solve(curvature, sds * pull) - log_determinant) / 2
        weights[index] += evidence if sign > 0 else -np.inf
    factors = special.softmax(weights) @ np.exp(logs)
    return {name: sd * float(times) for (name, sd), times in zip(REGION_SDS.items(), factors, strict=True)}


def pair_spreads(model: Model, family: CompiledFamily) -> dict[str, float]:
    """The posterior means of the pair effects' sds, given the verified counts, which hold nearly all that is known."""
    records, spec = model.records, model.spec
    counts = grid(verified=records.states, reported=records.labels).with_columns(n=records.verified_counts().ravel())
    # The first state's empty pairs keep every label in the model.
    counts = counts.filter((pl.col("n") > 0) | (pl.col("verified") == records.states[0]))
    states = records.estimable_states
    pilot = Model(counts, ModelSpec(model=POOLED, count="n", states=states, study_inclusion=spec.study_inclusion))
    alternative = pilot.alternative(family, ())
    draws = pilot.unpack(alternative.quantities(explore(alternative.density, np.random.default_rng(spec.seed))))
    return dict(zip(pilot.scales, draws["scale"].mean(axis=0).tolist(), strict=True))
