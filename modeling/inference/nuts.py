"""NUTS through nutpie, for posteriors that importance sampling cannot reach."""

from collections.abc import Callable
from typing import Any

import numpy as np

from idtrail.errors import FitError
from idtrail.modeling.inference.density import Density, Floats
from idtrail.modeling.inference.diagnostics import diagnose
from idtrail.modeling.inference.draws import CHAINS, NUTS, Draws, Quantities
from idtrail.modeling.inference.mode import Gaussian
from idtrail.progress import log, progress

# Adaptation is diagonal. On 2,200 parameters the low-rank kind was four times slower, and its chains disagreed.
_TUNING_DRAWS = 300
# Shorter steps cure the few divergences that steep walls cause, at two or three times the cost.
_TARGET_ACCEPTANCE, _CAREFUL_ACCEPTANCE = 0.85, 0.98


def nuts_sample(
    density: Density,
    gaussian: Gaussian | None,
    other_starts: list[Floats],
    quantities: Quantities,
    size: int,
    rng: np.random.Generator,
) -> tuple[Floats, Draws]:
    """Points, chain after chain, and their draws. A run that fails its checks is repeated with more care.

    They are drawn in the space that `gaussian` whitens, where chains start in turn near its mean and
    `other_starts`.
    """
    function: Callable[[Floats], tuple[float, Floats]]
    function, starts = density.logp_and_gradient, [density.start]
    if gaussian:
        starts = [gaussian.whiten(start) for start in (gaussian.mean, *other_starts)]
        function = _whitened(density, gaussian)
    target, thinning = _TARGET_ACCEPTANCE, 1
    while True:
        chains, length = [], thinning * size // CHAINS
        with progress("Sampling", CHAINS, "chains") as advance:
            for start in (starts * CHAINS)[:CHAINS]:
                chains.append(_chain(function, start, rng, draws=length, target_accept=target))
                advance(1)
        points = np.concatenate([chain for chain, _ in chains])
        points = gaussian.colour(points) if gaussian else points
        values, divergences = quantities(points), sum(count for _, count in chains)
        draws = Draws(NUTS, values[::thinning].copy(), divergences=divergences, unthinned=values)
        problem = diagnose([(1.0, draws)]).problem
        if draws.divergences and target != _CAREFUL_ACCEPTANCE:
            target = _CAREFUL_ACCEPTANCE
        elif problem and not draws.divergences and thinning == 1:
            thinning = 3
        else:
            break
        log.info("%s Sampling again, with more care.", problem)
    return points[::thinning], draws


def explore(density: Density, rng: np.random.Generator) -> Floats:
    """The points of one short chain: unchecked, and good only for rough estimates."""
    return _chain(density.logp_and_gradient, density.start, rng, draws=500, maxdepth=7)[0]


def _whitened(density: Density, gaussian: Gaussian) -> Callable[[Floats], tuple[float, Floats]]:
    def logp_and_gradient(standard: Floats) -> tuple[float, Floats]:
        logp, gradient = density.logp_and_gradient(gaussian.colour(standard))
        return logp, gradient @ gaussian.factor

    return logp_and_gradient


def _chain(
    function: Callable[[Floats], tuple[float, Floats]], start: Floats, rng: np.random.Generator, **settings: Any
) -> tuple[Floats, int]:
    """One chain's draws and divergences. The density holds the GIL, so threads would not help."""
    # Two seconds to import, and most fits never come here.
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    size = len(start)
    model = from_pyfunc(
        ndim=size,
        make_logp_fn=lambda: function,
        make_expand_fn=lambda *_: lambda point: {"point": point.copy()},
        expanded_dtypes=[np.dtype(np.float64)],
        expanded_shapes=[(size,)],
        expanded_names=["point"],
        make_initial_point_fn=lambda seed: start + np.random.default_rng(seed).uniform(-1, 1, size),
    )
    try:
        trace: Any = nutpie.sample(
            model,
            tune=_TUNING_DRAWS,
            chains=1,
            cores=1,
            seed=int(rng.integers(2**63)),
            save_warmup=False,
            progress_bar=False,
            **settings,
        )
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        raise FitError(f"The sampler failed ({cause}). Look for extreme covariates.") from error
    return trace.posterior["point"].values[0], int(trace.sample_stats["diverging"].sum())
