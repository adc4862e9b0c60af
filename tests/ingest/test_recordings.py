"""Real files, and replies recorded from the real services, replayed at the HTTP boundary."""

import gzip
import io
import json
from urllib.parse import parse_qs, urlsplit

import polars as pl
import pytest
import requests

import idtrail
from idtrail.errors import SettingsError
from idtrail.ingest.gbif import assumptions, downloads, search
from idtrail.ingest.gbif.files import read_occurrences
from idtrail.ingest.gbif.names import accepted_key
from idtrail.ingest.gbif.records import occurrence_rows
from idtrail.ingest.inaturalist.api import Api
from idtrail.ingest.intake import Intake
from idtrail.ingest.pulling.http import Client, RefusedError
from idtrail.settings.services import CHECKLISTS, Gbif
from idtrail.store.kinds import INATURALIST_DATASET
from idtrail.store.pseudonyms import Pseudonyms
from idtrail.tabular.cells import Calendar
from idtrail.tabular.source import Source
from idtrail.tabular.tables import open_table
from support.workspaces import rows, value

QUERY = search.Query(CHECKLISTS["backbone"], ["1"])


@pytest.mark.parametrize(
    ("name", "count", "is_inaturalist"),
    [
        ("gbif/downloads/0000066-140928181241064.zip", 470, False),
        ("gbif/downloads/gbif_download.zip", 12, False),
        ("gbif/downloads/0009886-250127130748423.zip", 91, False),
        ("gbif/downloads/GBIF_2024_07_11_Tracheophyta.csv.gz", 1026, False),
        ("gbif/downloads/old_snapshot.parquet", 1000, False),
        ("inaturalist/exports/observations_export.csv", 47, True),
        ("inaturalist/exports/observations-568611.csv.zip", 1309, True),
        ("inaturalist/exports/16-10-2021-linz.csv.gz", 1140, True),
    ],
)
def test_a_real_file_imports_whole(real_data, workspace, name, count, is_inaturalist):
    idtrail.import_files(real_data / name, workspace)
    # One file repeats a record, as an absence, on a last line that has no line end.
    lines = count + name.endswith("gbif_download.zip")
    assert rows(workspace, "select rows_read, rows_kept, rows_rejected from sources") == [(lines, lines, 0)]
    assert value(workspace, f"select count(*) from {'observations' if is_inaturalist else 'occurrences'}") == count


def occurrences_in(table):
    kept = []
    intake = Intake("", "", Pseudonyms(b"key"), lambda kind, rows: kept.append(rows), lambda _: None)
    read_occurrences(table, intake)
    return pl.concat([rows for rows in kept if "gbif_id" in rows])


def test_a_snapshots_first_of_january_is_a_year(real_data):
    path = real_data / "gbif/downloads/old_snapshot.parquet"
    found = occurrences_in(open_table(Source(path))).hstack(pl.read_parquet(path, columns=["year", "month", "day"]))
    years = found.filter(pl.col("year").is_not_null(), pl.col("month").is_null())
    assert len(years) > 500
    assert set(years["date_precision"]) == {"year"}
    assert years["event_end"].dt.strftime("%Y-%m-%d").to_list() == [f"{year}-12-31" for year in years["year"]]


def test_obscured_points_are_told_without_the_remark_that_simple_downloads_lack(real_data):
    table = open_table(Source(next((real_data / "gulls").glob("*.zip")), "occurrence.txt"))
    [remarks] = [chunk["remark"] for chunk in table.chunks({"id": 0, "remark": table.find("informationWithheld")})]
    find = table.find
    table.find = lambda name: None if name == "informationWithheld" else find(name)
    assert occurrences_in(table)["is_obscured"].is_not_null().to_list() == remarks.is_not_null().to_list()
    assert remarks.count() == 36


def test_recorded_api_records_import_in_both_versions(real_data, workspace):
    api = real_data / "inaturalist" / "api"
    files = [
        *api.glob("v1/get_observations_*"),
        api / "v1/get_observation.json",
        *api.glob("v2/get_observations_*full*"),
    ]
    results = idtrail.import_files([*files, api / "v1/get_nonexistent_observation.json"], workspace)
    assert [bool(result.rows_kept) for result in results] == [True] * len(files) + [False]
    assert value(workspace, "select count(*) filter (outcome = 'confirmed') from verifications") >= 3


@pytest.mark.parametrize("name", ["v1/get_taxa.json", "v1/get_user_by_id.json", "v1/get_identifications_by_id.json"])
def test_other_api_replies_are_refused(real_data, workspace, name):
    with pytest.raises(idtrail.IdtrailError, match="not an observation"):
        idtrail.import_files(real_data / "inaturalist" / "api" / name, workspace)


class Replay(requests.adapters.BaseAdapter):
    def __init__(self, exchanges):
        super().__init__()
        self.exchanges = iter(exchanges)

    def send(self, request, **_):
        exchange = next(self.exchanges)
        response = requests.Response()
        body = exchange["body"]
        response.raw = io.BytesIO((body if isinstance(body, str) else json.dumps(body)).encode())
        response.status_code, response.request, response.url = exchange["status"], request, request.url
        response.headers.update(exchange["headers"])
        return response

    def close(self):
        pass


