"""The posterior of one model, or of several averaged by their evidence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special
from threadpoolctl import threadpool_limits

from idtrail.modeling.inference.density import Density, Floats, Ints
from idtrail.modeling.inference.diagnostics import Diagnostics, diagnose
from idtrail.modeling.inference.draws import DRAWS, Draws, systematic_resample
from idtrail.modeling.inference.importance import importance_sample
from idtrail.modeling.inference.mode import Mode, find_mode
from idtrail.modeling.inference.nuts import nuts_sample
from idtrail.modeling.inference.variational import refine

# An alternative this far below the best by Laplace's log evidence is not sampled. That leaves room for
# the approximation to be wrong by a factor of 20,000 before a single draw is at stake.
_HOPELESS = 18.0


@dataclass(frozen=True)
class Alternative:
    """One model. `quantities` maps (draw, free) points to the (draw, quantity) values that are wanted."""

    density: Density
    quantities: Callable[[Floats], Floats]
    log_prior: float = 0.0


@dataclass(frozen=True)
class Posterior:
    values: Floats  # (draw, quantity)
    source: Ints  # (draw,): the alternative that each draw is from
    probabilities: Floats  # (alternative,)
    diagnostics: Diagnostics


def sample_posterior(alternatives: Sequence[Alternative], seed: int, *, force_nuts: bool = False) -> Posterior:
    """Sample each alternative, and mix the draws by posterior probability.

    This sums a discrete parameter out over the whole likelihood. Sampling the sum directly would mean
    crossing between a spike and a slab, which neither sampler does reliably.
    """
    rng = np.random.default_rng(seed)
    log_priors = np.array([alternative.log_prior for alternative in alternatives])
    # The matrices are small: more threads would only spin, and make rounding depend on the core count.
    with threadpool_limits(1):
        modes = [find_mode(alternative.density, rng) for alternative in alternatives]
        laplace = log_priors + [mode.log_evidence for mode in modes]
        sampled = {
            index: _sample(alternatives[index], modes[index], rng, force_nuts)
            for index in np.flatnonzero(laplace > laplace.max() - _HOPELESS).tolist()
        }
    log_evidence = [sampled[i].log_evidence if i in sampled else -np.inf for i in range(len(alternatives))]
    probabilities = special.softmax(log_priors + log_evidence)
    source = systematic_resample(probabilities, rng)
    return Posterior(
        values=np.array([sampled[source[draw]].values[draw] for draw in range(DRAWS)]),
        source=source,
        probabilities=probabilities,
        diagnostics=diagnose([(probabilities[i], sampled[i]) for i in np.unique(source)]),
    )


def _sample(alternative: Alternative, mode: Mode, rng: np.random.Generator, force_nuts: bool) -> Draws:
    density, quantities = alternative.density, alternative.quantities
    gaussian = refine(density, mode.gaussian, rng)
    # Weights cannot reveal a mode that the proposal never visits.
    draws = None if force_nuts or mode.rivals else importance_sample(density, gaussian, quantities, rng)
    return draws or nuts_sample(density, gaussian, mode.rivals, quantities, rng)
