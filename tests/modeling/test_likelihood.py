import copy
import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

from idtrail.modeling import MODELS, POOLED_MODELS, ModelSpec, fit_misclassification, simulate_records
from idtrail.modeling.inference.cache import load_family
from idtrail.modeling.inference.mode import find_mode
from idtrail.modeling.inference.posterior import Alternative, sample_posterior
from idtrail.modeling.misclassification import model as model_module
from idtrail.modeling.misclassification.model import FAMILY, Model


@pytest.fixture(scope="module")
def family():
    return load_family(FAMILY)[0]


@st.composite
def problems(draw, model):
    states = list("abcd")[: draw(st.integers(2, 4))]
    study, is_pooled = draw(st.booleans()), model in POOLED_MODELS
    labels = [*states, "coarser", "other"] if study else draw(st.sampled_from([["a", "x"], list("abcdxy")]))
    named = st.sampled_from([*states, *["other"] * study])
    row = st.fixed_dictionaries(
        {
            "reported": st.sampled_from(labels),
            "verified": st.none() | named,
            "x": st.sampled_from([-3.0, 0.5, 1.0, 40.0]),
            "z": st.integers(1, 4),
            "n": st.integers(0, 5),
            "held": st.booleans(),
            "votes": st.lists(named, max_size=4).map("|".join),
            "revised": st.none() | named,
            "revised_alone": st.booleans(),
            "expert": st.booleans(),
            "area": st.sampled_from(["north", "south"]),
            "who": st.sampled_from(["p", "q", None]),
            "scores": st.none() | st.lists(st.sampled_from([None, 0, 1e-4, 0.3, 1]), min_size=5, max_size=5),
            "score_trained": st.sampled_from([False, False, False, True]),
        }
    )
    rows = draw(st.lists(row, min_size=1, max_size=25))
    rows = [r for r in rows if not study or r["reported"] in states or r["verified"] in states]
    rows.append({"reported": "a", "verified": "a", "x": 2.0, "z": 5, "n": 10, "held": False})
    rows[-1] |= {"votes": "a", "revised": None, "revised_alone": False, "expert": False, "area": "north", "who": "p"}
    rows[-1] |= {"scores": [0.9, 0.1, None, None, None], "score_trained": False}
    assume(len({r["reported"] for r in rows}) > 1 and any(r["n"] for r in rows[:-1]))
    if model in ("constant", "main"):  # These refuse a state that no record is verified as.
        rows += [rows[-1] | {"verified": state, "n": 1} for state in states[1:]]
    for row in rows:
        given = row.pop("scores", None) or [None] * 5
        row |= {f"score_{name}": score for name, score in zip([*"abcd", "other"], given, strict=True)}
    spec = ModelSpec(
        model=model,
        ecology="x",
        classification="z",
        count="n",
        holdout="held",
        states=states,
        study_inclusion=study,
        priors=draw(st.sampled_from(["default", "default" if is_pooled else "paper"])),
        region=draw(st.sampled_from([None, "area"])) if is_pooled else None,
        observer=draw(st.sampled_from([None, "who"])) if is_pooled else None,
    )
    return rows, spec, draw(st.sampled_from([(), ("z", "scores")])), draw(st.integers(0, 1000))


