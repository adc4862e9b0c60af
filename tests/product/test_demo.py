import polars as pl
import pytest

import idtrail
from idtrail.steps.simulated import demo_world
from idtrail.steps.simulated_truth import occupancy_errors
from support.network import watched_network
from support.processes import own_environment
from support.workspaces import command, process, rows, table, value


def test_the_demo_finds_the_truth_offline_and_a_second_run_refits_nothing(workspace, tmp_path):
    with watched_network(tmp_path) as network:
        # No server, no profile, and nothing that turns telemetry off.
        environment = own_environment(tmp_path) | network.environment
        first = process("demo", workspace, env=environment)
        built = idtrail.Workspace.open(workspace).manifest()
        second = process("demo", workspace, env=environment)
    assert first.returncode == 0, first.stderr
    assert "Refitted 3 of 3 regions." in first.stdout
    ours = ("Fitting ", "Refitting: ", "Compiling ", "Waiting ", "Linking: ", "Sampling: ", "Scoring", "Fetching ")
    assert all(line.startswith(ours) for line in first.stderr.splitlines()), first.stderr
    assert (second.returncode, second.stderr) == (0, "")
    assert "Refitted 0 of 3 regions." in second.stdout
    after = idtrail.Workspace.open(workspace).manifest()
    assert (after.linked_from, after.fitted_from) == (built.linked_from, built.fitted_from)
    assert network.hosts() == {"127.0.0.1"}
    assert network.proxied == []

    linked = (
        table(workspace)
        .join((world := demo_world()).truth(), on="observation_id")
        .filter("has_history", ~pl.col("first_report_deleted"))
    )
    assert len(linked) > 2500
    assert linked["reported_name"].to_list() == linked["first_report_name"].to_list()
    converged = """select analysis, count(*), count(distinct region) from fits
        where converged and is_published group by 1 order by 1"""
    assert rows(workspace, converged) == [("misclassification", 3, 3), ("occupancy", 3, 3)]
    assert value(workspace, "select count(distinct (region, state)) from bias_maps") == 12
    assert value(workspace, "select count(mean) from occupancy") == 12
    naive, fitted = occupancy_errors(idtrail.Workspace.open(workspace), world).to_dicts()
    assert fitted["share"] < 0.75 * naive["share"]
    assert fitted["site"] < 0.75 * naive["site"]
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


def test_the_demo_keeps_out_of_a_real_workspace(workspace):
    command("init", workspace)
    result = command("demo", workspace)
    assert (result.exit_code, "workspace of real records" in result.stderr) == (1, True)
