"""Erasure from each kind of file and pull. People and records are simulated, except where `real_data` gives them."""

import gzip
import io
import ssl
import subprocess
import sys
import zipfile
from functools import partial

import polars as pl
import pytest
import trustme

import idtrail
from idtrail.ingest.intake import ERASED
from idtrail.sandbox import World, serve
from idtrail.store.pseudonyms import Pseudonyms
from support.records import gbif_text, ident, observation, occurrence, write_dwca, write_lines, write_zip
from support.site_export import write_site_export
from support.traces import marks_of, traces
from support.workspaces import configure, countries, refresh, rows, settings_for, table, value

pytestmark = pytest.mark.extended

A = "Larus argentatus"
HER, HIM = 7001, 7002
HERS, HIS, HER_NEXT = 81_005_001, 81_005_003, 81_005_008
# A pull that dies while it reads a download, as in a power cut.
KILLED_PULL = """
import os, sys, idtrail, idtrail.ingest.gbif.feed as feed
feed.term_chunks = lambda *_: os._exit(9)
idtrail.pull(sys.argv[1])
"""


def record(number, user):
    photos = [{"id": number + 10_000_000, "url": f"https://photos.invalid/{number}.jpg", "license_code": "cc-by"}]
    votes = [ident(A, each, previous_observation_taxon_id=None) for each in (user, HER + HIM - user)]
    return observation(number, *votes, community=A, user=user, photos=photos, location=f"60.{number},10.5")


def website_export(path, records, people):
    everything = [
        {name: each[name] for name in ("id", "observed_on", "updated_at", "quality_grade")}
        | {"user_id": each["user"]["id"], "user_login": each["user"]["login"]}
        | dict(zip(("latitude", "longitude"), each["location"].split(","), strict=True))
        for each in records
    ]
    path.write_text(pl.DataFrame(everything).drop({"user_id", "user_login"} - set(people)).write_csv())


def copies(records):
    return [
        occurrence(each["id"] - 5000, A, recordedBy=f"Simulated {each['user']['id']}", decimalLatitude=latitude)
        for each in records
        for latitude in each["location"].split(",")[:1]
    ]


def parquet_download(path, records):
    pl.DataFrame(copies(records)).write_parquet(part := io.BytesIO())
    write_zip(path, {"occurrence.parquet/000000": part.getvalue()})


def recorders(world):
    return {each.key: each.record.terms["recordedBy"] for each in world.occurrences()}


WRITERS = {
    "API JSON": write_lines,
    "site export": write_site_export,
    "website export": partial(website_export, people=["user_id", "user_login"]),
    "website export with logins only": partial(website_export, people=["user_login"]),
    "Darwin Core": lambda path, records: write_dwca(path, copies(records)),
    "simple CSV": lambda path, records: write_zip(path, {"download.csv": gbif_text(copies(records))}),
    "Parquet": parquet_download,
}


@pytest.mark.parametrize("first", list(WRITERS)[1:])
def test_a_person_erased_from_one_kind_of_file_comes_back_through_none(workspace, tmp_path, first):
    WRITERS[first](tmp_path / "first", [record(HERS, HER), record(HIS, HIM)])
    idtrail.import_files(tmp_path / "first", workspace)
    idtrail.pin("before", workspace)
    idtrail.report(workspace)
    marks = marks_of(workspace, HERS)
    assert {"store", "pins", "idtrail.duckdb"} <= {file.split("/")[0] for file in traces(workspace, **marks)}

    assert idtrail.forget(f"inat:{HERS}", workspace).record_ids == [f"inat:{HERS}"]
    assert traces(workspace, **marks) == {}

    # Each file has a record of hers that no other has, and names her in its own way.
    new = {name: HER_NEXT + turn for turn, name in enumerate(WRITERS)}
    for name, write in WRITERS.items():
        write(tmp_path / name, [record(new[name], HER), record(HIS, HIM), record(HERS, HER)])
    imported = idtrail.import_files([tmp_path / name for name in reversed(WRITERS)], workspace)
    assert all(each.rejected[ERASED] for each in imported)
    assert rows(workspace, "select observation_id, independent_supporters from verifications") == [(HIS, 1)]
    pseudonyms = Pseudonyms(idtrail.Workspace.open(workspace).pseudonym_key())
    names = [f"simulated-login-{HER}", f"inat:Simulated {HER}"]
    marks["numbers"] |= {*pseudonyms.of_user_ids(pl.Series([HER])), *pseudonyms.of_names(pl.Series(names))}
    marks["numbers"] |= {each + offset for each in (HERS, *new.values()) for offset in (0, -5000, 10_000_000)}
    marks["texts"] += [f"simulated-login-{HER}", f"Simulated {HER}"]
    assert traces(workspace, **marks) == {}