def replaying(*exchanges):
    client = Client("The service", Gbif(url="https://recorded.invalid", requests_per_minute=1e9, retry_seconds=0), "")
    client._session.mount("https://", Replay(exchanges))
    return client


@pytest.fixture(scope="module")
def exchanges(real_data):
    files = sorted(real_data.glob("*/exchanges/*"))
    return [each for file in files for each in json.load((gzip.open if file.suffix == ".gz" else open)(file, "rb"))]


def of(exchanges, path, status=200):
    found = [each for each in exchanges if urlsplit(each["url"]).path.endswith(path) and each["status"] == status]
    assert found
    return found


@pytest.mark.parametrize("checklist", CHECKLISTS.values())
def test_every_recorded_search_gives_all_its_records(exchanges, checklist):
    records = 0
    for exchange in of(exchanges, "/occurrence/search"):
        body = exchange["body"]
        assert search.count(replaying(exchange), QUERY) == body["count"]
        intake = Intake("", "", Pseudonyms(b"key"), lambda *_: None, lambda _: None)
        found = occurrence_rows(search.as_terms(body["results"], checklist), intake, Calendar(""), checklist)
        assert found["gbif_id"].to_list() == [record["key"] for record in body["results"]]
        assert found["latitude"].to_list() == [record.get("decimalLatitude") for record in body["results"]]
        for record, row in zip(body["results"], found.iter_rows(named=True), strict=True):
            assert "year" not in record or row["event_start"].year == record["year"]
            if usage := record.get("classifications", {}).get(checklist, {}).get("usage"):
                assert row["gbif_taxon_key"] == usage["key"]
        records += len(found)
    assert records > 2000


def test_the_doctor_finds_nothing_amiss_in_the_form_of_recorded_inaturalist_records(exchanges):
    pages = [
        each
        for each in of(exchanges, "/occurrence/search")
        if {record["datasetKey"] for record in each["body"]["results"]} == {INATURALIST_DATASET}
    ]
    assert len(pages) > 3
    for page in pages:
        checks = {each.name: each.check for each in assumptions.assumptions(replaying(page), CHECKLISTS["backbone"])}
        checks["search"]()
        assert (checks["join"](), checks["terms"]()) == (None, None)


def test_every_recorded_match_is_taken_only_if_it_is_the_name_asked_for(exchanges):
    keys = {}
    for exchange in of(exchanges, "/species/match"):
        asked = parse_qs(urlsplit(exchange["url"]).query)
        if "scientificName" in asked:
            question = (asked["scientificName"][0], *asked.get("kingdom", ()), *asked.get("usageKey", ()))
            try:
                keys[question] = accepted_key(question[0], exchange["body"])
            except SettingsError:
                keys[question] = None
    assert keys["Aves",] == "V2"
    assert keys["Anastrophyllum minutum",] == "2689422"
    assert keys["Helianthus annuus",] is not None
    assert keys["Calopteryx fakeus",] is keys["Calopteryx splendens", "Plantae"] is keys["Calopteryx", "V2"] is None


def test_every_recorded_download_reply_is_understood(exchanges, monkeypatch):
    monkeypatch.setenv("GBIF_USER", "simulated")
    monkeypatch.setenv("GBIF_PWD", "simulated")
    for exchange in of(exchanges, "/download/request", 201):
        assert downloads.request_download(replaying(exchange), QUERY, 1) == exchange["body"]
    polls = [each for each in exchanges if isinstance(each["body"], dict) and "downloadLink" in each["body"]]
    seen = set()
    for exchange in polls:
        seen.add(status := exchange["body"]["status"])
        if status == "SUCCEEDED":
            assert downloads.await_download(replaying(exchange), "key", 0).doi == exchange["body"]["doi"]
        else:
            with pytest.raises(
                downloads.DownloadPendingError if status in ("PREPARING", "RUNNING") else downloads.DownloadLostError
            ):
                downloads.await_download(replaying(exchange), "key", 0)
    assert seen >= {"PREPARING", "RUNNING", "SUCCEEDED"}


def test_every_recorded_error_is_waited_out_or_told_in_the_services_words(exchanges, monkeypatch):
    waits = []
    monkeypatch.setattr("time.sleep", waits.append)
    errors = [each for each in exchanges if each["status"] >= 400]
    assert {each["status"] for each in errors} == {400, 401, 403, 404, 429}
    good = of(exchanges, "/occurrence/search")[0]
    for exchange in errors:
        body = exchange["body"]
        if exchange["status"] == 429:
            assert search.count(replaying(exchange, good), QUERY) == good["body"]["count"]
        else:
            with pytest.raises(RefusedError) as refusal:
                list(Api(replaying(exchange)).walk({}))
            assert (body if isinstance(body, str) else body["error"]).split()[-1] in str(refusal.value)
    assert {3, 31} <= set(waits)
