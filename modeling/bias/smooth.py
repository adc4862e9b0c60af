"""A penalised logistic regression on each covariate and its square, which steadies trees where records are few."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from idtrail.modeling.bias.places import Floats

# In presences. A square is scaled down, so that a curve needs more evidence than a slope.
PENALTY, _SQUARE_SCALE = 10.0, 0.35
_MOST_DEVIATIONS, _MOST_CLASSES, _MOST_STEPS = 4, 30, 30


@dataclass(frozen=True)
class Smooth:
    """Beyond `bounds`, the range that it was fitted to, a covariate's effect stays level, as a tree's does."""

    bounds: tuple[Floats, Floats]
    mean: Floats
    sd: Floats
    classes: dict[int, Floats]
    slopes: Floats

    def predict(self, values: Floats) -> Floats:
        return np.asarray(expit(self.terms(values) @ self.slopes))

    def terms(self, values: Floats) -> Floats:
        scaled = ((values.clip(*self.bounds) - self.mean) / self.sd).clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        scaled = np.delete(scaled, list(self.classes), axis=1)
        flags = [values[:, [at]] == codes for at, codes in self.classes.items()]
        return np.hstack([np.ones((len(values), 1)), scaled, _SQUARE_SCALE * (scaled**2 - 1), *flags])


def fit_smooth(values: Floats, presence: Floats, weight: Floats, is_categorical: Sequence[bool]) -> Smooth:
    """Newton's method, with each step halved until it helps. Only a covariate's commonest classes get an effect."""
    mean = np.average(values, axis=0, weights=weight)
    sd = np.sqrt(np.average((values - mean) ** 2, axis=0, weights=weight))
    classes = {
        int(at): np.argsort(-np.bincount(values[:, at].astype(np.int64), weight))[:_MOST_CLASSES].astype(float)
        for at in np.flatnonzero(is_categorical)
    }
    bounds = values.min(axis=0), values.max(axis=0)
    smooth = Smooth(bounds, mean, np.where(bounds[0] < bounds[1], sd, 1), classes, np.empty(0))
    terms = smooth.terms(values)
    slopes, penalty = np.zeros(terms.shape[1]), np.append(0, np.full(terms.shape[1] - 1, PENALTY))

    def loss(slopes: Floats) -> float:
        logit = terms @ slopes
        return float(weight @ np.logaddexp(0, logit) - presence @ logit + penalty @ slopes**2 / 2)

    for _ in range(_MOST_STEPS):
        chance = expit(terms @ slopes)
        curvature = (terms.T * (weight * chance * (1 - chance))) @ terms + np.diag(penalty)
        step = np.linalg.solve(curvature, terms.T @ (presence - weight * chance) - penalty * slopes)
        while np.abs(step).max() > 0.5 and loss(slopes + step) > loss(slopes):
            step /= 2
        slopes = slopes + step
        if np.abs(step).max() < 1e-3:
            break
    return replace(smooth, slopes=slopes)
