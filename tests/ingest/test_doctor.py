"""`idtrail doctor` against the stand-in. Every call names its addresses: the defaults are the live services."""

import pytest

import idtrail
from idtrail.sandbox import World, serve
from support.workspaces import command, configure, countries, settings_for, snapshot

V1, V2, IDENTIFICATIONS, SEARCH = "/v1/observations", "/v2/observations", "/v1/identifications", "/occurrence/search"


@pytest.fixture(scope="module")
def served():
    world = World(seed=2, observations=450, sites=1, visits=1)
    with serve(world) as services:
        yield world, services


@pytest.fixture
def services(served):
    _, services = served
    services.requests.clear()
    yield services
    services.deviations.clear()
    services.faults.clear()


@pytest.fixture
def workspace(workspace, served):
    world, services = served
    return configure(workspace, settings_for(services, world.species, countries("NO")))


def ignoring(path, *parameters):
    return lambda deviations: deviations.ignore(path, *parameters)


def dropping(path, key):
    return lambda deviations: deviations.edit(path, lambda each: each.pop(key, None))


def setting(path, **values):
    return lambda deviations: deviations.edit(path, lambda each: each.update(values))


def overriding(path, **values):
    return lambda deviations: deviations.override(path, **values)


def only_current(record):
    if "identifications" in record:
        record["identifications"] = [each for each in record["identifications"] if each["current"]]


def only_current_anywhere(deviations):
    deviations.edit(V2, only_current)
    deviations.edit(IDENTIFICATIONS, lambda row: only_current(row["observation"]))


# For each assumption, ways in which a service could break it and no other.
BREAKS = {
    ("iNaturalist", "names"): [overriding("/v1/taxa", q="nothing"), dropping("/v1/taxa", "ancestor_ids")],
    ("iNaturalist", "places"): [dropping("/places", "admin_level")],
    ("iNaturalist", "withdrawals"): [
        *(ignoring(IDENTIFICATIONS, name) for name in ("current", "own_observation", "place_id")),
        overriding(IDENTIFICATIONS, order="asc"),
        overriding(IDENTIFICATIONS, taxon_id="999999"),
        dropping(IDENTIFICATIONS, "observation"),
    ],
    ("iNaturalist", "withdrawal paging"): [
        ignoring(IDENTIFICATIONS, name) for name in ("id_above", "id_below", "without_observation_taxon_id")
    ],
    ("iNaturalist", "ids"): [dropping(V2, "id"), overriding(V2, quality_grade="research")],
    ("iNaturalist", "fields"): [
        *(dropping(V2, name) for name in ("obscured", "community_taxon_id", "public_positional_accuracy")),
        lambda deviations: deviations.edit(V2, only_current),
        only_current_anywhere,
    ],
    ("iNaturalist", "taxa"): [dropping("/v1/taxa/", "rank_level"), dropping("/v1/taxa/", "ancestor_ids")],
    ("iNaturalist", "proposals"): [ignoring(V1, "ident_taxon_id"), overriding(V1, quality_grade="casual")],
    ("iNaturalist", "changes"): [ignoring(V2, "updated_since")],
    ("iNaturalist", "walk"): [
        *(ignoring(V2, name) for name in ("order", "id_above", "place_id", "d2")),
        overriding(V2, per_page="40"),
    ],
    ("GBIF", "names"): [dropping("/species/match", "usage")],
    ("GBIF", "search"): [
        *(ignoring(SEARCH, name) for name in ("checklistKey", "country", "datasetKey")),
        dropping(SEARCH, "classifications"),
        dropping(SEARCH, "key"),
    ],
    ("GBIF", "join"): [setting(SEARCH, catalogNumber="7")],
    ("GBIF", "terms"): [dropping(SEARCH, "lastInterpreted"), setting(SEARCH, decimalLatitude="north")],
    ("GBIF", "ranges"): [
        ignoring(SEARCH, "year"),
        ignoring(SEARCH, "decimalLatitude"),
        lambda deviations: deviations.refuse(SEARCH, "lastInterpreted", 400),
    ],
}


def judged(findings, verdict):
    return [(each.service, each.name) for each in findings if each.verdict == verdict]


def test_every_assumption_holds_on_the_stand_in_in_about_a_dozen_requests_that_store_nothing(workspace, services):
    before = snapshot(workspace)
    findings = idtrail.doctor(workspace)
    assert set(judged(findings, "holds")) == {*BREAKS, ("iNaturalist", "proposals in v2")}
    assert len(findings) == len(BREAKS) + 1
    assert len(services.requests) == 13
    [(tally, spent)] = snapshot(workspace).items() - before.items()
    assert (tally.startswith("store/requests/"), len(spent)) == (True, 10)


@pytest.mark.parametrize(
    ("assumption", "deviate"),
    [
        pytest.param(key, deviate, id=f"{'-'.join(key)}-{n}", marks=[pytest.mark.extended] * (n > 0))
        for key, ways in BREAKS.items()
        for n, deviate in enumerate(ways)
    ],
)
def test_each_check_fails_when_its_assumption_is_false(workspace, services, assumption, deviate):
    deviate(services.deviations)
    findings = idtrail.doctor(workspace)
    assert judged(findings, "broken") == [assumption]
    assert all(each.detail for each in findings if each.verdict != "holds")


@pytest.mark.parametrize("how", ["ignore", "refuse"])
def test_what_a_pull_works_around_is_told_and_is_no_failure(workspace, services, how):
    getattr(services.deviations, how)(V2, "ident_taxon_id")
    result = command("doctor", "-w", workspace)
    assert result.exit_code == 0
    assert "worked around  iNaturalist, proposals in v2" in result.stdout


def test_it_needs_no_workspace_and_exits_with_1_when_something_is_broken(services, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("time.sleep", lambda _: None)
    addresses = ("--inaturalist-url", services.inaturalist_url, "--gbif-url", services.gbif_url)
    services.faults.inject("503", times=None, service="inaturalist")
    result = command("doctor", *addresses)
    assert result.exit_code == 1
    assert "kept answering with status 503, after 2 attempts" in result.stdout
    assert "Broken: 1, not checked: 10, holds: 5." in result.stderr
    assert not list(tmp_path.iterdir())
