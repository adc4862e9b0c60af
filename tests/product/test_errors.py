"""Bad input gives one message that names the cause, and leaves the workspace as it was."""

import gzip
import json
import socket
import subprocess
import sys
import zipfile

import pytest

from idtrail.store.compaction import FAN_IN
from support.records import gbif_text, ident, observation, occurrence, write_dwca, write_lines
from support.workspaces import command, configure, process, rows, snapshot

RECORDS = [observation(n, ident("Larus canus")) for n in range(2, 60)]
LINES = "\n".join(map(json.dumps, RECORDS)).encode()
STUDY = '[regions.NO]\ncountry = "NO"\n[studies.s]\nstates = ["Larus canus"]\nregions = ["NO"]\n'


def assert_refused(workspace, message, *arguments):
    before = snapshot(workspace)
    result = command("-w", workspace, *arguments)
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1), result.output
    assert message in result.stderr
    assert snapshot(workspace) == before


BAD_FILES = {
    "cut lines": (LINES[:-40], "truncated"),
    "cut array": (json.dumps(RECORDS).encode()[:-1], "truncated"),
    "cut gzip": (gzip.compress(LINES)[:-30], "truncated"),
    "cut table": (gbif_text([occurrence(1), occurrence(2)]).encode()[:-60], "truncated"),
    "cut Parquet": (b"PAR1" + bytes(50), "truncated"),
    "empty": (b"", "is empty"),
    "image": (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not a text file"),
    "raster": (b"II*\0" + bytes(50), "name it under [covariates]"),
    "web page": (b"<!doctype html>\n<html><body>Too many requests</body></html>", "is not iNaturalist API JSON"),
    "other table": (b"a,b\n1,2\n", "Its header starts: 'a, b'"),
    "other JSON": (b'{"type": "FeatureCollection", "features": []}', "has no observation id"),
    "wrong types": (b'{"id": 1, "identifications": "none"}', "not iNaturalist observation JSON"),
    "reports": (b"gbif_id,reported,verified\n1,a,b\n", "Import it with --as reports"),
    "deep JSON": (b'{"x":' + b"[" * 2_000_000, "nests far deeper"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_stores_nothing_not_even_the_good_file_beside_it(import_records, tmp_path, name):
    content, message = BAD_FILES[name]
    (tmp_path / "bad").write_bytes(content)
    good = write_lines(tmp_path / "good.json", RECORDS)
    assert_refused(import_records(observation(1)), message, "import", good, tmp_path / "bad")


def test_a_cut_or_explosive_archive_a_missing_file_and_a_wrong_as(import_records, tmp_path):
    workspace = import_records(observation(1))
    archive = write_dwca(tmp_path / "d.zip", [occurrence(n) for n in range(1, 500)])
    assert_refused(workspace, "has no column reported", "import", archive, "--as", "reports")
    content = archive.read_bytes()
    archive.write_bytes(content[:-200])
    assert_refused(workspace, "truncated or damaged", "import", archive)
    archive.write_bytes(content[:2000] + bytes(20) + content[2020:])
    assert_refused(workspace, "truncated or damaged", "import", archive)
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_ZSTANDARD) as packed:
        packed.writestr("occurrence.txt", gbif_text([occurrence(1)]))
    archive.write_bytes(archive.read_bytes().replace(b"\x28\xb5\x2f\xfd", bytes(4)))
    assert_refused(workspace, "truncated or damaged", "import", archive)
    write_dwca(archive, [occurrence(1, locality=" " * 50_000_000)])
    assert_refused(workspace, "expands over", "import", archive)
    assert_refused(workspace, "No such file", "import", tmp_path / "absent")


def test_a_failed_first_import_leaves_no_workspace(tmp_path):
    (tmp_path / "bad").write_bytes(LINES[:-40])
    assert command("-w", tmp_path / "new" / "w", "import", tmp_path / "bad").exit_code == 1
    assert command("-w", tmp_path, "import", tmp_path / "bad").exit_code == 1
    assert [path.name for path in tmp_path.iterdir()] == ["bad"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (STUDY + "experiance_cap = 5", 'studies.s: unknown key "experiance_cap" (did you mean "experience_cap"?)'),
        ("[studys.s]", 'unknown key "studys" (did you mean "studies"?)'),
        (STUDY + "years = [2022, 2010]", "years must be [first, last]"),
        (STUDY + 'model = "magic"', "studies.s.model"),
        (STUDY + 'covariates = ["rain"]', "there is no [covariates.rain]"),
        (STUDY + 'covariates = ["rain"]\n[covariates.rain]\nraster = "x.tif"', "covariates.rain: there is no file"),
        (STUDY.replace('country = "NO"', 'country = "Norway"'), "not a two-letter ISO country code"),
        (STUDY.replace('country = "NO"', 'polygons = "x.gpkg"'), "regions.NO: there is no file"),
        (STUDY.replace('"Larus canus"', '"Larus canus", "Larus"'), 'lies inside state "Larus"'),
        ('[services.gbif]\nurl = "api.gbif.org"', "services.gbif.url: must be an address"),
        ('[operations]\ntimezone = "Oslo"', 'operations.timezone: "Oslo" is not a time zone'),
        ("states = [", "is not valid TOML"),
    ],
)
def test_bad_settings_are_named(import_records, tmp_path, settings, message):
    workspace = configure(import_records(observation(1)), settings)
    assert_refused(workspace, message, "run")
    assert_refused(workspace, message, "import", write_lines(tmp_path / "good.json", RECORDS))


def test_an_unreachable_service_is_one_line_from_the_real_flow(import_records):
    workspace = import_records(observation(1))
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        closed = f'url = "http://127.0.0.1:{unused.getsockname()[1]}"\nretry_seconds = 0\n'
        configure(workspace, f"[services.inaturalist]\n{closed}[services.gbif]\n{closed}{STUDY}")
        before = snapshot(workspace)
        result = process("-w", workspace, "run")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1), result.stderr
    assert "iNaturalist at http://127.0.0.1" in result.stderr
    assert {name for name, content in snapshot(workspace).items() if before.get(name) != content} == {
        "idtrail.duckdb",
        "report/index.html",
        "store/database/current.duckdb",
        "store/manifest.json",
    }
    [(outcome, problem)] = rows(workspace, "select last_run, problem from status")
    assert (outcome, problem in result.stderr) == ("failed", True)


