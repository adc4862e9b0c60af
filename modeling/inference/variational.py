"""A normal approximation that fits the bulk of a posterior rather than its peak."""

import numpy as np

from idtrail.modeling.inference.density import Density
from idtrail.modeling.inference.mode import Gaussian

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
