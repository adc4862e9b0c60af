"""Posterior modes, and normal approximations around them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from idtrail.errors import FitError
from idtrail.modeling.inference.density import Density, Floats

_EXTRA_STARTS = 3
# A second mode this far below the best in log density holds too little mass to matter.
_NEGLIGIBLE_MODE = 8.0
_STEP = 1e-6
# Enough to leave a start's wild curvature behind.
_FIRST_STEPS = 40
_SCOUTING_BLOCKS = 6
_SAME_PLACE = 0.01


@dataclass(frozen=True)
class Gaussian:
    """The distribution of `mean + factor @ u` for standard normal u."""

    mean: Floats
    factor: Floats

    @property
    def log_volume(self) -> float:
        return float(np.linalg.slogdet(self.factor)[1])

    def colour(self, standard: Floats) -> Floats:
        return self.mean + standard @ self.factor.T

    def whiten(self, points: Floats) -> Floats:
        return np.asarray(np.linalg.solve(self.factor, (points - self.mean).T).T, dtype=np.float64)


@dataclass(frozen=True)
class Mode:
    """The highest mode found, Laplace's approximations there, and any other modes that matter."""

    gaussian: Gaussian
    log_evidence: float
    rivals: list[Floats]


def find_mode(density: Density, rng: np.random.Generator, other_starts: Sequence[Floats] | None = None) -> Mode:
    """Climbs are made in a space that a rough curvature whitens, where they take a tenth of the steps."""
    size = len(density.start)
    if density.block_count >= 2 * _SCOUTING_BLOCKS:
        rough = find_mode(density.thinned(_SCOUTING_BLOCKS), rng, other_starts)
        guide, starts = rough.gaussian, rough.rivals
    else:
        height, point = _climb(density, Gaussian(density.start, np.eye(size)), _FIRST_STEPS)
        if not np.isfinite(height):
            raise FitError("The model gives these records no finite probability. Look for extreme covariates.")
        # Far from the peak, a flat direction is no reason for a leap.
        guide = _laplace(density, point, least_curvature=0.1)
        if other_starts is None:
            other_starts = list(density.start + rng.normal(size=(_EXTRA_STARTS, size)))
        starts = [_climb(density, Gaussian(start, np.eye(size)), _FIRST_STEPS)[1] for start in other_starts]
        # Those that have come to the same place would climb to the same peak.
        starts = [start for start in starts if np.linalg.norm(guide.whiten(start)) > _SAME_PLACE]
    peaks = [_climb(density, Gaussian(start, guide.factor)) for start in (guide.mean, *starts)]
    peaks = [peak for peak in peaks if np.isfinite(peak[0])]
    height, point = max(peaks, key=lambda peak: peak[0])
    gaussian = _laplace(density, point)
    rivals = [
        other
        for other_height, other in peaks
        if other_height > height - _NEGLIGIBLE_MODE and np.linalg.norm(gaussian.whiten(other)) > 1
    ]
    return Mode(gaussian, height + gaussian.log_volume + size / 2 * np.log(2 * np.pi), rivals)


def _laplace(density: Density, point: Floats, least_curvature: float = 1e-10) -> Gaussian:
    """Directions that curve the wrong way, or not at all, still get a finite width."""
    precision = (density.logp_and_gradient(point)[1] - density.gradients(point + _STEP * np.eye(len(point)))) / _STEP
    values, vectors = np.linalg.eigh((precision + precision.T) / 2)
    return Gaussian(point, vectors / np.sqrt(np.abs(values).clip(least_curvature)))


def _climb(density: Density, start: Gaussian, most_steps: int = 2000) -> tuple[float, Floats]:
    """The height and place of a peak, sought from the mean of `start` in the space that it whitens."""

    def objective(standard: Floats) -> tuple[float, Floats]:
        logp, gradient = density.logp_and_gradient(start.colour(standard))
        return -logp, -gradient @ start.factor

    options = {"maxcor": 30, "ftol": 1e-12, "gtol": 1e-3, "maxiter": most_steps}
    result = optimize.minimize(objective, 0 * start.mean, jac=True, method="L-BFGS-B", options=options)  # type: ignore[call-overload]
    return -float(result.fun), start.colour(result.x)
