import json
import subprocess
import sys

import arviz
import polars as pl
import pytest
from click.testing import CliRunner

from idtrail.cli import main
from idtrail.errors import InputError, TooFewRecordsError
from idtrail.modeling import PRIORS, ModelSpec, compile_models, fit_misclassification
from idtrail.modeling.inference import diagnostics
from idtrail.modeling.misclassification.model import Model
from idtrail.modeling.misclassification.testimony import for_table

FILES = [
    ".idtrail-results",
    "evaluation.parquet",
    "parameters.parquet",
    "posterior.nc",
    "predictions.parquet",
    "summary.json",
]


def run_fit(table, folder, *options):
    table.write_csv(folder / "table.csv")
    return CliRunner().invoke(main, ["fit", str(folder / "table.csv"), "--out", str(folder / "fit"), *options])


def test_a_warm_fit_is_quiet_loads_no_pymc_and_writes_what_arviz_reads(records, tmp_path):
    compile_models()
    records.rename(str.upper).write_csv(tmp_path / "table.csv")
    code = (
        "import sys; from idtrail.cli import main; main(standalone_mode=False); "
        "assert not {'pymc', 'pytensor', 'prefect', 'arviz_stats', 'matplotlib'} & set(sys.modules)"
    )
    arguments = ["fit", "table.csv", "--out", "fit", "--ecology", "rain", "--classification", "experience"]
    result = subprocess.run(
        [sys.executable, "-c", code, *arguments], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.startswith("Fitted 400 records")
    assert sorted(path.name for path in (tmp_path / "fit").iterdir()) == FILES

    posterior = arviz.from_netcdf(tmp_path / "fit" / "posterior.nc")
    means = arviz.summary(posterior, var_names=["ecology", "classification"], round_to=8)["mean"]
    parameters = pl.read_parquet(tmp_path / "fit" / "parameters.parquet")
    assert means.to_list() == pytest.approx(parameters["mean"][:-1].to_list(), abs=1e-6)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.drop("reported"), [], 'no column "reported"'),
        (lambda t: t, ["--ecology", "snow"], 'no column "snow"'),
        (lambda t: t, ["--ecology", "true"], "must be a number"),
        (lambda t: t, ["--ecology", "print(rain)"], "print(rain) is not allowed"),
        (lambda t: t, ["--ecology", "C(chance)"], "400 levels"),
        (lambda t: t, ["--reported", "chance", "--verified", "rain"], "coefficients"),
        (lambda t: t, ["--count", "chance"], "whole number"),
        (lambda t: t, ["--holdout", "experience"], "Use 1 and 0"),
        (lambda t: t, ["--draws", "10"], "multiple of four"),
        (lambda t: t, ["--model", "variable", "--region", "experience"], 'Use "pooled"'),
        (lambda t: t, ["--model", "pooled", "--priors", "paper"], "no priors"),
        (lambda t: t, ["--validate-latest", "reported"], "must hold dates"),
        (lambda t: t.with_columns(pl.col("reported") + "?"), ["--model", "fixed-covariate"], "spelt as the states"),
        (lambda t: t.clear(), [], "no records"),
        (lambda t: t.filter(true="a"), [], 'Every verified name is "a"'),
        (lambda t: t.with_columns(verified=None), [], "No record is verified"),
        (lambda t: t.with_columns(reported="verified"), [], "needs a report"),
    ],
)
def test_bad_input_gives_one_message_and_no_output(records, tmp_path, change, options, message):
    result = run_fit(change(records), tmp_path, *options)
    assert result.exit_code == 1
    (line,) = result.output.splitlines()
    assert message in line
    assert not (tmp_path / "fit").exists()


def test_an_unconverged_fit_is_written_but_fails_the_command(records, tmp_path, monkeypatch):
    monkeypatch.setattr(diagnostics, "MIN_ESS", 10**6)
    result = run_fit(records, tmp_path)
    assert result.exit_code == 1
    assert "did not converge" in result.output
    assert json.loads((tmp_path / "fit" / "summary.json").read_text())["converged"] is False


@pytest.mark.parametrize(
    ("reported", "verified", "error"),
    [
        ([], [], TooFewRecordsError),
        (["a"] * 9, ["a"] * 9, TooFewRecordsError),
        (["a"] * 20, [None] * 20, TooFewRecordsError),
        (["coarser"], [None], InputError),
        (["other"], ["other"], InputError),
        (["z"], ["a"], InputError),
        (["a"], ["z"], InputError),
    ],
)
def test_a_study_tells_too_few_records_from_wrong_ones(reported, verified, error):
    table = pl.DataFrame({"reported": reported, "verified": verified})
    with pytest.raises(error):
        fit_misclassification(table, ModelSpec(states=["a", "b"], study_inclusion=True))


@pytest.mark.parametrize("name", ["validation.parquet", "summary.json"])
def test_a_file_of_the_users_is_neither_replaced_nor_removed(records, tmp_path, name):
    (theirs := tmp_path / "fit" / name).parent.mkdir()
    theirs.write_text("mine")
    result = run_fit(records, tmp_path)
    assert (result.exit_code, f"would replace {theirs}" in result.stderr, theirs.read_text()) == (1, True, "mine")


def test_results_are_replaced_only_by_their_own_command_and_only_if_unchanged(records, tmp_path):
    assert [run_fit(records, tmp_path).exit_code for _ in range(2)] == [0, 0]
    other = CliRunner().invoke(main, ["occupancy", "fit", str(tmp_path / "table.csv"), "--out", str(tmp_path / "fit")])
    assert "would replace" in other.stderr
    (theirs := tmp_path / "fit" / "summary.json").write_text("mine")
    assert (f"would replace {theirs}" in run_fit(records, tmp_path).stderr, theirs.read_text()) == (True, "mine")


def test_the_default_model_is_not_swayed_by_a_count_of_votes_and_varies_by_region(records):
    counted, empty = (records.with_columns(votes=each) for each in (3, pl.lit(None, pl.String)))
    assert [for_table(ModelSpec(), table).model for table in (counted, empty)] == ["variable", "variable"]
    assert for_table(ModelSpec(region="country"), records).model == "pooled"


def test_the_default_model_reads_votes_where_there_are_any(records):
    voted = records.with_columns(VOTES="verified")
    chosen = [Model(table, ModelSpec(priors=priors)).spec.model for table in (records, voted) for priors in PRIORS]
    assert chosen == ["variable", "variable", "pooled", "variable"]


def test_each_extra_is_written_on_request_and_not_left_for_the_next_fit(records, tmp_path):
    pl.DataFrame({"rain": [600, 900]}).write_csv(tmp_path / "grid.csv")
    options = ["--ecology", "rain", "--classification", "experience", "--draws", "1000"]
    extras = ["--validate-by", "half", "--validate-latest", "rain", "--compare", "intercept", "--check"]
    extras += ["--grid", str(tmp_path / "grid.csv"), "--plot", "experience"]
    result = run_fit(records.with_columns(half=pl.int_range(pl.len()) % 2), tmp_path, *options, *extras)
    assert result.exit_code == 0, result.output
    assert "believe the report" in result.output
    written = {path.stem for path in (tmp_path / "fit").iterdir() if path.name not in FILES}
    assert written == {"validation", "comparison", "checks", "reliability", "shares", "correctness"}
    schemes = pl.read_parquet(tmp_path / "fit" / "validation.parquet")["scheme"]
    assert set(schemes) == {"by half", "latest by rain"}

    assert run_fit(records, tmp_path, *options).exit_code == 0
    assert sorted(path.name for path in (tmp_path / "fit").iterdir()) == FILES
