"""The likelihood against sums over every hidden state, written out occasion by occasion."""

import itertools

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import integrate, stats
from scipy.special import expit, log_expit

from idtrail.errors import TooFewRecordsError
from idtrail.modeling.inference.cache import load_family
from idtrail.modeling.occupancy import OccupancySpec, Survey, simulate_occupancy
from idtrail.modeling.occupancy.model import FAMILY, Model
from idtrail.modeling.occupancy.sampling import alternative
from support.histories import log_likelihoods, values_of

COEFFICIENTS = {"occ": [0.3, -0.7], "det": [0.9, 0.4], "fp": [-1.6, -0.3], "ver": [0.2], "cert": [-0.4]}
RECORDERS = {"a": 0.5, "b": -0.2, "c": 0.1}
SPEC = {"occ": "x", "det": "t", "fp": "t"}


def random_survey(design, seed):
    """Few values of the occasion covariate, so that some occasions collapse, and unequal effort."""
    rng = np.random.default_rng(seed)
    rows = []
    for site in range(8):
        for _ in range(rng.integers(1, 4)):
            row = {"site": site, "x": site % 3, "t": rng.integers(3), "recorder": "abc"[site % 3], "method": "auto"}
            true, false = int(rng.random() < 0.25), int(rng.random() < 0.3)
            row |= {"count": rng.integers(1, 3), "detected": true | false}
            if design == "confirmation" and (rng.random() < 0.5 or not rows):
                row |= {"true_seen": true, "false_seen": false}
            if design == "three-state":
                row["detected"] += true
            rows.append(row)
        if site % 2:
            rows.append({"site": site, "method": "verified", "count": 1, "detected": int(rng.random() < 0.4)})
    return pl.DataFrame(rows, infer_schema_length=None)


def bernoulli(result, chance):
    return chance if result else 1 - chance


def occasion_probability(row, z, design, det_effect, fp_effect):
    if row["method"] == "verified":
        return bernoulli(row["detected"], z * expit(COEFFICIENTS["ver"][0]))
    p = expit(np.dot(COEFFICIENTS["det"], [1, row["t"]]) + RECORDERS[row["recorder"]] + det_effect)
    f = expit(np.dot(COEFFICIENTS["fp"], [1, row["t"]]) + fp_effect) * (design != "none")
    if design == "confirmation":
        return sum(
            bernoulli(true, z * p) * bernoulli(false, f)
            for true, false in itertools.product((0, 1), repeat=2)
            if true | false == row["detected"]
            and row["true_seen"] in (None, true)
            and row["false_seen"] in (None, false)
        )
    if design == "three-state":
        b = expit(COEFFICIENTS["cert"][0])
        return ((1 - p, p * (1 - b), p * b) if z else (1 - f, f, 0))[row["detected"]]
    return bernoulli(row["detected"], p if z else f)


def brute_force(table, design, det_sd=0.0, fp_sd=0.0):
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    total = 0
    for rows in table.partition_by("site"):
        psi, chance = expit(np.dot(COEFFICIENTS["occ"], [1, rows["x"][0]])), 0
        for z in (0, 1):
            history = np.outer(weights, weights) / (2 * np.pi)
            for row in rows.to_dicts():
                history *= occasion_probability(row, z, design, det_sd * nodes[:, None], fp_sd * nodes) ** row["count"]
            chance += bernoulli(z, psi) * history.sum()
        total += np.log(chance)
    return total


@pytest.mark.parametrize(
    ("design", "det_sd", "fp_sd"),
    [
        ("multiple-methods", 0, 0),
        ("multiple-methods", 0.6, 1.1),
        ("confirmation", 0, 0),
        ("confirmation", 0, 1.1),
        ("confirmation", 0.8, 0),
        ("three-state", 0, 0),
        ("three-state", 0, 0.9),
        ("none", 0, 0),
    ],
)
@settings(max_examples=5)
@given(seed=st.integers(0, 10**6))
def test_each_design_matches_enumeration(design, det_sd, fp_sd, seed):
    table = random_survey(design, seed)
    formulas = SPEC | {"fp": "none"} if design == "none" else SPEC
    spec = OccupancySpec(**formulas, three_state=design == "three-state", random_det=det_sd > 0, random_fp=fp_sd > 0)
    try:
        model = Model(table, spec)
    except TooFewRecordsError:
        assume(False)
    sds = {("det", "sd(site)"): det_sd, ("fp", "sd(site)"): fp_sd, ("det", "sd(recorder)"): 0.7}
    values = values_of(model, COEFFICIENTS, {key: sd for key, sd in sds.items() if sd}, list(RECORDERS.values()))
    expected = brute_force(table, design, det_sd, fp_sd)
    assert log_likelihoods(model, values, max(det_sd, fp_sd) * 2) == pytest.approx([expected] * 2, abs=1e-7, rel=0)


@pytest.mark.parametrize("sd", [0.05, 1, 3, 8])
@pytest.mark.parametrize("occasions", [2, 20, 2000])
def test_the_quadrature_holds_at_the_largest_sd_that_it_is_laid_out_for(occasions, sd):
    """Occupancy is all but ruled out, so that the integral is the whole likelihood."""
    shares = (0, 0.05, 0.15, 0.5, 1) if sd >= 1 else (0.1, 0.12, 0.5 if occasions == 2 else 0.15)
    for detections in {round(share * occasions) for share in shares}:
        if sd == 1 and detections == occasions == 2000:
            continue  # Its effect would lie over 7 sds out, where the rule ends.
        counts = [detections, occasions - detections, 1, 1]
        table = pl.DataFrame({"site": [1, 1, 2, 2], "detected": [1, 0, 1, 0], "count": counts})
        model = Model(table, OccupancySpec(random_fp=True))
        values = values_of(model, {"occ": [-3000], "det": [1], "fp": [-2]}, {("fp", "sd(site)"): sd})
        expected = integral(detections, occasions, sd) + integral(1, 2, sd)
        assert log_likelihoods(model, values, sd) == pytest.approx([expected] * 2, abs=1e-5, rel=0)


def integral(detections, occasions, sd):
    """By Simpson's rule, on a grid that is far finer and wider."""
    effect = np.linspace(-12, 12, 20001)
    logits = -2 + sd * effect
    logs = detections * log_expit(logits) + (occasions - detections) * log_expit(-logits) + stats.norm.logpdf(effect)
    return np.log(integrate.simpson(np.exp(logs - logs.max()), x=effect)) + logs.max()


def test_the_gradient_is_that_of_the_density():
    table = simulate_occupancy(Survey(nsite=40, nocc=5, frac_confirmed=0.4, sd_recorder=0.5))[0]
    model = Model(table, OccupancySpec(occ="x", det="bio", fp="aci", random_fp=True))
    density = alternative(model, load_family(FAMILY)[0], 3).density
    point = density.start + np.random.default_rng(0).normal(0, 0.3, len(density.start))
    steps = 1e-5 * np.eye(len(point))
    slopes = (density.logp(point + steps) - density.logp(point - steps)) / 2e-5
    np.testing.assert_allclose(density.logp_and_gradient(point)[1], slopes, atol=1e-5)


def test_equal_sites_are_counted_once():
    table = simulate_occupancy(Survey(nsite=2000, nocc=4, frac_verified=0))[0]
    sites, weights = Model(table, OccupancySpec()).tallies.collapsed(np.ones(2000))
    assert (len(sites), weights.sum()) == (5, 2000)
