"""Kills and full disks lose nothing, never expose part of a database, and need no repair."""

import contextlib
import os
import random
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

import duckdb
import pytest

import idtrail
from idtrail.sandbox import World, serve
from support.records import ident, observation, write_lines
from support.workspaces import command, configure, countries, process, refresh, settings_for, snapshot, table, twin

# Changes that a nightly pull sees, so that no reconciliation can cover up a loss.
CHANGES = ["add_observation", "identify", "withdraw", "delete_observation", "move_out", "obscure", "relicense"]


def read_as_analyst(workspace):
    """What the published file holds, after checking that its tables agree with each other."""
    with duckdb.connect() as db:
        db.execute(f"attach '{str(workspace / 'idtrail.duckdb').replace("'", "''")}' as w (read_only); use w")
        [(records, observations, linked, net, refresh_number)] = db.sql("""
            select
                (select count(*) from verifications),
                (select count(*) from observations),
                (select count(*) from verifications where has_history),
                (select sum(case change when 'new' then 1 when 'gone' then -1 end) from changes),
                (select max(refresh) from changes)
        """).fetchall()
        assert db.sql("select count(*) from state_probabilities").fetchall() == [(0,)]
    assert (linked, net) == (observations, records)
    return refresh_number


@pytest.mark.parametrize("kills", [12, pytest.param(100, marks=pytest.mark.extended)])
def test_kills_at_random_moments(workspace, tmp_path, kills):
    draw = random.Random(0)
    world = World(seed=4, observations=300, sites=2, visits=1)
    line = [sys.executable, Path(__file__).with_name("refresh_repeatedly.py"), workspace]
    with serve(world) as services:
        configure(workspace, settings_for(services, world.species, countries("NO")))
        refresh(workspace)
        latest, cycle = read_as_analyst(workspace), None
        for _ in range(1 + kills):
            world.advance(days=1, events=6, kinds=CHANGES)
            if cycle is None:
                # The cycle that is timed must have something to link, or no kill would come as late as that.
                world.add_observation(region="NO")
            stored = idtrail.Workspace.open(workspace).manifest().revision
            with subprocess.Popen([*line, draw.choice(["pull", "publish"])], stdout=subprocess.PIPE) as child:
                assert child.stdout.readline()
                started = time.monotonic()
                if cycle is None:
                    assert child.stdout.readline()
                    cycle = time.monotonic() - started
                else:
                    time.sleep(draw.uniform(0, 1.1 * cycle))
                child.kill()
            assert child.returncode == -9
            assert idtrail.Workspace.open(workspace).manifest().revision >= stored
            earlier, latest = latest, read_as_analyst(workspace)
            assert latest >= earlier
        assert latest > 1 + kills // 40
        refresh(workspace)
        refresh(fresh := twin(workspace, tmp_path / "fresh"))
    read_as_analyst(workspace)
    for name in ("observations", "identifications", "occurrences", "verifications"):
        assert table(workspace, name).equals(table(fresh, name))
    assert not list((workspace / "store" / "scratch").iterdir())
    assert not list(workspace.rglob("*.partial*"))
    assert len(list((workspace / "store" / "batches").iterdir())) == len(
        idtrail.Workspace.open(workspace).manifest().batches
    )


@pytest.mark.parametrize("step", range(1, 12))
def test_a_stop_at_each_rename_leaves_all_old_tables_or_all_new(import_records, monkeypatch, step):
    workspace = import_records(observation(1, ident("Larus canus")))
    renames = iter(range(1, 100))
    rename = os.replace

    def stop_there(*paths):
        if (count := next(renames)) >= step:
            raise KeyboardInterrupt(count)
        rename(*paths)

    with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
        patch.setattr(os, "replace", stop_there)
        import_records(observation(2, ident("Larus canus")))
    assert read_as_analyst(workspace) in (1, 2)
    import_records(observation(2, ident("Larus canus")))
    assert read_as_analyst(workspace) == 2
    assert len(table(workspace, "changes")) == 2


@pytest.fixture
def many_records(tmp_path):
    return write_lines(
        tmp_path / "many.jsonl", (observation(n, ident("Larus canus"), day=n / 7) for n in range(2, 9000))
    )


@pytest.mark.parametrize("limit", [1_000, 300_000])
def test_a_file_size_limit_is_one_message_and_changes_nothing(import_records, many_records, limit):
    before = snapshot(workspace := import_records(observation(1)))
    result = process(
        "-w",
        workspace,
        "import",
        many_records,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert (result.returncode, result.stderr.count("\n")) == (1, 1), result.stderr
    assert "File too large" in result.stderr
    assert snapshot(workspace) == before


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=40m", "tmpfs", disk], capture_output=True, check=False
    ).returncode:
        pytest.skip("mounting a small disk takes privileges")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.extended
def test_a_full_disk_loses_nothing_wherever_it_is_met(small_disk, tmp_path, many_records):
    workspace = small_disk / "w"
    idtrail.import_files(write_lines(tmp_path / "one.jsonl", [observation(1)]), workspace)
    before = snapshot(workspace)
    failures = 0
    for free in (0, 4 << 10, 64 << 10, *range(256 << 10, 30 << 20, 600 << 10)):
        (small_disk / "filler").unlink(missing_ok=True)
        (small_disk / "filler").write_bytes(bytes(shutil.disk_usage(small_disk).free - free))
        result = command("-w", workspace, "import", many_records)
        if result.exit_code == 0:
            break
        failures += 1
        assert "No space left on device" in result.stderr
        assert result.stderr.count("\n") == 1
        assert snapshot(workspace) == before
    assert failures > 5
    assert read_as_analyst(workspace) == 2
    assert len(table(workspace)) == 8999
