"""An analyst's connection, from any recent DuckDB, neither blocks nor damages a refresh."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

import idtrail
from support.records import ident, observation, write_lines
from support.workspaces import command, value

BUILD = Path(__file__).parents[2] / "build"
ANALYST = """
import duckdb, sys
db = duckdb.connect(sys.argv[1], read_only=sys.argv[2] == "True")
print(duckdb.__version__, flush=True)
for sql in sys.stdin:
    try:
        print(db.execute(sql).fetchall(), flush=True)
    except duckdb.Error as error:
        print("refused", flush=True)
"""
COUNT = "select count(*) from verifications"


@pytest.fixture(params=["1.1", "1.4", "2."])
def analyst(request):
    """Connect from another process, with the client of this version. `make test` installs the older ones."""
    python = Path(sys.executable) if request.param == "2." else BUILD / f"duckdb-{request.param}/bin/python"
    if not python.exists():
        pytest.skip(f"run `make build/duckdb-{request.param}`")

    @contextmanager
    def connected(database, *, read_only):
        line = [python, "-c", ANALYST, database, str(read_only)]
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": "/"}
        with subprocess.Popen(line, **options) as child:
            assert child.stdout.readline().startswith(request.param)

            def ask(sql):
                print(sql, file=child.stdin, flush=True)
                return child.stdout.readline().strip()

            ask.kill = child.kill
            yield ask

    return connected


def records(count):
    return [observation(n, ident("Larus canus")) for n in range(1, count + 1)]


@pytest.mark.parametrize("read_only", [True, False])
def test_a_connection_held_through_refreshes_blocks_and_damages_nothing(import_records, analyst, read_only):
    workspace = import_records(*records(10))
    database = workspace / "idtrail.duckdb"
    writes = ["delete from verifications where observation_id < 5", "drop table taxa", "checkpoint"]
    with analyst(database, read_only=read_only) as ask:
        assert ask(writes[0]) == "refused"
        assert "10" in command("-w", workspace, "query", COUNT).output
        for count in (20, 30):
            import_records(*records(count))
            for write in writes:
                ask(write)
            assert ask(COUNT) == "[(10,)]"
        ask.kill()
    with analyst(database, read_only=True) as ask:
        assert ask(COUNT) == "[(30,)]"
        assert ask("select count(*) > 0 from taxa") == "[(True,)]"
        assert "first reported" in ask("select comment from duckdb_tables() where table_name = 'verifications'")


def test_a_copied_or_moved_workspace_goes_on_and_its_database_stands_alone(import_records, analyst, tmp_path):
    workspace = import_records(*records(3))
    shutil.copy(workspace / "idtrail.duckdb", tmp_path / "alone.duckdb")
    subprocess.run(["cp", "-r", workspace, tmp_path / "copy"], check=True)
    shutil.rmtree(workspace)
    with analyst(tmp_path / "alone.duckdb", read_only=True) as ask:
        assert ask(COUNT) == "[(3,)]"
    idtrail.import_files(write_lines(tmp_path / "more.json", records(4)), tmp_path / "copy")
    assert value(tmp_path / "copy", COUNT) == 4


def test_a_log_left_by_an_earlier_write_is_not_replayed(import_records, analyst):
    workspace = import_records(*records(10))
    (workspace / "idtrail.duckdb.wal").unlink()
    with analyst(workspace / "idtrail.duckdb", read_only=False) as ask:
        assert ask("delete from verifications where observation_id < 5") == "[(4,)]"
        ask.kill()
    import_records(*records(20))
    with analyst(workspace / "idtrail.duckdb", read_only=True) as ask:
        assert ask(COUNT) == "[(20,)]"


def test_a_damaged_copy_is_replaced_though_nothing_changed(import_records):
    workspace = import_records(*records(3))
    whole = (workspace / "idtrail.duckdb").read_bytes()
    (workspace / "idtrail.duckdb").write_bytes(b"overwritten")
    assert not idtrail.publish(workspace)
    assert (workspace / "idtrail.duckdb").read_bytes() == whole


def test_writers_at_the_same_time_lose_nothing(workspace, tmp_path):
    idtrail.Workspace.create(workspace, "")
    files = [write_lines(tmp_path / f"{n}.json", [observation(n)]) for n in range(1, 7)]
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda file: idtrail.import_files(file, workspace), files))
    assert value(workspace, COUNT) == value(workspace, "select count(*) from changes") == 6
