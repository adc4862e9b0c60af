import polars as pl
import pytest
from click.testing import CliRunner
from polars.testing import assert_frame_equal

from idtrail import modeling
from idtrail.cli import main


@pytest.mark.parametrize(("boost", "low", "high"), [(0, 0.48, 0.50), (6, 0.02, 0.03)])
def test_the_simulator_makes_the_papers_share_of_wrong_reports(boost, low, high):
    table = modeling.simulate_records("full", boost, records=50_000)[0]
    assert low < (table["reported"] != table["verified"]).mean() < high
    assert table["heldout"].sum() == 10_000


def test_replicates_can_share_covariates_and_one_regime_correlates_them():
    first, second = (modeling.simulate_records("correlation", seed=seed, covariate_seed=7)[0] for seed in (1, 2))
    assert first["z"].equals(second["z"])
    assert not first["reported"].equals(second["reported"])
    assert first.select(pl.corr("x2", "z")).item() == pytest.approx(-0.8, abs=0.04)


def test_the_command_that_simulate_suggests_recovers_its_truth(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, "simulate --out records.csv --truth truth.csv --records 5000")
    assert "simulated" in result.output
    assert CliRunner().invoke(main, result.output.splitlines()[-1].replace("idtrail", "")).exit_code == 0
    truth = pl.read_csv("truth.csv")
    both = truth.join(pl.read_parquet("fit/parameters.parquet"), on=truth.columns[:-1], nulls_equal=True)
    assert both.height == 11
    assert ((both["mean"] - both["truth"]) / both["sd"]).abs().max() < 3.5


@pytest.mark.extended
def test_a_study_resumes_and_gives_the_same_in_any_number_of_processes(tmp_path):
    def calibrate(folder, replicates, workers):
        options = f"--model variable --model intercept --regime full --boost 0 --replicates {replicates}"
        result = CliRunner().invoke(
            main, ["calibrate", "--out", str(tmp_path / folder), "--workers", workers, *options.split()]
        )
        assert result.exit_code == 0, result.output
        return pl.read_parquet(tmp_path / folder / "fits.parquet")

    begun, resumed, fresh = calibrate("resumed", 2, "1"), calibrate("resumed", 6, "1"), calibrate("fresh", 6, "2")
    # The timings would differ had the first fits been run again.
    assert_frame_equal(resumed[:4], begun)
    assert_frame_equal(resumed.drop("inference_seconds"), fresh.drop("inference_seconds"))
    assert {path.name for path in (tmp_path / "fresh").glob("*.png")} == {"rates.png", "bias.png", "correctness.png"}

    scores = pl.read_parquet(tmp_path / "fresh" / "scores.parquet")
    assert scores["sampled_accuracy"].to_list() == pytest.approx([0.903, 0.836], abs=0.025)
    slopes = pl.read_parquet(tmp_path / "fresh" / "parameters.parquet").filter(process="classification")
    coverage = dict(slopes.group_by("model").agg(pl.col("coverage").mean()).rows())
    assert coverage["intercept"] < 0.7 < coverage["variable"]


def test_jobs_that_succeeded_beside_a_failure_are_not_run_again(tmp_path):
    jobs, fails, calls = [{"number": number} for number in range(4)], {2}, []

    def work(number):
        calls.append(number)
        if number in fails:
            raise RuntimeError("stopped")
        return pl.DataFrame({"square": [number**2]})

    with modeling.local_workers(1) as executor, pytest.raises(RuntimeError, match="stopped"):
        modeling.run_replicates(work, jobs, tmp_path, executor)
    fails.clear()
    calls.clear()
    with modeling.local_workers(1) as executor:
        table = modeling.run_replicates(work, jobs, tmp_path, executor)
    assert table.rows() == [(0, 0), (1, 1), (2, 4), (3, 9)]
    assert calls == [2]
