import io
import zipfile
from xml.etree import ElementTree

import polars as pl
import pytest

from idtrail.sandbox import BACKBONE, COL_XR, INATURALIST_DATASET

NORWAY = {"type": "equals", "key": "COUNTRY", "value": "NO"}


@pytest.fixture
def search(http, services):
    return lambda **params: http.get(f"{services.gbif_url}/v1/occurrence/search", params=params)


@pytest.fixture
def match(http, services):
    url = f"{services.gbif_url}/v2/species/match"
    return lambda name, **params: http.get(url, params={"scientificName": name, **params})


@pytest.fixture
def order(http, served):
    url, login = (
        f"{served.gbif_url}/v1/occurrence/download/request",
        (served.downloads.user, served.downloads.password),
    )
    return lambda predicate=NORWAY, auth=login, **body: http.post(url, json={"predicate": predicate, **body}, auth=auth)


@pytest.fixture
def poll(http, served):
    return lambda key: http.get(f"{served.gbif_url}/v1/occurrence/download/{key}").json()


def table(archive, name):
    return pl.read_csv(archive.read(name), separator="\t", quote_char=None, infer_schema=False)


@pytest.mark.parametrize(
    ("name", "match_type", "found"),
    [
        ("Simularus albus", "EXACT", "Simularus albus"),
        ("Simularus allbus", "VARIANT", "Simularus albus"),
        ("Simularus imaginarius", "HIGHERRANK", "Simularus"),
        ("Nothing here", "NONE", None),
        ("", "NONE", None),
    ],
)
def test_names_match_in_four_ways(match, name, match_type, found):
    reply = match(name)
    assert (reply.status_code, reply.headers["Content-Type"]) == (200, "application/json")
    assert reply.json()["diagnostics"]["matchType"] == match_type
    assert reply.json().get("usage", {}).get("canonicalName") == found


def test_a_retired_name_is_a_synonym_and_alternatives_come_on_request(match):
    reply = match("Simularus obscurus", verbose="True").json()
    assert (reply["synonym"], reply["acceptedUsage"]["canonicalName"]) == (True, "Simularus fuscus")
    assert reply["diagnostics"]["alternatives"]
    assert "usage" not in match("Simularus allbus", strict="true").json()


def test_a_key_matches_only_in_its_own_checklist(match, search, world):
    keys = {each: match(world.target_group, checklistKey=each).json()["usage"]["key"] for each in (BACKBONE, COL_XR)}
    for checklist, key in keys.items():
        for searched in keys:
            count = search(taxonKey=key, checklistKey=searched, limit=0).json()["count"]
            assert count == (len(world.occurrences()) if searched == checklist else 0)
    assert search(taxonKey=keys[COL_XR]).json()["count"] == 0
    assert search().json()["results"][0]["classifications"].keys() == keys.keys()


def test_filters_agree_with_the_records(search):
    records, page = [], {"endOfRecords": False}
    while not page["endOfRecords"]:
        page = search(offset=len(records), limit=1000).json()
        records += page["results"]
    assert (page["limit"], page["count"]) == (300, len({record["key"] for record in records}))
    assert {len(record["eventDate"]) for record in records} == {4, 7, 10, 19, 21}
    cases = [
        ({"country": ["DK", "NO"]}, lambda r: r["countryCode"] != "FI"),
        ({"year": "2021,2022"}, lambda r: r["year"] in (2021, 2022)),
        ({"year": 2025, "month": "1,12"}, lambda r: r["year"] == 2025 and "month" in r),
        ({"day": "*,3"}, lambda r: r.get("day", 9) <= 3),
        ({"decimalLatitude": "60.5,62"}, lambda r: 60.5 <= r.get("decimalLatitude", 0) <= 62),
        (
            {"geometry": "POLYGON((20 59,32 59,32 69,20 69,20 59))"},
            lambda r: r.get("decimalLongitude", 0) > 20,
        ),
        ({"datasetKey": INATURALIST_DATASET}, lambda r: "taxonID" in r),
        ({"occurrenceStatus": "absent"}, lambda r: r["occurrenceStatus"] == "ABSENT"),
        ({"hasCoordinate": "false"}, lambda r: "decimalLatitude" not in r),
        ({"lastInterpreted": "2026-06-01,*"}, lambda r: True),
        ({"contry": "NO"}, lambda r: True),
    ]
    for params, applies in cases:
        assert 0 < search(limit=0, **params).json()["count"] == sum(map(applies, records)), params
    assert search(lastInterpreted="2026-06-02,*").json()["count"] == 0


