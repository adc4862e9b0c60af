"""Pareto-smoothed importance sampling (Vehtari et al. 2024) from a Student-t fitted to the posterior."""

from collections.abc import Callable

import numpy as np
from arviz_stats.base import array_stats
from scipy import special, stats

from idtrail.modeling.inference.density import Density, Floats
from idtrail.modeling.inference.draws import DRAWS, IMPORTANCE, Draws, systematic_resample
from idtrail.modeling.inference.mode import Gaussian

# Both checks are needed: a k of 0.65 has been seen with 67 effective draws.
MAX_PARETO_K = 0.7
MIN_EFFECTIVE_DRAWS = 1000
_MOST_BATCHES = 8
# Shares of effective draws in the first batch: keep the proposal above one, and give up below the other.
_GOOD_START = 0.7
_HOPELESS_START = 0.01
# Tried from 10 to 100 on 7 to 58 parameters: fewer waste draws, and more raise Pareto k.
_DEGREES_OF_FREEDOM = 30


def importance_sample(
    density: Density, gaussian: Gaussian, quantities: Callable[[Floats], Floats], rng: np.random.Generator
) -> Draws | None:
    """Resampled draws, or None if the weights fail their check. Every quantity needs enough draws."""
    standard, log_ratios = _propose(density, gaussian, rng)
    weights = special.softmax(log_ratios)
    efficiency = 1 / (weights @ weights) / DRAWS
    if not efficiency > _HOPELESS_START:
        return None
    if efficiency < _GOOD_START:
        gaussian = _widen(gaussian, standard, weights)
        standard, log_ratios = _propose(density, gaussian, rng)
    while True:
        weights, pareto_k = _smooth(log_ratios)
        origin = systematic_resample(weights, rng)
        points = gaussian.colour(standard[origin])
        draws = Draws(
            method=IMPORTANCE,
            values=quantities(points),
            log_evidence=float(special.logsumexp(log_ratios) - np.log(len(log_ratios))),
            log_evidence_error=float(np.sqrt(weights @ weights)),
            origin=origin,
            pareto_k=pareto_k,
        )
        if min(float(draws.ess.min()), 1 / float(weights @ weights)) >= MIN_EFFECTIVE_DRAWS:
            return draws if pareto_k < MAX_PARETO_K else None
        if len(log_ratios) >= _MOST_BATCHES * DRAWS:
            return None
        more, their_ratios = _propose(density, gaussian, rng)
        standard, log_ratios = np.concatenate([standard, more]), np.concatenate([log_ratios, their_ratios])


def _propose(density: Density, gaussian: Gaussian, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """A batch of whitened proposals and their log importance ratios."""
    proposal = stats.multivariate_t(np.zeros_like(gaussian.mean), df=_DEGREES_OF_FREEDOM, seed=rng)
    standard = proposal.rvs(DRAWS).reshape(DRAWS, -1)
    return standard, density.logp(gaussian.colour(standard)) - proposal.logpdf(standard) + gaussian.log_volume


def _widen(gaussian: Gaussian, standard: Floats, weights: Floats) -> Gaussian:
    """Match the weighted moments, but never narrow: variational fits err narrow, and weights are noisy."""
    mean = weights @ standard
    variances, axes = np.linalg.eigh((standard - mean).T * weights @ (standard - mean))
    scales = np.sqrt(variances.clip(1) * (1 - 2 / _DEGREES_OF_FREEDOM))
    return Gaussian(gaussian.colour(mean), gaussian.factor @ (axes * scales))


def _smooth(log_ratios: Floats) -> tuple[Floats, float]:
    # ArviZ expects the log likelihoods of leave-one-out, whose ratios are their negatives.
    with np.errstate(all="ignore"):
        log_weights, pareto_k = array_stats.psislw(log_ratios.max() - log_ratios)
    return np.exp(log_weights), float(pareto_k)
