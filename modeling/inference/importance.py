"""Pareto-smoothed importance sampling from a Student-t fitted to the posterior."""

import numpy as np
from scipy import special

from idtrail.modeling.inference.density import Density, Floats
from idtrail.modeling.inference.draws import IMPORTANCE, MIN_ESS, Draws, Quantities, systematic_resample
from idtrail.modeling.inference.mode import Gaussian
from idtrail.modeling.inference.pareto import MAX_PARETO_K, smooth

# Pareto k is not check enough: 0.65 has been seen with 67 effective draws.
_EFFECTIVE_SHARE = 0.25
_MOST_BATCHES = 20
_MANY_BLOCKS, _FEWEST_PROPOSALS = 8, 1000
# Shares of effective draws: keep the first proposal above one, and give up below the other.
_GOOD_SHARE = 0.6
_HOPELESS_SHARE = 0.002
_GOOD_PARETO_K = 0.5
# Below this share a proposal is rebuilt and not just widened, if there are draws enough for a covariance.
_FAR_SHARE = 0.1
_SECOND_LOOK = 4
# Tried from 10 to 100 on 7 to 58 parameters: fewer waste draws, and more raise Pareto k.
_DEGREES_OF_FREEDOM = 30
# A second proposal takes some draws from far heavier tails, which bounds the weights (Hesterberg 1995).
_HEAVY_SHARE, _HEAVY_DEGREES_OF_FREEDOM = 0.2, 3


def importance_sample(
    density: Density, gaussian: Gaussian, quantities: Quantities, size: int, rng: np.random.Generator
) -> Draws | None:
    """`size` resampled draws, or None if the weights fail their check. Every quantity needs enough draws."""
    needed = max(MIN_ESS, _EFFECTIVE_SHARE * size)
    # Much data make a posterior nearly normal, and each proposal costly.
    step = size if density.block_count < _MANY_BLOCKS else max(size // 2, _FEWEST_PROPOSALS)
    heavy_share, standard, log_ratios = 0.0, np.empty((0, len(gaussian.mean))), np.empty(0)
    for batch in range(_MOST_BATCHES):
        more, their_ratios = _propose(density, gaussian, heavy_share, step, rng)
        standard, log_ratios = np.concatenate([standard, more]), np.concatenate([log_ratios, their_ratios])
        weights, shape = smooth(log_ratios)
        pareto_k = float(shape)
        effective = 1 / float(weights @ weights)
        if not effective > _HOPELESS_SHARE * len(weights):
            return None
        is_far = effective < _FAR_SHARE * len(weights) and len(weights) >= 2 * len(gaussian.mean) ** 2
        if batch == 0:
            is_poor = effective < _GOOD_SHARE * step or pareto_k > _GOOD_PARETO_K
        else:
            is_poor = pareto_k >= MAX_PARETO_K if effective >= needed else is_far and batch == _SECOND_LOOK
        if is_poor:
            gaussian = (
                _match_tempered(gaussian, standard, log_ratios) if is_far else _widen(gaussian, standard, weights)
            )
            heavy_share = _HEAVY_SHARE
            standard, log_ratios = standard[:0], log_ratios[:0]
        elif effective >= needed:
            origin = systematic_resample(weights, size, rng)
            draws = Draws(
                method=IMPORTANCE,
                values=quantities(gaussian.colour(standard[origin])),
                log_evidence=float(special.logsumexp(log_ratios) - np.log(len(log_ratios))),
                log_evidence_error=effective**-0.5,
                origin=origin,
                pareto_k=pareto_k,
            )
            if draws.ess.min() >= needed:
                return draws
    return None


def _propose(
    density: Density, gaussian: Gaussian, heavy_share: float, size: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """A batch of whitened proposals and their log importance ratios."""
    dimensions = len(gaussian.mean)
    # All dimensions share one random scale, which must vary less as they grow in number.
    freedom = np.array([[max(_DEGREES_OF_FREEDOM, dimensions)], [_HEAVY_DEGREES_OF_FREEDOM]])
    drawn = freedom[(rng.random(size) < heavy_share).astype(np.int64)]
    standard = rng.normal(size=(size, dimensions)) * np.sqrt(drawn / rng.chisquare(drawn))
    log_parts = (
        special.gammaln((freedom + dimensions) / 2)
        - special.gammaln(freedom / 2)
        - dimensions / 2 * np.log(freedom * np.pi)
        - (freedom + dimensions) / 2 * np.log1p((standard**2).sum(axis=1) / freedom)
    )
    log_proposal = special.logsumexp(log_parts, axis=0, b=[[1 - heavy_share], [heavy_share]])
    logp = np.nan_to_num(density.logp(gaussian.colour(standard)), nan=-np.inf, neginf=-np.inf)
    return standard, logp - log_proposal + gaussian.log_volume


def _widen(gaussian: Gaussian, standard: Floats, weights: Floats) -> Gaussian:
    """Match the weighted moments where they stand out from their noise, but never narrow."""
    noise = standard.shape[1] * (weights @ weights)
    mean, variances, axes = _moments(standard, weights)
    # Sampling alone spreads the eigenvalues this far (Marchenko & Pastur 1967).
    scales = np.sqrt((variances / (1 + np.sqrt(noise)) ** 2).clip(1))
    trusted = max(0.0, 1 - noise / (mean @ mean))
    return Gaussian(gaussian.colour(trusted * mean), gaussian.factor @ (axes * scales))


def _match_tempered(gaussian: Gaussian, standard: Floats, log_ratios: Floats) -> Gaussian:
    """Match the moments under weights that are flattened until enough draws count."""
    for power in (1, 0.8, 0.65, 0.5, 0.4, 0.3, 0.2):
        weights = special.softmax(power * log_ratios)
        if 1 / (weights @ weights) >= max(10, standard.shape[1] / 2) * standard.shape[1]:
            break
    mean, variances, axes = _moments(standard, weights)
    return Gaussian(gaussian.colour(mean), gaussian.factor @ (axes * np.sqrt(variances.clip(0.7))))


def _moments(standard: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """The mean, and the covariance's eigenvalues and eigenvectors."""
    mean = weights @ standard
    variances, axes = np.linalg.eigh((standard - mean).T * weights @ (standard - mean))
    return mean, variances, axes
