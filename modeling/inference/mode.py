"""Posterior modes, and normal approximations around them."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize

from idtrail.errors import FitError
from idtrail.modeling.inference.density import Density, Floats

_EXTRA_STARTS = 3
# A second mode this far below the best in log density holds too little mass to matter.
_NEGLIGIBLE_MODE = 8.0
_STEP = 1e-5
_SCOUTING_BLOCKS = 6


@dataclass(frozen=True)
class Gaussian:
    """The distribution of `mean + factor @ u` for standard normal u."""

    mean: Floats
    factor: Floats

    @classmethod
    def from_precision(cls, mean: Floats, precision: Floats) -> "Gaussian":
        """Directions that curve the wrong way, or not at all, still get a finite width."""
        values, vectors = np.linalg.eigh((precision + precision.T) / 2)
        return cls(mean, vectors / np.sqrt(np.abs(values).clip(1e-10)))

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


def find_mode(density: Density, rng: np.random.Generator, extra_starts: int = _EXTRA_STARTS) -> Mode:
    size = len(density.start)
    if density.block_count >= 2 * _SCOUTING_BLOCKS:
        # The search takes hundreds of steps, and a few blocks do for all but the last of them.
        rough = find_mode(density.thinned(_SCOUTING_BLOCKS), rng, extra_starts)
        peaks = [
            _climb(density, Gaussian(start, rough.gaussian.factor)) for start in (rough.gaussian.mean, *rough.rivals)
        ]
    else:
        starts = [density.start, *(density.start + rng.normal(size=(extra_starts, size)))]
        peaks = [_climb(density, Gaussian(start, np.eye(size))) for start in starts]
    peaks = [peak for peak in peaks if np.isfinite(peak[0])]
    if not peaks:
        raise FitError("The model gives these records no finite probability. Look for extreme covariates.")
    height, point = max(peaks, key=lambda peak: peak[0])
    steps = _STEP * np.eye(size)
    precision = (density.gradients(point - steps) - density.gradients(point + steps)) / (2 * _STEP)
    gaussian = Gaussian.from_precision(point, precision)
    rivals = [
        other
        for other_height, other in peaks
        if other_height > height - _NEGLIGIBLE_MODE and np.linalg.norm(gaussian.whiten(other)) > 1
    ]
    return Mode(gaussian, height + gaussian.log_volume + size / 2 * np.log(2 * np.pi), rivals)


def _climb(density: Density, start: Gaussian) -> tuple[float, Floats]:
    """The height and place of a peak, sought from the mean of `start` in the space that it whitens."""

    def objective(standard: Floats) -> tuple[float, Floats]:
        logp, gradient = density.logp_and_gradient(start.colour(standard))
        return -logp, -gradient @ start.factor

    options = {"maxcor": 30, "ftol": 1e-12, "gtol": 1e-3, "maxiter": 2000}
    result = optimize.minimize(objective, 0 * start.mean, jac=True, method="L-BFGS-B", options=options)  # type: ignore[call-overload]
    return -float(result.fun), start.colour(result.x)
