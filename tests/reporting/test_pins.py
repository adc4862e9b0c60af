"""Pinned states, and fitting them again. All records here are simulated."""

import io
import json

import polars as pl
import pytest

import idtrail
from idtrail.steps.analyses.job import Fitted
from idtrail.steps.rebuilding import compare
from support.records import ident, observation
from support.workspaces import command, rows, snapshot, table, value

A = "Larus argentatus"


def test_a_pin_stays_as_it_was_and_keeps_its_name(import_records):
    workspace = import_records(observation(1, ident(A)))
    assert "no pin yet" in command("pin", "-w", workspace).output
    assert command("pin", "vår 2027", "-w", workspace).exit_code == 0
    pinned, before = snapshot(workspace / "pins"), table(workspace)
    import_records(observation(2, ident(A)))

    assert idtrail.query("from verifications", workspace, pin="vår 2027").equals(before)
    assert idtrail.query("show tables", workspace, pin="vår 2027").equals(idtrail.query("show tables", workspace))
    counted = command(
        "query", "select count(*) n from verifications", "--pin", "vår 2027", "--format", "csv", "-w", workspace
    )
    assert counted.output.split() == ["n", "1"]
    assert command("pin", "-w", workspace).output.startswith("pins/vår 2027: ")
    for arguments, cause in (
        (("pin", "vår 2027"), "already a pin"),
        (("pin", "../elsewhere"), "cannot name a pin"),
        (("query", "select 1", "--pin", "autumn"), 'no pin "autumn"'),
        (("rebuild", "vår 2027"), "tables only"),
    ):
        result = command(*arguments, "-w", workspace)
        assert (result.exit_code, cause in result.output) == (1, True)
    assert snapshot(workspace / "pins") == pinned


def test_a_pin_has_the_snapshot_the_fits_and_the_citation(fitted):
    made, folder = idtrail.pin("march", fitted), fitted / "pins" / "march"
    assert value(fitted, "select distinct snapshot_id from status") == made.snapshot_id
    assert json.loads((folder / "manifest.json").read_bytes())["snapshot"] == made.snapshot_id
    assert sorted(made.fit_ids) == sorted(each for (each,) in rows(fitted, "select fit_id from status"))
    assert snapshot(folder / "fits") == snapshot(fitted / "fits")
    assert "imulated" in (folder / "citation.txt").read_text(encoding="utf-8")
    assert (folder / "idtrail.toml").read_bytes() == (fitted / "idtrail.toml").read_bytes()


def test_estimates_are_compared_by_their_monte_carlo_error(fitted_original):
    folder = min((fitted_original / "fits").iterdir())
    files = {file.name: file.read_bytes() for file in folder.iterdir()}

    def verdict(standard_errors):
        shift = (standard_errors * pl.col("sd") * (2 / pl.col("ess")).sqrt()).fill_null(0)
        pl.read_parquet(files["parameters.parquet"]).with_columns(pl.col("mean") + shift).write_parquet(
            moved := io.BytesIO()
        )
        return compare(
            folder, Fitted(json.loads(files["summary.json"]), files | {"parameters.parquet": moved.getvalue()})
        )[0]

    assert [verdict(each) for each in (0, 2, 8)] == ["identical", "agrees", "differs"]


@pytest.mark.extended
def test_a_pin_outlives_pruning_and_is_rebuilt_from_itself_alone(fitted):
    made = idtrail.pin("march", fitted)
    with idtrail.Workspace.open(fitted).committing() as manifest:
        manifest.fits = []
    (fitted / "rain.tif").unlink()
    assert not any((fitted / "fits").iterdir())
    pinned = snapshot(fitted / "pins")
    result = command("rebuild", "march", "-w", fitted)
    assert (result.exit_code, result.output.count(": identical.")) == (0, 3)
    assert snapshot(fitted / "pins") == pinned

    # Another seed draws from the same posterior. Other records give another.
    reseeded, altered, _ = (fitted / "pins" / "march" / "fits" / each for each in made.fit_ids)
    summary = json.loads((reseeded / "summary.json").read_bytes())
    summary["spec"]["seed"] += 1
    (reseeded / "summary.json").write_text(json.dumps(summary), encoding="utf-8")
    records = pl.read_parquet((altered / "records.parquet").read_bytes())
    with (altered / "records.parquet").open("wb") as file:
        records.with_columns(pl.col("rain").reverse()).write_parquet(file)
    assert [each.verdict for each in idtrail.rebuild("march", fitted)] == ["agrees", "differs", "identical"]
