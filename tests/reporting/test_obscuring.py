"""A point that is obscured upstream after we stored it. All records here are simulated."""

import polars as pl
import pytest

import idtrail
from idtrail.store.kinds import OBSERVATIONS
from idtrail.store.reading import read_stored
from support.records import ident, observation, occurrence, write_dwca
from support.traces import traces
from support.workspaces import rows, value

A = "Larus argentatus"
NEST, PARK = 60.512347, 88_000_123
EXACT = observation(5001, ident(A), location=f"{NEST},10.5", place_ids=[7, PARK])
OBSCURED = observation(5001, ident(A), day=1, location="60.41,10.57", obscured=True, public_positional_accuracy=25_000)


def versions(workspace):
    stored = read_stored(idtrail.Workspace.open(workspace), OBSERVATIONS)
    return stored.sort("updated_at").select("latitude", "place_ids").collect().rows()


def test_the_exact_point_leaves_the_store_and_the_pins_and_stays_out(import_records, tmp_path):
    workspace = import_records(EXACT, observation(5002, ident(A), location="59.987653,10.5"))
    idtrail.import_files(write_dwca(tmp_path / "gbif.zip", [occurrence(1, decimalLatitude=NEST)]), workspace)
    idtrail.pin("before", workspace)
    found = " ".join(traces(workspace, points=[NEST]))
    assert all(each in found for each in ("batches/observations", "batches/occurrences", "tables/verifications"))

    import_records(OBSCURED)

    assert traces(workspace, points=[NEST], numbers=[PARK]) == {}
    points = "select latitude, is_obscured from verifications order by record_id"
    assert idtrail.query(points, workspace, pin="before").rows() == [(60.41, True), (59.987653, False)]
    assert rows(workspace, "select change from changes where refresh > 1 and change != 'new'") == [("obscured",)]
    import_records(EXACT)
    idtrail.import_files(write_dwca(tmp_path / "2.zip", [occurrence(1, decimalLatitude=NEST, day=18)]), workspace)
    assert traces(workspace, points=[NEST], numbers=[PARK]) == {}
    assert rows(workspace, points) == [(60.41, True), (59.987653, False)]


@pytest.mark.extended
def test_a_point_that_is_opened_again_is_exact(import_records):
    import_records(EXACT, OBSCURED)
    workspace = import_records(observation(5001, ident(A), day=2, location=f"{NEST},10.5"))
    assert versions(workspace) == [(60.41, [7]), (60.41, [7]), (NEST, [7])]
    assert value(workspace, "select latitude from verifications") == NEST


@pytest.mark.extended
def test_a_point_that_another_dataset_generalises_later(workspace, tmp_path):
    visit = occurrence(1, datasetKey="0a1b2c3d-0000-4000-8000-000000000001", decimalLatitude=NEST)
    later = {"decimalLatitude": 60.4, "informationWithheld": "Coordinates generalised", "lastInterpreted": "2025-01-01"}
    idtrail.import_files(write_dwca(tmp_path / "1.zip", [visit]), workspace)
    assert traces(workspace, points=[NEST])
    idtrail.import_files(write_dwca(tmp_path / "2.zip", [visit | later]), workspace)
    assert traces(workspace, points=[NEST]) == {}


@pytest.mark.extended
def test_a_pull_that_is_under_way_puts_it_off_until_the_next_publish(import_records):
    workspace = import_records(EXACT)
    with idtrail.Workspace.open(workspace).lock("pull"):
        import_records(OBSCURED)
    assert versions(workspace)[0] == (NEST, [7, PARK])
    idtrail.publish(workspace)
    assert traces(workspace, points=[NEST]) == {}
    assert not idtrail.publish(workspace)


@pytest.mark.extended
def test_fits_lose_the_covariates_of_the_exact_point(fitted, world, import_records):
    def without_rain():
        files = sorted(fitted.glob("**/fits/*/records.parquet"))
        return [
            each
            for file in files
            for each in pl.read_parquet(file.read_bytes()).filter(pl.col("rain").is_null())["record_id"]
        ]

    idtrail.pin("march", fitted)
    record = value(
        fitted,
        "select min(record_id) from covariates join state_probabilities using (record_id) where is_usable",
    )
    [served] = [each for each in world.observations() if f"inat:{each['id']}" == record]
    before = without_rain()
    import_records(served | {"obscured": True, "location": "60.41,10.57", "updated_at": "2026-12-01T00:00:00Z"})
    assert sorted(without_rain()) == sorted([*before, record, record])
    assert idtrail.query("from covariates where record_id = ?", fitted, [record], pin="march").is_empty()