def brute_force(rows, spec, model, values):
    states, labels = model.records.states, model.records.labels
    rows = [
        row | {"votes": row["votes"].split("|") if row["votes"] and spec.model in POOLED_MODELS else []} for row in rows
    ]

    rows = [row | {"basis": [*x, *x**2]} for row, x in zip(rows, model.x[1:].T, strict=True)]

    def chances(coefficients, process, row, extra):
        covariates = row | {"Intercept": 1, f"area[{row['area']}]": 1}
        logits = coefficients @ [covariates.get(name, 0) for name in model.designs[process].names] + extra
        return np.exp(logits) / np.exp(logits).sum()

    total, resolved = 0, resolved_share(rows, spec)
    for row in rows:
        seen = admitted = of_label = 0
        ratios = score_ratios(row, rows, spec, states, values["scores"]) if spec.model == "fused" else {}
        floored = {state: 0.01 + score for state, score in scores_of(row, states).items() if spec.model == "score"}
        carelessness = dict(zip(model.records.observers, values["observer"], strict=False)).get(row["who"], 0)
        for s, state in enumerate(states):
            extra = [carelessness * (state in labels and label not in (state, "coarser")) for label in labels]
            of_labels = chances(values["classification"][s], "classification", row, extra)
            for label, chance in zip(labels, of_labels * chances(values["ecology"], "ecology", row, 0)[s], strict=True):
                way_in = 1
                if spec.study_inclusion and label not in spec.states:
                    way_in = (state in spec.states) * (resolved if row["votes"] else row["verified"] is not None)
                weight = chance * floored.get(state, 1)
                admitted += weight * way_in
                if way_in and label == row["reported"]:
                    of_label += weight
                    rest = chance_of_the_rest(row, state, states, special.expit(values["testimony"]))
                    seen += weight * rest * ratios.get(state, 1)
        total += row["n"] * (math.log(of_label / admitted) / model.dispersion + math.log(seen / of_label))
    return total


def scores_of(row, states):
    has_scores = any(value is not None for name, value in row.items() if name[:-1] == "score_" or name == "score_other")
    return {state: row[f"score_{state}"] or 0 for state in states if has_scores and not row["score_trained"]}


def score_ratios(row, rows, spec, states, weights):
    """How much likelier the row's scores are under each state than among reviewed records with its label."""

    def teaches(each):
        return scores_of(each, states) and each["n"] and not each["held"] and (each["verified"] or each["votes"])

    def chances(each):
        is_named = each["reported"] in spec.states
        alike = [other for other in rows if scores_of(other, states) and other["reported"] == each["reported"]]
        counts, basis = np.array([other["n"] for other in alike]), np.array([other["basis"] for other in alike])
        scores = np.array([list(scores_of(other, states).values()) for other in alike])
        logits = (weights[0] + weights[2] * (not is_named)) * np.log(scores + 0.01) + weights[1] * np.log(scores + 1e-6)
        # The ridge regression on the ecology, as least squares with made-up rows.
        basis, terms = basis - np.average(basis, axis=0, weights=counts), basis.shape[1]
        stacked = np.vstack([basis * counts[:, None] ** 0.5, (5 * terms) ** 0.5 * np.eye(terms)])
        slopes = np.linalg.lstsq(stacked, np.pad(logits * counts[:, None] ** 0.5, ((0, terms), (0, 0))))[0]
        logits = (logits - basis @ slopes)[alike.index(each)]
        return special.softmax(logits + weights[3] * is_named * (np.array(states) == each["reported"]))

    if not teaches(row):
        return {}
    teaching = [each for each in rows if teaches(each) for _ in range(each["n"])]
    named = [each for each in teaching if each["reported"] in spec.states]
    right = np.mean([chances(each)[states.index(each["reported"])] for each in named])
    shared = [right if state == row["reported"] else (1 - right) / (len(states) - 1) for state in states]
    shared = shared if row["reported"] in spec.states else [1 / len(states)] * len(states)
    alike = [chances(each) for each in teaching if each["reported"] == row["reported"]]
    return dict(zip(states, chances(row) / np.mean(alike + [shared] * 50, axis=0), strict=True))


def resolved_share(rows, spec):
    contested = [
        row
        for row in rows
        if row["reported"] in spec.states
        and not row["held"]
        and max(map(row["votes"].count, row["votes"]), default=0) > row["votes"].count(row["reported"])
    ]
    return (1 + sum(row["n"] for row in contested if row["verified"])) / (1 + sum(row["n"] for row in contested))


