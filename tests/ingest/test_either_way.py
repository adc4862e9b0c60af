"""Where the services' behaviour is unconfirmed, or their documents disagree, the clients are right either way."""

import socket
from contextlib import closing
from datetime import timedelta
from email.utils import format_datetime

import pytest

import idtrail
from idtrail.errors import SettingsError
from idtrail.ingest.inaturalist.api import Api
from idtrail.ingest.pulling.http import Client
from idtrail.sandbox import BACKBONE, COL_XR, World, server
from idtrail.sandbox.checklists import Checklist
from idtrail.settings.services import Service
from support.workspaces import refresh, table, twin

V2 = "/v2/observations"


@pytest.fixture(scope="module")
def world():
    return World(seed=2, observations=300, sites=1, visits=1)


@pytest.fixture
def api(services):
    service = Service(url=services.inaturalist_url, requests_per_minute=1e9, retry_seconds=0)
    with closing(Client("iNaturalist", service, "")) as client:
        yield Api(client)


def taxon_named(world, name):
    return next(taxon for taxon in world.taxonomy if taxon.name == name and taxon.rank == "species")


@pytest.mark.parametrize("v2", ["takes it", "ignores it", "reads its first id only", "refuses it", "refuses it as 400"])
def test_a_search_finds_the_same_records_whatever_v2_makes_of_ident_taxon_id(api, world, services, v2):
    wanted = [taxon_named(world, name).id for name in world.species[:2]]
    if v2 == "ignores it":
        services.deviations.ignore(V2, "ident_taxon_id")
    elif v2 == "reads its first id only":
        services.deviations.override(V2, ident_taxon_id=str(wanted[0]))
    elif v2 != "takes it":
        services.deviations.refuse(V2, "ident_taxon_id", 400 if "400" in v2 else 422)
    expected = [
        record["id"]
        for record in world.observations()
        if any(
            each["current"] and not each["hidden"] and {each["taxon_id"], *each["taxon"]["ancestor_ids"]} & set(wanted)
            for each in record["identifications"]
        )
    ]
    search = {"ident_taxon_id": ",".join(map(str, wanted))}
    assert api.count(search) == api.count(search) == len(expected)
    assert [record.id for page in api.walk(search) for record in page] == expected
    assert (services.requests[-1].path == V2) == (v2 == "takes it")


def test_a_page_cut_shorter_than_asked_deletes_nothing(api, world, services):
    services.deviations.override(V2, per_page="30")
    ids = {record["id"] for record in world.observations()[:100]}
    for fetch in (api.by_id, api.confirm_absent):
        [(records, missing)] = fetch(ids | {1})
        assert ({record.id for record in records}, missing) == (ids, {1})


def test_a_date_that_cannot_be_read_is_no_failure(api, monkeypatch):
    monkeypatch.setattr(server, "format_datetime", lambda *_, **__: "soon")
    assert api.search_taxa("Aves")


def test_a_service_on_loopback_is_not_asked_through_a_proxy(api, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        assert api.search_taxa("Aves")


def test_retry_after_may_be_a_date(world, services, monkeypatch):
    monkeypatch.setattr("time.sleep", (waits := []).append)
    services.faults.retry_after = format_datetime(world.now + timedelta(seconds=45), usegmt=True)
    services.faults.inject("429")
    with closing(Client("GBIF", Service(url=services.gbif_url, requests_per_minute=1e9), "")) as client:
        assert client.get("/v1/occurrence/search", {"limit": 0}, dict)["count"]
    assert 45 in waits


def with_key(world, checklist):
    key = Checklist(checklist, world.taxonomy).taxon_key(taxon_named(world, world.species[0]))
    return f'gbif_keys = {{ "{world.species[0]}" = "{key}" }}'


def test_a_key_of_the_other_checklist_is_refused_rather_than_matching_nothing(study, world):
    with pytest.raises(SettingsError, match='is a key of the checklist "backbone"'):
        idtrail.pull(study(study=with_key(world, BACKBONE)))


@pytest.mark.extended
def test_a_pull_is_the_same_with_a_key_of_the_right_checklist_and_a_v2_that_ignores_the_taxa(
    study, world, services, tmp_path
):
    refresh(usual := twin(study(), tmp_path / "usual"))
    services.deviations.ignore(V2, "ident_taxon_id")
    refresh(workspace := study(study=with_key(world, COL_XR)))
    assert table(workspace).equals(table(usual))
