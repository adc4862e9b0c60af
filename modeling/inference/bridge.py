"""The evidence of a model from its posterior draws."""

import numpy as np
from scipy import optimize, special

from idtrail.modeling.inference.density import Density, Floats
from idtrail.modeling.inference.mode import Gaussian


def bridge_sample(density: Density, points: Floats, rng: np.random.Generator) -> tuple[float, float]:
    """The log evidence and its standard error (Meng & Wong 1996; Fruehwirth-Schnatter 2004)."""
    # Points that shaped the normal would flatter it, so the other chains do the comparing.
    fitting, posterior = np.split(points, 2)
    mean = fitting.mean(axis=0)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(fitting.T)))
    normal = Gaussian(mean, axes * np.sqrt(variances.clip(1e-20)))

    def log_ratios(sample: Floats) -> Floats:
        log_normal = -(normal.whiten(sample) ** 2 + np.log(2 * np.pi)).sum(axis=1) / 2 - normal.log_volume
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