def chance_of_the_rest(row, state, states, habits):
    """Of the verdict, or else of each thing that each person did."""
    if row["held"] or not len(habits) or (row["verified"] and not row["votes"]):
        return row["held"] or row["verified"] in (None, state)
    if row["expert"] and row["verified"] not in (None, state):
        return 0
    errs, repeats, revises_wrong, revises_right, yields_wrong, yields_right = habits
    report = row["reported"]
    wrong, revised = report in states and report != state, row["revised"] not in (None, report)
    spare = [name for name in states if name not in (state, report)]

    def opinion(name):
        return (1 - errs if spare else 1) if name == state else errs / len(spare)

    chance, alone = 1, revised and row["revised_alone"]
    for vote in row["votes"]:
        chance *= repeats if wrong and vote == report else (1 - repeats * wrong) * opinion(vote)
    if report not in states:
        return chance
    revises, yields = (revises_wrong, yields_wrong) if wrong else (revises_right, yields_right)
    if alone:
        return chance * revises * (opinion(row["revised"]) if wrong else 1 / len(spare))
    dissents = len(row["votes"]) - row["votes"].count(report)
    gave_way = revised and dissents > 0
    return chance * (1 - revises) * yields**gave_way * (1 - yields) ** (dissents - gave_way)


def bind(family, rows, spec, included, seed):
    model = Model(pl.DataFrame(rows, infer_schema_length=None), spec).given({}, dispersion=1 + seed % 3)
    included = tuple(set(included) & set(model.optional_terms))
    alternative = model.alternative(family, included)
    point = np.random.default_rng(seed).normal(0, 0.5, size=(1, len(alternative.density.start)))
    return model, included, alternative, point


def prior_density(model, family, included):
    """The same compiled function, with every record counting for nothing."""
    model = copy.copy(model)
    model.cells = replace(model.cells, count=0 * model.cells.count)
    return model.alternative(family, included).density


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=40)
@given(st.data())
def test_compiled_likelihood_is_the_brute_force_sum(family, name, data):
    rows, spec, *_ = problem = data.draw(problems(name))
    model, included, alternative, point = bind(family, *problem)
    expected = brute_force(rows, spec, model, model.unpack(alternative.quantities(point)[0]))
    expected += prior_density(model, family, included).logp(point)[0]

    assert alternative.density.logp(point)[0] == pytest.approx(expected, abs=1e-7)
    assert alternative.density.logp_and_gradient(point[0])[0] == pytest.approx(expected, abs=1e-7)


@settings(max_examples=40)
@given(st.sampled_from(["variable", "main", "pooled", "score", "fused"]).flatmap(problems))
def test_gradient_matches_finite_differences(family, problem):
    *_, alternative, point = bind(family, *problem)
    density, steps = alternative.density, 1e-5 * np.eye(point.size)
    expected = (density.logp(point + steps) - density.logp(point - steps)) / 2e-5
    np.testing.assert_allclose(density.gradients(point)[0], expected, atol=1e-5)


def test_blocks_add_up_to_the_whole(family, monkeypatch):
    table = simulate_records(records=3500)[0]
    model = Model(table, ModelSpec(ecology="x1", classification="z", holdout="heldout"))
    whole = model.alternative(family, ("z",)).density
    monkeypatch.setattr(model_module, "_BLOCK_NUMBERS", 0)
    blocks, points = model.alternative(family, ("z",)).density, whole.start[None] + 0.3
    assert (whole.block_count, blocks.block_count) == (1, 4)
    np.testing.assert_allclose(blocks.logp(points), whole.logp(points))
    np.testing.assert_allclose(blocks.gradients(points), whole.gradients(points))


def test_scouting_on_a_few_blocks_finds_the_same_mode(family, monkeypatch):
    model = Model(simulate_records(records=13_000)[0], ModelSpec(ecology="x1", classification="z", priors="paper"))
    plain = find_mode(model.alternative(family, ("z",)).density, np.random.default_rng(0))
    monkeypatch.setattr(model_module, "_BLOCK_NUMBERS", 0)
    scouted = find_mode(model.alternative(family, ("z",)).density, np.random.default_rng(0))
    np.testing.assert_allclose(scouted.gaussian.mean, plain.gaussian.mean, atol=1e-3)
    assert scouted.log_evidence == pytest.approx(plain.log_evidence, abs=0.01)


