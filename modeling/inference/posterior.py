"""The posterior of one model, or of several averaged by their evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special
from threadpoolctl import ThreadpoolController

from idtrail.modeling.inference.bridge import bridge_sample
from idtrail.modeling.inference.density import Density, Floats, Ints
from idtrail.modeling.inference.diagnostics import Diagnostics, diagnose
from idtrail.modeling.inference.draws import Draws, Quantities, systematic_resample
from idtrail.modeling.inference.importance import importance_sample
from idtrail.modeling.inference.mode import Mode, find_mode
from idtrail.modeling.inference.nuts import nuts_sample
from idtrail.modeling.inference.variational import refine
from idtrail.progress import log

# An alternative this far below the best by Laplace's log evidence is not sampled. That leaves room for
# the approximation to be wrong by a factor of 20,000 before a single draw is at stake.
_HOPELESS = 18.0
# With more free parameters than the first, importance sampling has no hope. With more than the second,
# a dense normal approximation costs NUTS more than it saves.
_MOST_FOR_IMPORTANCE, _MOST_DENSE = 300, 1000
# Finding them takes milliseconds. NumPy's and SciPy's are loaded by now.
_THREAD_POOLS = ThreadpoolController()


@dataclass(frozen=True)
class Alternative:
    """One model, and what is wanted from its draws. `starts` are where to look for further modes, if not at random."""

    density: Density
    quantities: Quantities
    log_prior: float = 0.0
    starts: Sequence[Floats] | None = None


@dataclass(frozen=True)
class Posterior:
    values: Floats  # (draw, quantity)
    source: Ints  # (draw,): the alternative that each draw is from
    probabilities: Floats  # (alternative,)
    diagnostics: Diagnostics


def sample_posterior(
    alternatives: Sequence[Alternative], seed: int, *, draws: int = 4000, force_nuts: bool = False
) -> Posterior:
    """Sample each alternative, and mix the draws by posterior probability.

    This sums a discrete parameter out over the whole likelihood. Sampling the sum directly would mean
    crossing between a spike and a slab, which neither sampler does reliably.
    """
    rng = np.random.default_rng(seed)
    log_priors = np.array([alternative.log_prior for alternative in alternatives])
    # The matrices are small: more threads would only spin, and make rounding depend on the core count.
    with _THREAD_POOLS.limit(limits=1):
        modes = _contenders(alternatives, log_priors, rng)
        sampled = {
            index: _sample(alternatives[index], mode, draws, rng, force_nuts=force_nuts, is_alone=len(modes) == 1)
            for index, mode in modes.items()
        }
    log_evidence = [sampled[i].log_evidence if i in sampled else -np.inf for i in range(len(alternatives))]
    probabilities = special.softmax(log_priors + log_evidence)
    source = systematic_resample(probabilities, draws, rng)
    values = np.empty_like(sampled[source[0]].values)
    for index, part in sampled.items():
        values[source == index] = part.values[source == index]
    return Posterior(
        values, source, probabilities, diagnose([(probabilities[i], sampled[i]) for i in np.unique(source)])
    )


def _contenders(
    alternatives: Sequence[Alternative], log_priors: Floats, rng: np.random.Generator
) -> dict[int, Mode | None]:
    """The alternatives worth sampling, each with its mode unless that would be of no use."""
    if len(alternatives) == 1 and len(alternatives[0].density.start) > _MOST_DENSE:
        return {0: None}
    modes = [find_mode(alternative.density, rng, alternative.starts) for alternative in alternatives]
    laplace = log_priors + [mode.log_evidence for mode in modes]
    return {index: modes[index] for index in np.flatnonzero(laplace > laplace.max() - _HOPELESS).tolist()}


def _sample(
    alternative: Alternative,
    mode: Mode | None,
    size: int,
    rng: np.random.Generator,
    *,
    force_nuts: bool,
    is_alone: bool,
) -> Draws:
    density, quantities = alternative.density, alternative.quantities
    gaussian, rivals = (refine(density, mode.gaussian, rng), mode.rivals) if mode else (None, [])
    # Weights cannot reveal a mode that the proposal never visits.
    is_open = not force_nuts and not rivals and len(density.start) <= _MOST_FOR_IMPORTANCE
    if gaussian and is_open and (draws := importance_sample(density, gaussian, quantities, size, rng)):
        return draws
    if len(density.start) > _MOST_FOR_IMPORTANCE:
        log.info("With %s free parameters this needs NUTS, and may take minutes.", f"{len(density.start):,}")
    points, draws = nuts_sample(density, gaussian, rivals, quantities, size, rng)
    if is_alone:
        return draws
    log_evidence, error = bridge_sample(density, points, rng)
    return replace(draws, log_evidence=log_evidence, log_evidence_error=error)
