"""`idtrail status` is right whether the last run succeeded, failed, was killed or never happened."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

import idtrail
from idtrail.steps.status import read_status
from support.processes import eventually, started
from support.workspaces import command, rows, table, value


def status(workspace):
    result = command("status", "--json", "-w", workspace)
    return result.exit_code, json.loads(result.stdout)


def test_the_command_and_the_table_agree_with_the_records(fitted):
    workspace = fitted.folder
    code, shown = status(workspace)
    assert (code, [row["region"] for row in shown]) == (0, ["NO", "DK"])
    for row in shown:
        counted = """select count(*), count(verified_state),
                count(*) filter (reported_label not in (verified_state, 'coarser'))
            from study_records where region = ? and left_out is null"""
        assert rows(workspace, counted, row["region"]) == [
            (row["records"], row["verified_records"], row["wrong_reports"])
        ]
        assert row["rows_expected"] == row["rows_received"] > row["records"]
        assert (row["refit"], row["last_run"], row["is_simulated"]) == ("fitted", "succeeded", True)
    stored = table(workspace, "status").sort("region", descending=True)
    assert [*stored.columns, "data_age_hours"] == list(shown[0])
    same = [name for name, kind in stored.schema.items() if not kind.is_temporal()]
    assert stored.select(same).to_dicts() == [{name: row[name] for name in same} for row in shown]
    lines = command("status", "-w", workspace).stdout.splitlines()
    assert (len(lines), lines[0].startswith("Simulated records."), lines[2].split()[:3]) == (
        4,
        True,
        ["study", "NO", "ok"],
    )


def test_a_workspace_that_never_ran_or_has_no_study_needs_attention(centre, tmp_path):
    code, shown = status(centre.folder)
    assert (code, {(row["problem"], row["last_run"]) for row in shown}) == (
        1,
        {("No run has dealt with it yet.", None)},
    )
    idtrail.Workspace.create(tmp_path / "empty", "")
    assert status(tmp_path / "empty") == (1, [])


def test_age_is_worked_out_when_asked_and_a_refit_does_not_hide_it(fitted):
    with idtrail.Workspace.open(fitted.folder).noting() as journal:
        journal.of("study", "NO").pulled_at -= timedelta(days=3)
    fitted.refit()
    code, (norway, denmark) = status(fitted.folder)
    assert (code, norway["data_age_hours"] >= 72, "overdue" in norway["problem"], denmark["is_ok"]) == (
        1,
        True,
        True,
        True,
    )
    assert status(fitted.configure(operations="overdue_hours = 100"))[0] == 0


def test_a_run_is_seen_under_way_then_killed_and_the_next_needs_no_help(fitted, tmp_path):
    workspace = fitted.folder
    program = """
import sys, time, idtrail
from idtrail.steps.running import running
with running(idtrail.Workspace.open(sys.argv[1])):
    time.sleep(1000)
"""
    with started(tmp_path / "log", "-c", program, workspace) as run:
        eventually(lambda: read_status(workspace)[0].running_since)
        assert status(workspace)[0] == 0
        run.kill()
        run.wait()
    code, (row, _) = status(workspace)
    assert (code, row["last_run"], row["running_since"], row["is_stale"]) == (1, "killed", None, False)
    assert fitted.refit() == ["unchanged", "unchanged"]
    assert status(workspace)[0] == 0


def test_overlapping_runs_fit_each_region_once_and_lose_none(fitted, stand_in):
    workspace = fitted.configure("seed = 1")
    with ThreadPoolExecutor(3) as threads:
        outcomes = sorted(threads.map(lambda _: fitted.refit(), range(3)))
    assert outcomes == [["fitted"] * 2, ["unchanged"] * 2, ["unchanged"] * 2]
    assert value(workspace, "select count(*) from fits where is_published and contains(reason, 'settings')") == 2


def test_a_lost_journal_loses_no_fit(fitted):
    (fitted.folder / "store" / "journal.json").write_text("{")
    code, (row, _) = status(fitted.folder)
    assert (code, row["records"] > 0) == (1, True)
    assert fitted.refit() == ["unchanged", "unchanged"]


def test_it_loads_no_heavy_library(first_night):
    program = """
import sys
from idtrail.cli import main
main(["status"], standalone_mode=False)
sys.exit(", ".join({"prefect", "pymc", "duckdb", "polars", "numpy"} & set(sys.modules)) or 0)
"""
    result = subprocess.run(
        [sys.executable, "-c", program], cwd=first_night, capture_output=True, text=True, check=False
    )
    assert (result.returncode, result.stderr, "NO" in result.stdout) == (0, "", True)


def test_a_slip_in_one_study_fails_it_and_stops_no_other(fitted):
    with (fitted.folder / "idtrail.toml").open("a") as settings:
        settings.write(f'[studies.slip]\nstates = ["{fitted.world.species[1]}s"]\nregions = ["NO"]\n')
    assert fitted.refit() == ["unchanged", "unchanged", "failed"]
    assert "Did you mean" in value(fitted.folder, "select problem from status where study = 'slip'")


@pytest.mark.parametrize("settings", [None, "keep_fitz = 1"])
def test_a_run_that_cannot_read_its_workspace_still_raises_the_alarm(tmp_path, monkeypatch, settings):
    from idtrail.flows import announcing

    if settings:
        idtrail.Workspace.create(tmp_path, settings)
    events = []
    monkeypatch.setattr(announcing, "create_markdown_artifact", lambda *_, **__: None)
    monkeypatch.setattr(announcing, "emit_event", lambda event, _, payload: events.append((event, payload)))
    announcing.announce_failure(str(tmp_path), "why")
    assert events == [("idtrail.run.failed", {"problems": ["why"]})]


def test_a_region_that_waits_too_long_for_its_first_pull_needs_attention(fitted):
    with idtrail.Workspace.open(fitted.folder).noting() as journal:
        journal.of("study", "DK").waiting_since = datetime.now(UTC) - timedelta(days=3)
    assert [row.problem for row in idtrail.read_status(fitted.folder)] == [
        None,
        "It is overdue: it has waited 72 hours for a pull to finish.",
    ]


def test_fits_whose_folders_were_removed_are_made_again(fitted, stand_in):
    shutil.rmtree(fitted.folder / "fits")
    assert [row.fit_id for row in idtrail.read_status(fitted.folder)] == [None, None]
    assert fitted.refit() == ["fitted", "fitted"]


@pytest.mark.extended
def test_a_study_can_be_evaluated_in_the_heads_folds(fitted):
    fitted.configure(study="cross_validate = true", operations='paused_regions = ["DK"]')
    assert fitted.refit() == ["fitted", "paused"]
    scores = idtrail.query(
        "from evaluations where region = 'NO' and predictor = 'pooled' order by scheme", fitted.folder
    )
    assert scores["scheme"].to_list() == ["by observer", "leave one out"]
    assert scores["records"].n_unique() == 1
    assert scores["log_loss"][0] == pytest.approx(scores["log_loss"][1], rel=0.15)