def test_a_missing_newer_or_damaged_workspace_is_named(workspace, import_records):
    assert_refused(workspace, "is not a workspace", "run")
    command("init", workspace)
    assert_refused(workspace, "already exists", "init")
    assert_refused(workspace, "has no database yet", "query", "select 1")
    manifest = import_records(observation(1)) / "store" / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"format": 1', '"format": 99'))
    assert_refused(workspace, "Upgrade idtrail", "run")
    manifest.write_text("{")
    assert_refused(workspace, "is damaged", "run")
    manifest.unlink()
    assert_refused(workspace, "is missing", "run")


def test_a_manifest_from_before_a_compaction_removes_nothing(import_records):
    workspace = import_records(observation(1))
    old = (manifest := workspace / "store" / "manifest.json").read_bytes()
    for n in range(2, FAN_IN + 1):
        import_records(observation(n))
    manifest.write_bytes(old)
    assert_refused(workspace, "Restore the whole workspace", "cite")


def test_a_superseded_fit_is_swept_but_not_a_users_copy_of_it(workspace, import_records):
    for name in ("gulls-202612011430", "paper-gulls-202612011430"):
        (folder := workspace / "fits" / name).mkdir(parents=True)
        (folder / "inputs.json").write_text('{"fit_id": "gulls-202612011430"}')
        (folder / "records.parquet").touch()
    (workspace / "fits" / "mine-202612011430").mkdir()
    import_records(observation(1))
    assert {each.name for each in (workspace / "fits").iterdir()} == {"mine-202612011430", "paper-gulls-202612011430"}


def test_a_damaged_batch_or_database_is_named(import_records, tmp_path):
    workspace, more = import_records(observation(1)), write_lines(tmp_path / "more.jsonl", [observation(2)])
    (database := workspace / "store" / "database" / "current.duckdb").write_bytes(b"damaged" * 1000)
    assert_refused(workspace, "delete it", "import", more)
    database.unlink()
    command("-w", workspace, "import", more)
    (batch := min((workspace / "store" / "batches").glob("observations-*"))).write_bytes(b"damaged" * 1000)
    assert_refused(workspace, batch.name, "import", write_lines(more, [observation(3)]))


def test_a_query_cannot_write_and_its_text_stays_text(import_records):
    workspace = import_records(observation(1))
    assert_refused(workspace, "read-only", "query", "delete from verifications")
    assert (
        command("query", "-w", workspace, "--format", "csv", "select '=SUM(1)' as a, -1 as b").output
        == "a,b\n'=SUM(1),-1\n"
    )


def test_only_the_commands_that_need_them_load_prefect_or_pymc(tmp_path):
    program = """
import sys
from idtrail.cli import main
for arguments in (["--help"], ["import", "r.json"], ["query", "from fits"], ["deployments"]):
    main(arguments, standalone_mode=False)
sys.exit(", ".join({"prefect", "pymc", "numba"} & set(sys.modules)) or 0)
"""
    write_lines(tmp_path / "r.json", RECORDS)
    result = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
