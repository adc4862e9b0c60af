from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from arviz_stats.base import array_stats
from scipy.special import expit, logsumexp, softmax

from idtrail import modeling
from idtrail.errors import InputError

SPEC = modeling.ModelSpec(ecology="rain", classification="experience", draws=1000)


@pytest.fixture(scope="module")
def fit(records):
    return modeling.fit_misclassification(records, SPEC)


def test_scores_are_those_worked_out_from_the_predictions(records):
    table = records.with_columns(held=pl.col("chance") < 0.3).with_row_index("row")
    fit = modeling.fit_misclassification(table, replace(SPEC, holdout="held"))
    held = table.filter("held").join(fit.predictions, left_on=["row", "true"], right_on=["row", "state"])
    chance, wrong = held["probability"].to_numpy(), (held["reported"] != held["true"]).to_numpy()
    model, believe, smoothed = fit.evaluation.to_dicts()

    assert (model["scheme"], model["records"], model["wrong_reports"]) == ("held out", held.height, wrong.sum())
    for name, rows in (("accuracy", slice(None)), ("correction", wrong), ("retention", ~wrong)):
        assert model[name] == pytest.approx((chance[rows] > 0.5).mean())
        assert model[f"sampled_{name}"] == pytest.approx(chance[rows].mean())
    assert model["log_loss"] == pytest.approx(-np.log(chance).mean())
    bins = np.floor(10 * np.maximum(chance, 1 - chance))
    gaps = (chance > 0.5) - np.maximum(chance, 1 - chance)
    assert model["calibration_error"] == pytest.approx(sum(abs(gaps[bins == b].sum()) for b in set(bins)) / len(bins))
    expected = {"accuracy": (~wrong).mean(), "correction": 0, "retention": 1, "log_loss": None}
    assert {name: believe[name] for name in expected} == pytest.approx(expected)

    seen = table.filter(~pl.col("held")).drop_nulls("verified")
    baseline = [
        (seen.filter(reported=label, verified=state).height + 0.5 + (label == state))
        / (seen.filter(reported=label).height + 1 + (label != "genus"))
        for label, state in held.select("reported", "true").rows()
    ]
    gap = np.log(chance / baseline)
    assert (smoothed["log_loss_gap"], smoothed["log_loss_gap_se"]) == pytest.approx(
        (gap.mean(), gap.std(ddof=1) / np.sqrt(len(gap)))
    )
    bins = fit.reliability.filter(predictor="variable")
    assert (bins["observed"] * bins["records"]).sum() == pytest.approx(wrong.sum())


def test_leaving_one_out_agrees_with_refitting(records):
    table, spec = records[:60].with_row_index("row"), replace(SPEC, draws=4000)
    fit = modeling.fit_misclassification(table, spec)
    assert fit.evaluation["scheme"][0] == "leave one out"
    surprises = fit.forecasts.filter(predictor="variable").sort("probability")[:3]
    for row, chance in surprises.select("row", "probability").rows():
        refit = modeling.fit_misclassification(
            table.with_columns(held=pl.col("row") == row), replace(spec, holdout="held")
        )
        assert chance == pytest.approx(refit.forecasts["probability"][0], rel=0.2)


def test_comparison_matches_arviz_and_prefers_the_true_model(records, fit):
    draws = fit.posterior["posterior"].to_dataset().stack(sample=("chain", "draw"))
    ecology, classification = draws["ecology"].values[0], draws["classification"].values
    likelihood = []
    for rain, level, label, verified in records.select("rain", "experience", "reported", "verified").rows():
        first = expit(ecology[0] + rain * ecology[1])
        logits = np.pad(classification[:, :, 0] + level * classification[:, :, 1], ((0, 0), (0, 1), (0, 0)))
        joint = [first, 1 - first] * softmax(logits, axis=1)[:, ["a", "b", "genus"].index(label)]
        likelihood.append(np.log(joint.sum(axis=0) if verified is None else joint["ab".index(verified)]))
    expected = logsumexp(array_stats.psislw(np.array(likelihood))[0] + likelihood, axis=1).sum()

    best, worse = modeling.compare(
        {"flat": modeling.fit_misclassification(records, replace(SPEC, ecology="")), "true": fit}
    ).to_dicts()
    assert (best["model"], best["elpd"]) == ("true", pytest.approx(expected))
    assert worse["elpd_gap"] > 3 * worse["elpd_gap_se"] > 0
    with pytest.raises(InputError, match="same table"):
        modeling.compare({"all": fit, "some": modeling.fit_misclassification(records[:99], SPEC)})


