"""Against unmarked 1.5.0's occuFP and crywolf's published fit, on simulated and real surveys."""

import json

import numpy as np
import polars as pl
import pytest

from idtrail.modeling.occupancy import OccupancySpec, fit_occupancy, from_wide
from idtrail.modeling.occupancy.model import Model
from idtrail.tabular import read_table
from support.histories import log_likelihoods, values_of

pytestmark = pytest.mark.extended

YEARS = "C(year) - 1"
# Each fit's formulas, and where each process's coefficients are in unmarked's vector.
USUAL = {"occ": [0, 1], "det": [2], "ver": [3]}
FITS = {
    "homogeneous": ({"occ": "x"}, USUAL | {"fp": [4]}),
    "structured_constant": ({"occ": "x"}, USUAL | {"fp": [4]}),
    "structured_fp_x": ({"occ": "x", "fp": "x"}, USUAL | {"fp": [4, 5]}),
    "structured_fp_w": ({"occ": "~x", "fp": "~ w"}, USUAL | {"fp": [4, 5]}),
    "covariates_missing": ({"occ": "x", "det": "bio + aci", "fp": "aci"}, USUAL | {"det": [2, 4, 5], "fp": [6, 7]}),
    "three_state": ({"occ": "x"}, {"occ": [0, 1], "det": [2], "fp": [3], "cert": [4]}),
    "voles_constant": ({"occ": YEARS}, {"occ": [0, 1, 2], "det": [3], "fp": [4]}),
    "voles_by_year": (
        dict.fromkeys(("occ", "det", "fp"), YEARS),
        {"occ": [0, 1, 2], "det": [3, 4, 5], "fp": [6, 7, 8]},
    ),
    "lynx_2000": ({"occ": "I(forest / 100)"}, USUAL | {"fp": [4]}),
}


def problem(real_data, name):
    reference = json.loads((real_data / "occupancy" / "occufp_mle.json").read_text())["fits"][name]
    table = read_table(real_data / "occupancy" / reference["data"])
    if name == "lynx_2000":
        table = table.filter(year=2000)
    return from_wide(table), OccupancySpec(**FITS[name][0]), reference


@pytest.mark.parametrize("name", FITS)
@pytest.mark.parametrize(("point", "expected"), [("probe", "loglik_at_probe"), ("estimate", "loglik")])
def test_the_likelihood_is_unmarkeds(real_data, name, point, expected):
    table, spec, reference = problem(real_data, name)
    model = Model(table, spec)
    values = values_of(model, {process: np.take(reference[point], at) for process, at in FITS[name][1].items()})
    assert log_likelihoods(model, values) == pytest.approx([reference[expected]] * 2, abs=1e-6, rel=0)


@pytest.mark.parametrize("name", FITS)
def test_each_fit_converges_near_unmarkeds_estimate(real_data, name):
    table, spec, reference = problem(real_data, name)
    fit = fit_occupancy(table, spec)
    assert fit.summary["problem"] is None
    for process, at in FITS[name][1].items():
        errors = fit.parameters.filter(process=process)["mean"].to_numpy() - np.take(reference["estimate"], at)
        assert (np.abs(errors) < np.take(reference["se"], at)).all()
    assert any("No site is known" in warning for warning in fit.summary["warnings"]) == name.startswith("voles")


def test_posterior_means_are_crywolfs(real_data):
    table, spec, reference = problem(real_data, "homogeneous")
    fit, published = fit_occupancy(table, spec), reference["crywolf_published_posterior_means"]
    ours = pl.concat(
        [
            fit.parameters.select(name=pl.format("{} {}", "process", "term"), mean="mean", sd="sd"),
            fit.rates.select(name="quantity", mean="mean", sd="sd"),
        ]
    ).rows_by_key("name", unique=True)
    names = {
        "occ_intercept": "occ Intercept",
        "occ_x": "occ x",
        "det_intercept": "det Intercept",
        "verified_intercept": "ver Intercept",
        "fp_intercept": "fp Intercept",
        "gap": "gap",
        "p10_bar": "false_positive",
    }
    for theirs, value in published.items():
        mean, sd = ours[names[theirs]]
        assert abs(mean - value) < 0.2 * sd
