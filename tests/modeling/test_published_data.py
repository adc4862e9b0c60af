import json

import polars as pl
import pytest
from click.testing import CliRunner

from benchmarks.modeling import fusion
from benchmarks.modeling import gulls as real_gulls
from idtrail.cli import main
from idtrail.modeling import PAPER_MODELS, ModelSpec, cross_validate, fit_misclassification, folds_by, score

GULLS = ["Larus argentatus", "Larus canus", "Larus fuscus", "Larus marinus"]


def nimble_name(row):
    if row["process"] == "ecology":
        return f"b[{['Intercept', 'x1', 'x2'].index(row['term']) + 1}]"
    return f"w{['Intercept', 'z'].index(row['term'])}[{row['state']}, {row['label']}]"


def test_paper_priors_give_the_nimble_posterior(real_data, tmp_path):
    table = real_data / "simulation" / "sim.csv"
    options = ["--verified", "true", "--holdout", "heldout"]
    options += ["--ecology", "x1+x2", "--classification", "z", "--priors", "paper"]
    result = CliRunner().invoke(main, ["fit", str(table), "--out", str(tmp_path), *options])
    assert result.exit_code == 0, result.output

    nimble = json.loads((real_data / "simulation" / "nimble_variable_latent.json").read_text())
    parameters = pl.read_parquet(tmp_path / "parameters.parquet")
    ours = {nimble_name(row): row for row in parameters.filter(pl.col("process") != "inclusion").to_dicts()}
    theirs = {row["par"]: row for row in nimble["parameters"] if row["par"] != "q"}
    assert ours.keys() == theirs.keys()
    for name, expected in theirs.items():
        assert ours[name]["mean"] == pytest.approx(expected["mean"], abs=0.2 * expected["sd"]), name
        assert ours[name]["sd"] == pytest.approx(expected["sd"], rel=0.15), name
    included = parameters.filter(process="inclusion")["mean"].item()
    assert included == pytest.approx(nimble["inclusion_probability"], abs=0.01)

    truth = pl.read_csv(table).select(row=pl.int_range(pl.len()), state=pl.col("true").cast(pl.String))
    hits = pl.read_parquet(tmp_path / "predictions.parquet").join(truth, on=["row", "state"])
    assert hits.height == nimble["n_heldout"]
    assert hits["probability"].mean() == pytest.approx(nimble["metrics_expected"]["accuracy"], abs=0.003)


@pytest.mark.parametrize("country", ["NO", "DK", "FI"])
def test_each_countrys_gulls_converge_near_the_counted_error_rate(real_data, country):
    table = pl.read_csv(real_data / "gulls" / "gulls.csv", null_values="NA", infer_schema_length=None)
    table = table.filter(country=country)
    spec = ModelSpec(ecology="precipitation_mm", classification="experience", states=GULLS, study_inclusion=True)
    fit = fit_misclassification(table, spec)
    assert fit.summary["converged"], fit.summary["problem"]
    assert fit.summary["records"] == table.height
    assert fit.summary["records_missing_covariates"] == table["precipitation_mm"].null_count()

    right = fit.confusion(pl.DataFrame({"experience": range(1, 11)})).filter(pl.col("state") == pl.col("label"))
    each_record = table.join(right, left_on=["experience", "verified"], right_on=["experience", "state"])
    wrong = (table["reported"] != table["verified"]).sum()
    assert (1 - each_record["mean"]).sum() == pytest.approx(wrong, abs=2)


def test_fused_beats_believing_the_report_on_gulls_that_the_classifier_had_not_seen(real_data):
    table = fusion.real_gulls().filter(pl.col("country") != "NO")
    fused, believing, _ = score(cross_validate(table, fusion.GULLS, folds_by(table, "observer"))).to_dicts()
    assert fused["log_loss"] < 0.042
    assert fused["accuracy"] > believing["accuracy"]


@pytest.mark.parametrize("model", [*PAPER_MODELS, "score"])
def test_each_variant_reproduces_the_papers_gull_table(real_data, model):
    fit, medians = real_gulls.paper_fit(model)
    assert fit.summary["converged"], fit.summary["problem"]
    published = pl.read_csv(real_data / "gulls" / "published" / "scores.csv")
    expected = published.filter(method={"variable": "covariate", "score": "machine_learning"}.get(model, model)).select(
        "accuracy", "precision", "recall"
    )
    assert medians == pytest.approx(expected.row(0), abs=0.008)
    assert fit.evaluation.filter(predictor="believe the report")["accuracy"].item() == 377 / 387 > medians[0]
