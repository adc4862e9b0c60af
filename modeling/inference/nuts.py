"""NUTS through nutpie, for posteriors that importance sampling cannot reach."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize, special, stats

from idtrail.errors import FitError
from idtrail.modeling.inference.density import Density, Floats
from idtrail.modeling.inference.draws import CHAINS, DRAWS, NUTS, Draws
from idtrail.modeling.inference.mode import Gaussian

_TUNING_DRAWS = 500
# Shorter steps cure the few divergences that steep walls cause, at two or three times the cost.
_TARGET_ACCEPTANCES = (0.85, 0.99)


def nuts_sample(
    density: Density,
    gaussian: Gaussian,
    other_starts: list[Floats],
    quantities: Callable[[Floats], Floats],
    rng: np.random.Generator,
) -> Draws:
    """Sample in the space that `gaussian` whitens. Chains start in turn near its mean and `other_starts`."""
    centres = [np.zeros_like(gaussian.mean), *map(gaussian.whiten, other_starts)] * CHAINS
    for target_acceptance in _TARGET_ACCEPTANCES:
        chains = [_chain(density, gaussian, centre, target_acceptance, rng) for centre in centres[:CHAINS]]
        divergences = sum(count for _, count in chains)
        if not divergences:
            break
    points = gaussian.colour(np.concatenate([standard for standard, _ in chains]))
    log_evidence, error = _bridge_sample(density, points, rng)
    return Draws(NUTS, quantities(points), log_evidence, error, divergences=divergences)


def _chain(
    density: Density, gaussian: Gaussian, centre: Floats, target_acceptance: float, rng: np.random.Generator
) -> tuple[Floats, int]:
    """One chain's whitened draws and divergences. The density holds the GIL, so threads would not help."""
    # Two seconds to import, and most fits never come here.
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    def logp_and_gradient(standard: Floats) -> tuple[float, Floats]:
        logp, gradient = density.logp_and_gradient(gaussian.colour(standard))
        return logp, gradient @ gaussian.factor

    size = len(centre)
    model = from_pyfunc(
        ndim=size,
        make_logp_fn=lambda: logp_and_gradient,
        make_expand_fn=lambda *_: lambda standard: {"standard": standard.copy()},
        expanded_dtypes=[np.dtype(np.float64)],
        expanded_shapes=[(size,)],
        expanded_names=["standard"],
        make_initial_point_fn=lambda seed: centre + np.random.default_rng(seed).uniform(-1, 1, size),
    )
    try:
        trace: Any = nutpie.sample(
            model,
            draws=DRAWS // CHAINS,
            tune=_TUNING_DRAWS,
            chains=1,
            cores=1,
            seed=int(rng.integers(2**63)),
            target_accept=target_acceptance,
            save_warmup=False,
            progress_bar=False,
        )
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        raise FitError(f"The sampler failed ({cause}). Look for extreme covariates.") from error
    return trace.posterior["standard"].values[0], int(trace.sample_stats["diverging"].sum())


def _bridge_sample(density: Density, points: Floats, rng: np.random.Generator) -> tuple[float, float]:
    """The log evidence and its standard error (Meng & Wong 1996; Fruehwirth-Schnatter 2004)."""
    # Points that shaped the normal would flatter it, so the other chains do the comparing.
    fitting, posterior = np.split(points, 2)
    mean = fitting.mean(axis=0)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(fitting.T)))
    normal = Gaussian(mean, axes * np.sqrt(variances.clip(1e-20)))

    def log_ratios(sample: Floats) -> Floats:
        log_normal = stats.norm.logpdf(normal.whiten(sample)).sum(axis=1) - normal.log_volume
        return np.asarray(np.nan_to_num(density.logp(sample) - log_normal, nan=-np.inf), dtype=np.float64)

    at_posterior = log_ratios(posterior)
    at_normal = log_ratios(normal.colour(rng.normal(size=posterior.shape)))

    def overlaps(log_evidence: float) -> tuple[Floats, Floats]:
        return special.log_expit(at_normal - log_evidence), special.log_expit(log_evidence - at_posterior)

    def imbalance(log_evidence: float) -> float:
        of_normal, of_posterior = overlaps(log_evidence)
        return float(special.logsumexp(of_normal) - special.logsumexp(of_posterior))

    low, high = at_posterior.min(), max(at_posterior.max(), at_normal.max())
    log_evidence = optimize.brentq(imbalance, min(low, at_normal.max()) - 50, high + 50)
    shares = [special.softmax(overlap) for overlap in overlaps(log_evidence)]
    return log_evidence, float(np.sqrt(sum(share @ share for share in shares)))
