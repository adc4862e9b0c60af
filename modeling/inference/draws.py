"""Equally weighted posterior draws, and how far to trust them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from idtrail.modeling.inference.density import Flags, Floats, Ints

CHAINS = 4
# Vehtari et al. 2021, for four chains.
MIN_ESS = 400

IMPORTANCE = "importance"
NUTS = "nuts"

# Maps (draw, free) points to the (draw, quantity) values that are wanted.
type Quantities = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Draws:
    """Draws from one density, chain after chain, with the log of its integral where that was needed.

    Importance sampling resamples its proposals, so draws repeat: `origin` says which proposal each is.
    """

    method: str
    values: Floats  # (draw, quantity)
    log_evidence: float = 0.0
    log_evidence_error: float = 0.0
    origin: Ints | None = None
    pareto_k: float | None = None
    divergences: int = 0
    unthinned: Floats | None = None  # All the values that chains gave, if only some were kept

    @functools.cached_property
    def ess(self) -> Floats:
        """The effective sample size of each quantity."""
        size = len(self.values)
        if self.origin is None:
            return self._across_chains(self.values, "ess", size, method="bulk")
        # A point drawn n times adds n squared, not n, to the variance of the sum.
        repeats = np.bincount(self.origin)[self.origin]
        squares = (self.values - self.values.mean(axis=0)) ** 2
        shares = np.divide(squares.sum(axis=0), repeats @ squares, out=np.ones(len(squares.T)), where=self._varies)
        return np.asarray(size * shares)

    @functools.cached_property
    def rhat(self) -> Floats:
        """The rank-normalised R-hat of each quantity; NaN without chains to compare."""
        if self.origin is not None:
            return np.full(len(self.values.T), np.nan)
        # Over many quantities, 250 draws a chain pass 1.01 by chance alone, however well they were thinned.
        return self._across_chains(self.values if self.unthinned is None else self.unthinned, "rhat", np.nan)

    @property
    def _varies(self) -> Flags:
        return np.asarray(np.ptp(self.values, axis=0) > 0)

    def _across_chains(self, values: Floats, statistic: str, if_constant: float, **options: str) -> Floats:
        # Over a second to import, and importance sampling has no chains.
        from arviz_stats.base import array_stats

        result = np.full(len(values.T), float(if_constant))
        chains = values.T.reshape(len(result), CHAINS, -1)
        result[self._varies] = getattr(array_stats, statistic)(chains[self._varies], **options)
        return result


def systematic_resample(probabilities: Floats, size: int, rng: np.random.Generator) -> Ints:
    """Indices in random order, each as near as can be to its expected number of times."""
    edges = np.cumsum(probabilities)
    positions = (np.arange(size) + rng.random()) / size * edges[-1]
    return rng.permutation(np.searchsorted(edges, positions))
