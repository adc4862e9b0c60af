import os

import polars as pl
import pytest

import idtrail
from idtrail.sandbox import World
from support.workspaces import command, process, rows, table, value


def test_the_demo_finds_the_truth_and_a_second_run_refits_nothing(workspace, tmp_path):
    # No server, no profile, and a proxy that nothing could get through.
    environment = os.environ | {
        "PREFECT_HOME": str(tmp_path / "prefect"),
        "http_proxy": "http://127.0.0.1:9",
        "no_proxy": "",
    }
    first = process("demo", workspace, env=environment)
    assert first.returncode == 0, first.stderr
    assert "Refitted 3 of 3 regions." in first.stdout
    assert all(line.startswith(("Fitting ", "Compiling ", "Waiting ")) for line in first.stderr.splitlines()), (
        first.stderr
    )

    linked = (
        table(workspace)
        .join(World().truth(), on="observation_id")
        .filter("has_history", ~pl.col("first_report_deleted"))
    )
    assert len(linked) > 2500
    assert linked["reported_name"].to_list() == linked["first_report_name"].to_list()
    assert rows(workspace, "select count(*), count(distinct region) from fits where converged and is_published") == [
        (3, 3)
    ]
    totals = idtrail.query(
        """select sum(probability) from state_probabilities group by record_id
        union all select sum(mean) from grid_shares group by region, longitude, latitude
        union all select sum(mean) from confusion_probabilities group by region, experience, state""",
        workspace,
    )
    assert totals.to_series().to_numpy() == pytest.approx(1)
    assert value(workspace, "select count(distinct record_id) from state_probabilities") == value(
        workspace, "select count(*) from study_records where left_out is null and verified_state is null"
    )
    assert value(workspace, "select count(distinct region) from grid_shares where naive_mean is not null") == 3
    assert value(workspace, "select count(*) from evaluations where predictor = 'believe the report'") == 3
    # The world's observers learn.
    right = "select avg(mean) from confusion_probabilities where state = label and experience = ?"
    assert value(workspace, right, 10) > value(workspace, right, 1) + 0.03

    built = (workspace / "idtrail.duckdb").stat().st_mtime_ns
    second = process("demo", workspace, env=environment)
    assert (second.returncode, second.stderr) == (0, "")
    assert "Refitted 0 of 3 regions." in second.stdout
    assert (workspace / "idtrail.duckdb").stat().st_mtime_ns == built


def test_the_demo_keeps_out_of_a_real_workspace(workspace):
    command("init", workspace)
    result = command("demo", workspace)
    assert (result.exit_code, "workspace of real records" in result.stderr) == (1, True)