@pytest.mark.parametrize(
    "params",
    [
        {"offset": 99_701, "limit": 300},
        {"country": "NO,DK"},
        {"year": "2020-2021"},
        {"decimalLatitude": 334},
        {"lastInterpreted": "yesterday"},
        {"limit": -1},
    ],
)
def test_bad_values_are_refused_in_plain_text(search, params):
    reply = search(**params)
    assert (reply.status_code, reply.headers["Content-Type"]) == (400, "text/plain")


def test_datasets_say_that_they_are_simulated(http, services):
    url = f"{services.gbif_url}/v1/dataset"
    assert http.get(f"{url}/{INATURALIST_DATASET}").json()["title"].startswith("Simulated")
    assert http.get(f"{url}/unknown").status_code == 404


@pytest.mark.parametrize("file_format", ["DWCA", "SIMPLE_CSV"])
def test_a_download_is_prepared_then_fetched(http, order, poll, small, file_format):
    not_2025 = {"type": "not", "predicate": {"type": "in", "key": "YEAR", "values": ["2025"]}}
    reply = order({"type": "and", "predicates": [NORWAY, not_2025]}, format=file_format, checklistKey=COL_XR)
    assert (reply.status_code, reply.headers["Content-Type"]) == (201, "application/json")
    states = [poll(reply.text) for _ in range(3)]
    assert [each["status"] for each in states] == ["PREPARING", "RUNNING", "SUCCEEDED"]
    assert ["doi" in each for each in states] == [False, False, True]
    fetched = http.get(states[-1]["downloadLink"])
    assert (fetched.history[0].status_code, len(fetched.content)) == (302, states[-1]["size"])
    archive = zipfile.ZipFile(io.BytesIO(fetched.content))
    rows = table(archive, "occurrence.txt" if file_format == "DWCA" else f"{reply.text}.csv")
    wanted = [o for o in small.occurrences() if o.record.country == "NO" and o.record.event_date[:4] != "2025"]
    assert list(rows["gbifID"]) == [str(each.key) for each in wanted]
    assert rows["taxonKey"].str.starts_with("S").all()
    assert rows.width == (65 if file_format == "DWCA" else 50)


def test_a_request_is_reused_for_two_days_and_its_file_erased_after_six_months(http, order, poll, served, small):
    served.downloads.polls = 0
    key = order().text
    link = poll(key)["downloadLink"]
    assert order(checklistKey=COL_XR).text == key
    small.advance(days=2, events=0)
    assert order().text != key
    small.advance(days=200, events=0)
    assert (http.get(link).status_code, poll(key)["status"]) == (410, "FILE_ERASED")


def test_downloads_are_refused_and_can_fail(order, poll, served):
    assert order(auth=("simulated-user", "wrong")).status_code == 401
    assert order({"type": "equals", "key": None, "value": 1}).status_code == 400
    served.downloads.polls, served.downloads.outcome, served.downloads.most_running = 0, "KILLED", 1
    key = order().text
    assert order(format="DWCA").status_code == 420
    assert poll(key)["status"] == "KILLED"
    assert order().text != key


def test_the_archive_describes_its_own_columns(small, tmp_path):
    archive = zipfile.ZipFile(small.write_dwca(tmp_path / "download.zip"))
    for part in ElementTree.fromstring(archive.read("meta.xml")):
        terms = [field.get("term").rsplit("/")[-1] for field in part.findall("{*}field")]
        assert table(archive, part.find(".//{*}location").text).columns == terms
    rows = table(archive, "occurrence.txt")
    assert len(rows) == len(small.occurrences())
    assert rows["locality"].str.starts_with('"').any()
    assert ElementTree.fromstring(archive.read("metadata.xml")).get("packageId").startswith("10.5072/")
