"""Equally weighted posterior draws, and how far to trust them."""

import functools
from dataclasses import dataclass

import numpy as np
from arviz_stats.base import array_stats

from idtrail.modeling.inference.density import Floats, Ints

CHAINS = 4
DRAWS = 4000

IMPORTANCE = "importance"
NUTS = "nuts"


@dataclass(frozen=True)
class Draws:
    """`DRAWS` draws from one density, chain after chain, with the log of its integral.

    Importance sampling resamples its proposals, so draws repeat: `origin` says which proposal each is.
    """

    method: str
    values: Floats  # (draw, quantity)
    log_evidence: float
    log_evidence_error: float
    origin: Ints | None = None
    pareto_k: float | None = None
    divergences: int = 0

    @functools.cached_property
    def ess(self) -> Floats:
        """The effective sample size of each quantity."""
        values = self.values
        varies = np.ptp(values, axis=0) > 0
        ess = np.full(values.shape[1], float(DRAWS))
        if self.origin is None:
            ess[varies] = array_stats.ess(_by_chain(values[:, varies]), method="bulk")
        else:
            # A point drawn n times adds n squared, not n, to the variance of the sum.
            repeats = np.bincount(self.origin)[self.origin]
            squares = (values[:, varies] - values[:, varies].mean(axis=0)) ** 2
            ess[varies] = DRAWS * squares.sum(axis=0) / (repeats @ squares)
        return ess

    @property
    def rhat(self) -> Floats:
        """The rank-normalised R-hat of each quantity; NaN without chains to compare."""
        values = self.values
        rhat = np.full(values.shape[1], np.nan)
        if self.origin is None:
            varies = np.ptp(values, axis=0) > 0
            rhat[varies] = array_stats.rhat(_by_chain(values[:, varies]))
        return rhat


def systematic_resample(probabilities: Floats, rng: np.random.Generator) -> Ints:
    """`DRAWS` indices in random order, each as near as can be to its expected number of times."""
    edges = np.cumsum(probabilities)
    positions = (np.arange(DRAWS) + rng.random()) / DRAWS * edges[-1]
    return rng.permutation(np.searchsorted(edges, positions))


def _by_chain(values: Floats) -> Floats:
    return values.T.reshape(values.shape[1], CHAINS, DRAWS // CHAINS)
