"""Setting and checking the priors."""

import numpy as np
import polars as pl
from scipy import special

from idtrail.errors import InputError
from idtrail.modeling.inference.density import Floats
from idtrail.modeling.occupancy.model import Model
from idtrail.modeling.occupancy.resimulation import resimulate
from idtrail.modeling.occupancy.spec import DETECTED, OccupancySpec
from idtrail.modeling.outputs import describe

_QUANTILES = 2000


def gap_prior(true: int, false: int, *, psi: float, p11: float) -> dict[str, float]:
    """`gap_mean` and `gap_sd`, from how many reviewed detections were true and how many false.

    `psi` and `p11` are guesses at occupancy and detection. The review must be of other data than those fitted.
    """
    if min(true, false) < 0 or not (0 < psi < 1 and 0 < p11 < 1):
        raise InputError("The counts must be zero or more, and psi and p11 above 0 and below 1.")
    precision = special.betaincinv(1 + true, 1 + false, (np.arange(_QUANTILES) + 0.5) / _QUANTILES)
    # precision * (psi p + (1 - psi) f) = psi (p - f) / (1 - f) is a quadratic in f, with one root below p.
    a, c = precision * (1 - psi), psi * p11 * (1 - precision)
    b = a + psi * (1 - precision * p11)
    gaps = special.logit(p11) - special.logit(2 * c / (b + np.sqrt(b * b - 4 * a * c)))
    return {"gap_mean": float(gaps.mean()), "gap_sd": float(gaps.std())}


def prior_check(table: pl.DataFrame, spec: OccupancySpec, draws: int = 200) -> pl.DataFrame:
    """The shares of sites and of occasions with a detection: `observed`, and what the priors expect of this survey."""
    model, rng = Model(table, spec), np.random.default_rng(spec.seed)
    count = model.occasions.count.astype(np.int64)
    site = np.repeat(model.occasions.site, count)

    def shares(detected: Floats) -> list[float]:
        return [len(np.unique(site[detected > 0])) / model.is_surveyed.sum(), (detected > 0).mean()]

    tables = (resimulate(model, model.draw_prior(rng), rng)[0] for _ in range(draws))
    expected = describe(np.array([shares(each[DETECTED].to_numpy()) for each in tables]))
    observed = shares(np.repeat(1.0 * model.occasions.detected, count))
    return pl.DataFrame({"share_of": ["sites", "occasions"], "observed": observed} | expected)