@pytest.mark.parametrize("source", ["gulls/0082584-220831081235567.zip", "inaturalist/exports/16-10-2021-linz.csv.gz"])
def test_the_busiest_observer_of_a_real_file_is_erased_and_stays_out(real_data, workspace, tmp_path, source):
    idtrail.import_files(path := real_data / source, workspace)
    busiest = "select min(observation_id), count(*) from verifications group by observer order by 2 desc, 1 limit 1"
    [(observation_id, count)], before = rows(workspace, busiest), len(table(workspace))
    marks = marks_of(workspace, observation_id)
    assert traces(workspace, **marks)
    idtrail.forget(f"https://www.inaturalist.org/observations/{observation_id}", workspace)
    assert (len(table(workspace)), traces(workspace, **marks)) == (before - count, {})

    unpacked = (
        zipfile.ZipFile(path).read("occurrence.txt") if path.suffix == ".zip" else gzip.decompress(path.read_bytes())
    )
    (tmp_path / "again.txt").write_bytes(unpacked)
    assert idtrail.import_files(tmp_path / "again.txt", workspace)[0].rejected == {ERASED: count}
    assert (len(table(workspace)), traces(workspace, **marks)) == (before - count, {})


@pytest.mark.parametrize("by_download", [False, True])
def test_a_target_group_loses_a_surveyor_and_an_observer_for_good(workspace, tmp_path, monkeypatch, by_download):
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").configure_cert(context := ssl.create_default_context(ssl.Purpose.CLIENT_AUTH))
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "authority.pem"))
    world = World(seed=2, observations=300, sites=4, visits=3)
    with serve(world, tls=context) as services:
        monkeypatch.setenv("GBIF_USER", services.downloads.user)
        monkeypatch.setenv("GBIF_PWD", services.downloads.password)
        options = {"study": f'target_group = "{world.target_group}"', "gbif": "download_above = 20" * by_download}
        refresh(configure(workspace, settings_for(services, world.species, countries("NO"), **options)))
        busiest = """
            select min(gbif_id) from occurrences where (observation_id is null) = ?
            group by observer order by count(*) desc, 1 limit 1
        """
        named = recorders(world)
        keys = [value(workspace, busiest, is_surveyor) for is_surveyor in (True, False)]
        names = [named[key] for key in keys]
        marks = marks_of(
            workspace, value(workspace, "select observation_id from occurrences where gbif_id = ?", keys[1])
        )
        surveyor = value(workspace, "select observer from occurrences where gbif_id = ?", keys[0])
        surveyed = table(workspace, "occurrences").filter(observer=surveyor)
        marks["texts"] += [*names, surveyor, *surveyed["record_id"]]
        marks["numbers"] |= {int(surveyor, 16), *surveyed["gbif_id"]}
        assert any("listings" in file for file in traces(workspace, numbers=surveyed["gbif_id"]))
        if by_download:
            world.advance(days=3, events=40, region="NO")
            assert subprocess.run([sys.executable, "-c", KILLED_PULL, workspace], check=False).returncode == 9
            assert list(workspace.rglob("*.zip"))
            named = recorders(world)
        others = set(table(workspace, "occurrences")["gbif_id"]) - marks["numbers"]

        for who in (names[0], f"gbif:{keys[1]}"):
            idtrail.forget(who, workspace)
        assert (traces(workspace, **marks), list(workspace.rglob("*.zip"))) == ({}, [])
        assert set(table(workspace, "occurrences")["gbif_id"]) == others

        # It takes up the download that was made before the erasure.
        refresh(workspace)
        # The world goes on until both have new records.
        while not {name for key, name in recorders(world).items() if key not in named} >= set(names):
            world.advance(days=1, events=40, region="NO", kinds=["add_observation", "add_target_records", "identify"])
        marks["numbers"] |= {key for key, name in recorders(world).items() if name in names}
        for reconcile in (False, True):
            [region] = refresh(workspace, reconcile=reconcile).regions
            assert region.received == region.expected
            assert traces(workspace, **marks) == {}
        assert len(table(workspace, "occurrences")) > len(others)
