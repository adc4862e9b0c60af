"""Pareto-smoothed importance sampling (Vehtari et al. 2024) from a Student-t fitted to the posterior."""

import numpy as np
from arviz_stats.base import array_stats
from scipy import special, stats

from idtrail.modeling.inference.density import Density, Floats
from idtrail.modeling.inference.draws import DRAWS, IMPORTANCE, Draws, systematic_resample
from idtrail.modeling.inference.mode import Gaussian

# Both checks are needed: a k of 0.65 has been seen with 67 effective draws.
MAX_PARETO_K = 0.7
MIN_EFFECTIVE_DRAWS = 2000
_MOST_BATCHES = 8
# Of 10, 20, 50 and 100, the middle two gave the most reliable weights on 10 to 60 parameters.
_DEGREES_OF_FREEDOM = 30
# Each round's step and sample size: long steps to travel, then short ones to average out the noise.
_ROUNDS = ((0.5, 1), (0.5, 1), (0.5, 1), (0.5, 1), (0.4, 2), (0.3, 2), (0.25, 2), (0.2, 2))
_CLOSE_ENOUGH = 0.25


def refine(density: Density, gaussian: Gaussian, rng: np.random.Generator) -> Gaussian:
    """Move a normal approximation from the mode to the bulk, by natural-gradient variational steps.

    Rare events skew a posterior. On the gulls this raises the share of effective draws from 4% to 35%.
    """
    size = len(gaussian.mean)
    for step, effort in _ROUNDS:
        half = rng.normal(size=(effort * max(50, 2 * size), size))
        standard = np.concatenate([half, -half])
        gradients = density.gradients(gaussian.colour(standard)) @ gaussian.factor
        if not np.isfinite(gradients).all():
            break
        # The slope of the gradients on the draws estimates the mean Hessian (Stein's lemma).
        hessian = np.linalg.solve(standard.T @ standard, standard.T @ gradients)
        curvature, axes = np.linalg.eigh(-(hessian + hessian.T) / 2)
        # One draw far up a steep wall must not throw the approximation away, hence the limits.
        curvature = curvature.clip(0.25, 6)
        stretch = axes / np.sqrt(1 + step * (curvature - 1))
        pull = gradients.mean(axis=0)
        shift = stretch @ (step * pull @ stretch).clip(-1, 1)
        gaussian = Gaussian(gaussian.colour(shift), gaussian.factor @ stretch)
        if pull @ pull + (np.log(curvature) ** 2).sum() / 2 < _CLOSE_ENOUGH:
            break
    return gaussian


def importance_sample(density: Density, gaussian: Gaussian, rng: np.random.Generator) -> Draws | None:
    """Resampled draws, or None if the weights fail their check."""
    size = len(gaussian.mean)
    proposal = stats.multivariate_t(np.zeros(size), df=_DEGREES_OF_FREEDOM, seed=rng)
    points, log_ratios = np.empty((0, size)), np.empty(0)
    for batch in range(1, _MOST_BATCHES + 1):
        standard = proposal.rvs(DRAWS).reshape(DRAWS, size)
        points = np.concatenate([points, gaussian.colour(standard)])
        ratios = density.logp(points[-DRAWS:]) - proposal.logpdf(standard) + gaussian.log_volume
        log_ratios = np.concatenate([log_ratios, ratios])
        if not np.isfinite(log_ratios.max()):
            return None
        weights, pareto_k = _smooth(log_ratios)
        effective = 1 / (weights @ weights)
        if effective >= MIN_EFFECTIVE_DRAWS or effective / batch * _MOST_BATCHES < MIN_EFFECTIVE_DRAWS:
            break
    if not (effective >= MIN_EFFECTIVE_DRAWS and pareto_k < MAX_PARETO_K):
        return None
    origin = systematic_resample(weights, rng)
    return Draws(
        method=IMPORTANCE,
        points=points[origin],
        log_evidence=float(special.logsumexp(log_ratios) - np.log(len(log_ratios))),
        log_evidence_error=float(effective**-0.5),
        origin=origin,
        pareto_k=pareto_k,
    )


def _smooth(log_ratios: Floats) -> tuple[Floats, float]:
    # ArviZ expects the log likelihoods of leave-one-out, whose ratios are their negatives.
    with np.errstate(all="ignore"):
        log_weights, pareto_k = array_stats.psislw(log_ratios.max() - log_ratios)
    return np.exp(log_weights), float(pareto_k)
