import math

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

from idtrail.modeling import ModelSpec
from idtrail.modeling.inference.cache import load_family
from idtrail.modeling.misclassification.model import FAMILY, Model


@pytest.fixture(scope="module")
def family():
    return load_family(FAMILY)[0]


@st.composite
def problems(draw):
    states = list("abcd")[: draw(st.integers(2, 4))]
    study = draw(st.booleans())
    labels = [*states, "coarser", "other"] if study else draw(st.sampled_from([["a", "x"], list("abcdxy")]))
    row = st.fixed_dictionaries(
        {
            "reported": st.sampled_from(labels),
            "verified": st.sampled_from([*states, None, *["other"] * study]),
            "x": st.sampled_from([-3.0, 0.5, 1.0, 40.0]),
            "z": st.integers(1, 4),
            "n": st.integers(0, 5),
            "held": st.booleans(),
        }
    )
    rows = draw(st.lists(row, min_size=1, max_size=25))
    rows = [r for r in rows if not study or r["reported"] in states or r["verified"] in states]
    rows.append({"reported": "a", "verified": "a", "x": 2.0, "z": 5, "n": 10, "held": False})
    assume(len({r["reported"] for r in rows}) > 1 and any(r["n"] for r in rows[:-1]))
    spec = ModelSpec(
        ecology="x",
        classification="z",
        count="n",
        holdout="held",
        states=states,
        study_inclusion=study,
        priors=draw(st.sampled_from(["default", "paper"])),
    )
    return rows, spec, draw(st.sampled_from([(), ("z",)])), draw(st.integers(0, 1000))


def brute_force(rows, spec, states, labels, ecology, classification):
    def chances(coefficients, value):
        odds = [math.exp(intercept + slope * value) for intercept, slope in coefficients]
        return [odd / sum(odds) for odd in odds]

    total = 0
    for row in rows:
        seen = admitted = 0
        for s, state in enumerate(states):
            for k, label in enumerate(labels):
                named = label in spec.states or (row["verified"] is not None and state in spec.states)
                if named or not spec.study_inclusion:
                    chance = chances(ecology, row["x"])[s] * chances(classification[s], row["z"])[k]
                    admitted += chance
                    if label == row["reported"] and (row["held"] or row["verified"] in (None, state)):
                        seen += chance
        total += row["n"] * math.log(seen / admitted)
    return total


def bind(family, rows, spec, included, seed):
    model = Model(pl.DataFrame(rows, infer_schema_length=None), spec)
    alternative = model.alternative(family, included)
    return model, alternative, np.random.default_rng(seed).normal(size=(1, len(alternative.density.start)))


@given(problems())
def test_compiled_density_is_the_brute_force_sum_plus_the_prior(family, problem):
    rows, spec, included, _ = problem
    model, alternative, point = bind(family, *problem)
    coefficients = model.unpack(alternative.quantities(point)[0])
    sds = np.concatenate([prior.sd for prior in model.priors(included).values()])

    expected = brute_force(rows, spec, model.records.states, model.records.labels, **coefficients)
    expected += stats.norm.logpdf(point[0], scale=sds).sum()

    assert alternative.density.logp(point)[0] == pytest.approx(expected, abs=1e-8)
    assert alternative.density.logp_and_gradient(point[0])[0] == pytest.approx(expected, abs=1e-8)


@given(problems())
def test_gradient_matches_finite_differences(family, problem):
    _, alternative, point = bind(family, *problem)
    density, steps = alternative.density, 1e-5 * np.eye(point.size)
    expected = (density.logp(point + steps) - density.logp(point - steps)) / 2e-5
    np.testing.assert_allclose(density.gradients(point)[0], expected, atol=1e-5)


def test_paper_priors_are_independent_normals_in_the_covariates_own_units(family, records):
    model = Model(records, ModelSpec(ecology="rain", classification="experience", priors="paper"))
    sds = np.concatenate([prior.sd for prior in model.priors(("experience",)).values()])
    factor = model.alternative(family, ("experience",)).quantities(np.diag(sds))
    variances = [100, 100, 0, 0, *[1, 1, 1, 1, 0, 0] * 2]
    np.testing.assert_allclose(factor.T @ factor, np.diag(variances), atol=1e-6)


def test_equal_rows_collapse_to_one_cell():
    table = pl.DataFrame({"reported": ["a", "b", "a"] * 100, "verified": ["a", "b", None] * 100})
    assert Model(table, ModelSpec()).cells.count.tolist() == [100, 100, 100]