def test_predictive_checks_flag_only_a_model_that_is_wrong():
    table = modeling.simulate_records("full", 0, records=1500)[0]

    def extremes(model):
        # `main` keeps z in the table of checks, but lets it move only the states.
        checks = modeling.fit_misclassification(
            table, replace(SPEC, model=model, ecology="", classification="z")
        ).checks
        assert checks["observed"][0] == (table["reported"] != table["verified"]).sum()
        return (~checks["p"].is_between(0.005, 0.995)).sum()

    assert extremes("variable") == 0 < extremes("main")


def test_cross_validation_scores_each_verified_record_once_and_keeps_observers_whole(records):
    table = records.with_columns(who=(pl.col("chance") * 1000).cast(int) % 40)
    folds = modeling.folds_by(table, "who", folds=3)
    assert table.with_columns(fold=folds).n_unique(["who", "fold"]) == 40
    assert folds[:50].equals(modeling.folds_by(table[:50], "who", folds=3))
    forecasts = modeling.cross_validate(table, SPEC, folds)
    assert sorted(forecasts.filter(predictor="variable")["row"]) == table["verified"].is_not_null().arg_true().to_list()
    assert modeling.score(forecasts)["scheme"].to_list() == ["by who"] * 3


def test_the_latest_fold_keeps_a_date_whole():
    table = pl.DataFrame({"day": ["2024-02-01", "2021-01-01", "2024-02-01", None, "2023-12-31", "2020-05-05"]})
    assert modeling.latest_fold(table, "day").to_list() == [0, None, 0, None, None, None]


def test_a_state_seen_only_among_the_held_out_is_counted_apart(records):
    table = records.with_columns(held=pl.col("chance") < 0.2)
    table = table.with_columns(verified=pl.when(pl.col("chance") < 0.05).then(pl.lit("new")).otherwise("verified"))
    scores = modeling.fit_misclassification(table, replace(SPEC, holdout="held")).evaluation.row(0, named=True)
    assert scores["unscored_records"] == (table["verified"] == "new").sum()
    assert scores["log_loss"] < 1


def test_grid_shares_undo_a_one_sided_mistake(simulate):
    table = simulate(
        4000, ["a", "b"], ["a", "b"], lambda r: [(r - 800) / 200, 0], lambda _: [[0.8, 0], [0, 4]], seed=5, verified=0.4
    )
    fit = modeling.fit_misclassification(table, replace(SPEC, model="pooled"))
    shares = modeling.predict_shares(fit, pl.DataFrame({"rain": [800, 1000, None, 9000]})).filter(state="a")
    truth = expit([0, 1])
    np.testing.assert_allclose(shares["mean"][:2], truth, atol=0.035)
    np.testing.assert_allclose(shares["naive_mean"][:2], truth * expit(0.8) + (1 - truth) * expit(-4), atol=0.035)
    assert (shares["naive_upper"] < shares["lower"])[:2].all()
    assert shares["is_extrapolated"].to_list() == [False, False, None, True]
    assert shares.select("mean", "naive_mean").row(2) == (None, None)
    with pytest.raises(InputError, match='no column "rain"'):
        modeling.predict_shares(fit, pl.DataFrame({"snow": [1]}))