# Each effect as the places, among (state, label but the last, term), that it moves.
FREE_INTERCEPTS = [[0], [2], [4], [6]]
MATCHING_SLOPES = [[1], [7]]


@pytest.mark.parametrize(
    ("name", "effects"),
    [
        ("variable", [[place] for place in range(8)]),
        ("fixed-covariate", FREE_INTERCEPTS + MATCHING_SLOPES),
        ("fixed-intercov", [[0, 6], [2], [4], *MATCHING_SLOPES]),
        ("intercept", [[0], [1], [2], [3]]),
    ],
)
def test_paper_priors_are_the_variants_unit_normals_in_the_covariates_own_units(family, records, name, effects):
    model = Model(records, ModelSpec(model=name, ecology="rain", classification="experience", priors="paper"))
    included = model.inclusion_patterns[-1]
    sds = model.prior(included).arrays["sd"]
    factor = model.unpack(model.alternative(family, included).quantities(np.diag(sds)))
    ecology, labels = factor["ecology"][:, 0], factor["classification"][:, :, :-1].reshape(len(sds), -1)
    expected = np.array([np.isin(range(labels.shape[1]), places) for places in effects], dtype=float)
    np.testing.assert_allclose(ecology.T @ ecology, 100 * np.eye(2), atol=1e-6)
    np.testing.assert_allclose(labels.T @ labels, expected.T @ expected, atol=1e-6)
    point = np.random.default_rng(0).normal(size=(1, len(sds)))
    assert prior_density(model, family, included).logp(point)[0] == pytest.approx(
        stats.norm(0, sds).logpdf(point).sum()
    )


def test_the_constant_model_is_a_dirichlet_with_exponential_concentrations():
    table = pl.DataFrame({"verified": list("aabbb"), "reported": list("ababb"), "n": [30, 0, 2, 5, 5]})
    fit = fit_misclassification(table, ModelSpec(model="constant", count="n"))

    def posterior_mean(first, second):
        def weight(a, b):
            return np.exp(special.betaln(a + first, b + second) - special.betaln(a, b) - a - b)

        moment = integrate.dblquad(lambda a, b: weight(a, b) * (a + first) / (a + b + first + second), 0, 30, 0, 30)
        return moment[0] / integrate.dblquad(weight, 0, 30, 0, 30)[0]

    found = fit.confusion().filter(pl.col("state") != pl.col("label"))["mean"]
    assert found.to_list() == pytest.approx([posterior_mean(0, 30), posterior_mean(2, 10)], rel=0.08)


def test_a_learnt_scale_keeps_its_prior_however_the_effects_are_centred(family):
    who = [name for name, wrong in (("p", 0), ("q", 1), ("r", 40)) for _ in range(wrong + 1)]
    table = pl.DataFrame({"who": who, "verified": "a", "reported": "b"}).with_row_index()
    table = table.with_columns(
        reported=pl.when(pl.col("who").is_first_distinct()).then(pl.lit("a")).otherwise("reported")
    )
    model = Model(table, ModelSpec(model="pooled", observer="who", states=["a", "b"]))
    prior = Alternative(prior_density(model, family, ()), model.alternative(family, ()).quantities)
    draws = model.unpack(sample_posterior([prior], seed=0).values)
    assert np.log(draws["scale"] / 0.7).std() == pytest.approx(0.5, abs=0.04)
    np.testing.assert_allclose((draws["observer"][:, :3] / draws["scale"]).std(axis=0), 1, atol=0.07)


def test_equal_rows_collapse_to_one_cell():
    table = pl.DataFrame({"reported": ["a", "b", "a"] * 100, "verified": ["a", "b", None] * 100})
    assert Model(table, ModelSpec()).cells.count.tolist() == [100, 100, 100]
