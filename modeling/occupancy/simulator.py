"""Surveys with false positives, whose truth is known."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import special

from idtrail.modeling.inference.density import Floats
from idtrail.modeling.occupancy.spec import (
    AUTO,
    DET,
    DETECTED,
    FALSE_SEEN,
    FP,
    METHOD,
    OCC,
    OCCASION,
    RECORDER,
    SITE,
    TRUE_SEEN,
    VER,
    VERIFIED,
    Survey,
)

# Stands where a parameter's process would, for the quantities of `OccupancyFit.rates`.
RATE = "rate"
_SMALLEST_RATE = 1e-6


@dataclass(frozen=True)
class Truth:
    parameters: pl.DataFrame  # process, term, truth
    sites: pl.DataFrame  # site, psi, occupied, false_positive


def simulate_occupancy(survey: Survey | None = None, *, seed: int = 0) -> tuple[pl.DataFrame, Truth]:
    """A row for each occasion, and the truth.

    Surveys that differ only in how much is verified or checked have the same sites for the same seed.
    """
    survey = survey or Survey()
    sites, shape = survey.nsite, (survey.nsite, survey.nocc)
    world, rates, visits, checks = np.random.default_rng(seed).spawn(4)
    x, bio, aci = (_standardised(world.normal(size=size)) for size in (sites, shape, shape))
    psi = special.expit(special.logit(survey.psi) + survey.b1 * x)
    occupied = world.random(sites) < psi
    recorder, effects = world.integers(survey.nrec, size=sites), world.normal(0, survey.sd_recorder, survey.nrec)
    true_rate = special.expit(
        special.logit(survey.p11) + survey.a_bio * bio + survey.a_aci * aci + effects[recorder, None]
    )
    w, false_rate = _false_rates(survey, x, rates)
    true = occupied[:, None] & (world.random(shape) < true_rate)
    false = world.random(shape) < false_rate[:, None]
    # Without checks, the detection rate covers every detection at an occupied site.
    false &= ~occupied[:, None] | bool(survey.frac_confirmed)

    of_sites = pl.DataFrame({SITE: np.arange(1, sites + 1), "x": x, "w": w})
    if survey.sd_recorder:
        of_sites = of_sites.with_columns(pl.Series(RECORDER, recorder + 1))
    auto = {DETECTED: (true | false).astype(np.int64), "bio": bio, "aci": aci}
    table = _occasions(of_sites, AUTO, auto)
    if survey.frac_confirmed:
        is_checked = pl.Series(checks.random(true.size) < survey.frac_confirmed)
        table = table.with_columns(
            pl.when(is_checked).then(pl.Series(seen.ravel().astype(np.int64))).alias(name)
            for name, seen in ((TRUE_SEEN, true), (FALSE_SEEN, false))
        )
    is_verified = visits.random(sites) < survey.frac_verified
    found = occupied[:, None] & (visits.random((sites, survey.nver)) < survey.r11)
    verified = _occasions(of_sites.filter(is_verified), VERIFIED, {DETECTED: found[is_verified].astype(np.int64)})
    truths = {
        (OCC, "Intercept"): special.logit(survey.psi),
        (OCC, "x"): survey.b1,
        (DET, "Intercept"): special.logit(survey.p11),
        (DET, "bio"): survey.a_bio,
        (DET, "aci"): survey.a_aci,
        (DET, "sd(recorder)"): survey.sd_recorder,
        (FP, "w"): survey.conf_effect,
        (VER, "Intercept"): special.logit(survey.r11),
        (RATE, "occupied_share"): occupied.mean(),
        (RATE, "detection"): true_rate.mean(),
        (RATE, "false_positive"): false_rate.mean(),
        (RATE, "verified_detection"): survey.r11,
    }
    table = pl.concat([table, verified], how="diagonal").sort(SITE, maintain_order=True)
    return table, Truth(
        truth_table(truths),
        of_sites.select(SITE).with_columns(psi=psi, occupied=occupied, false_positive=false_rate),
    )


def truth_table(truths: Mapping[tuple[str, str], float]) -> pl.DataFrame:
    rows = [(*key, float(value)) for key, value in truths.items()]
    return pl.DataFrame(rows, ["process", "term", "truth"], orient="row")


def _false_rates(survey: Survey, x: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The lookalike's abundance `w`, and each site's chance of a false positive."""
    noise, spread = rng.normal(size=(2, len(x)))
    if survey.p10_conc:
        rate = rng.beta(survey.p10_conc * survey.p10, survey.p10_conc * (1 - survey.p10), len(x))
    else:
        rate = special.expit(special.logit(survey.p10) + survey.sigma_p10 * spread)
    if not survey.conf_effect:
        return np.zeros(len(x)), rate
    w = survey.conf_cor * x + np.sqrt(1 - survey.conf_cor**2) * noise
    return w, special.expit(special.logit(rate.clip(_SMALLEST_RATE, 1 - _SMALLEST_RATE)) + survey.conf_effect * w)


def _occasions(sites: pl.DataFrame, method: str, columns: Mapping[str, NDArray[Any]]) -> pl.DataFrame:
    """From arrays of (site, occasion)."""
    site, occasion = np.indices(columns[DETECTED].shape).reshape(2, -1)
    own = {METHOD: pl.repeat(method, len(site), dtype=pl.String, eager=True), OCCASION: occasion + 1}
    table = pl.DataFrame(own | {name: values.ravel() for name, values in columns.items()})
    return sites[site].hstack(table).select(SITE, *own, DETECTED, pl.exclude(SITE, *own, DETECTED))


def _standardised(values: Floats) -> Floats:
    return np.asarray((values - values.mean()) / values.std(ddof=1))
