from datetime import timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from idtrail.sandbox import Recorded, serve
from idtrail.sandbox.fields import parse_fields


@pytest.fixture
def get(http, services):
    return lambda path, **params: http.get(services.inaturalist_url + path, params=params)


def walk(http, url, **params):
    rows = []
    params |= {"order_by": "id", "order": "asc", "per_page": 200}
    while page := http.get(url, params=params | {"id_above": rows[-1]["id"] if rows else 0}).json()["results"]:
        rows += page
    return rows


def test_a_walk_by_id_gives_every_record_once(http, services, world):
    assert walk(http, f"{services.inaturalist_url}/v1/observations") == world.observations()


def test_pages_are_cut_and_the_window_is_closed(get, world):
    page = get("/v1/observations", per_page=500).json()
    assert (page["per_page"], len(page["results"])) == (200, 200)
    assert page["results"][0]["id"] == world.observations()[-1]["id"]
    assert get("/v1/observations", per_page=0).json()["results"] == []
    assert get("/v1/observations", per_page=200, page=50).status_code == 200
    assert get("/v1/observations", per_page=200, page=51).json()["status"] == 403
    assert get("/v2/observations", per_page=200, page=51).json()["status"] == "403"


def test_filters_count_what_they_say(get, world):
    taxon_id, records = world.taxonomy.named("Simularus albus").id, world.observations()

    def inside(taxon):
        return taxon and taxon_id in (taxon["id"], *taxon["ancestor_ids"])

    middle = records[1500]["id"]
    cases = [
        ({"taxon_id": taxon_id}, lambda r: inside(r["taxon"])),
        (
            {"ident_taxon_id": taxon_id},
            lambda r: any(i["current"] and not i["hidden"] and inside(i["taxon"]) for i in r["identifications"]),
        ),
        ({"place_id": "7016,8051"}, lambda r: r["place_ids"] in ([7016], [8051])),
        ({"swlng": 20, "swlat": 59, "nelng": -170, "nelat": 69}, lambda r: r["place_ids"] == [7020]),
        ({"d1": "2021-01-01", "d2": "2021-12-31"}, lambda r: (r["observed_on"] or "").startswith("2021")),
        ({"quality_grade": "casual,needs_id"}, lambda r: r["quality_grade"] != "research"),
        ({"license": "cc0,cc-by"}, lambda r: r["license_code"] in ("cc0", "cc-by")),
        ({"licensed": "false"}, lambda r: r["license_code"] is None),
        ({"id_below": middle}, lambda r: r["id"] < middle),
        ({"id": f"{middle},1"}, lambda r: r["id"] == middle),
    ]
    for params, applies in cases:
        for version in ("v1", "v2"):
            total = get(f"/{version}/observations", per_page=0, **params).json()["total_results"]
            assert 0 < total == sum(map(bool, map(applies, records))), params


def test_updated_since_is_inclusive_and_ignored_when_unparsable(http, served, small):
    observation_id = small.withdraw()
    url, since = (
        f"{served.inaturalist_url}/v1/observations",
        small.now.astimezone(timezone(timedelta(hours=2))),
    )
    found = http.get(url, params={"updated_since": since.isoformat(), "only_id": "true"}).json()
    assert found["results"] == [{"id": observation_id}]
    unescaped = http.get(f"{url}?updated_since={since.isoformat()}").json()
    assert unescaped["total_results"] == len(small.observations())


def test_a_search_sees_a_deletion_at_once(http, served, small):
    observation_id = small.add_observation()
    url = f"{served.inaturalist_url}/v1/observations/{observation_id}"
    assert http.get(url).json()["total_results"] == 1
    small.delete_observation(observation_id)
    assert http.get(url).json()["results"] == []


def test_v2_returns_only_the_fields_asked_for(get, http, services):
    assert get("/v2/observations").json()["results"][0].keys() == {"uuid"}
    asked = {"id": True, "taxon": True, "identifications": {"user": {"id": True}}}
    rison = get("/v2/observations", fields="(id:!t,taxon:!t,identifications:(user:(id:!t)))").json()
    record = rison["results"][0]
    assert (record.keys(), record["taxon"].keys()) == ({"uuid", *asked}, {"id"})
    assert record["identifications"][0]["user"].keys() == {"id"}
    assert get("/v2/observations", fields="id,taxon,identifications.user.id").json() == rison
    url, override = f"{services.inaturalist_url}/v2/observations", {"X-HTTP-Method-Override": "GET"}
    assert http.post(url, json={"fields": asked, "per_page": 30}, headers=override).json() == rison
    assert http.post(url, json={"fields": asked}).status_code == 401
    assert get("/v2/observations", fields="all").json() == get("/v1/observations").json()


@given(st.recursive(st.just({}), lambda inner: st.dictionaries(st.sampled_from(["t", "f", "a_b", "id"]), inner)))
def test_rison_reads_back(fields):
    def rison(node):
        return "(" + ",".join(f"{name}:{rison(inner) if inner else '!t'}" for name, inner in node.items()) + ")"

    assert parse_fields(rison(fields)) == fields


@pytest.mark.parametrize("params", [{"taxon": 1}, {"fields": "(id:"}, {"order": "up"}, {"taxon_id": "gull"}])
def test_v2_refuses_bad_parameters(get, params):
    reply = get("/v2/observations", **params)
    assert (reply.status_code, reply.json()["errors"][0]["errorCode"]) == (422, "422")


def test_identifications_hide_withdrawn_ones_unless_asked(http, services, get, world):
    taxon_id = world.taxonomy.named("Simularus marinus").id
    own = [
        each
        for record in world.observations()
        for each in record["identifications"]
        if each["own_observation"] and each["taxon_id"] == taxon_id
    ]
    url, params = (
        f"{services.inaturalist_url}/v1/identifications",
        {"taxon_id": taxon_id, "own_observation": "true"},
    )
    for current, states in ((None, {True}), ("false", {False}), ("any", {True, False})):
        rows = walk(http, url, current=current, **params)
        assert [row["id"] for row in rows] == sorted(each["id"] for each in own if each["current"] in states)
        assert rows[0]["observation"]["user"] == rows[0]["user"]
    assert get("/v2/identifications").status_code == 404


def test_taxa_show_complexes_and_retired_names(get):
    found = get("/v1/taxa", q="Simularus albus").json()["results"]
    assert [each["rank"] for each in found if each["name"] == "Simularus albus"] == ["complex", "species"]
    (successor,) = get("/v1/taxa", q="Simularus obscurus").json()["results"]
    (retired,) = get("/v1/taxa", q="Simularus obscurus", is_active="false", rank="species").json()["results"]
    assert retired["current_synonymous_taxon_ids"] == [successor["id"]]
    assert get(f"/v1/taxa/{retired['id']},1").json()["results"][0]["ancestors"][-1]["name"] == "Simularus"
    assert get("/v1/taxa/" + ",".join(map(str, range(1, 32)))).status_code == 422


def test_a_country_shares_its_name_with_a_township(get, world):
    country, decoy = get("/v1/places/autocomplete", q="Norway").json()["results"]
    assert (country["id"], country["admin_level"], decoy["name"]) == (world.regions[0].place_id, 0, "Norway")
    (place,) = get(f"/v1/places/{country['id']}").json()["results"]
    assert place["geometry_geojson"]["coordinates"][0][0][0] == list(world.regions[0].bounds[:2])


def test_recorded_versions_are_served_in_turn(http, small):
    old = small.observations()
    recorded = Recorded(old, place_id=9)
    start = recorded.now + timedelta(seconds=1)
    changed = small.withdraw()
    with serve(recorded) as services:
        url = f"{services.inaturalist_url}/v2/observations"
        assert len(walk(http, url, place_id=9, fields="id")) == len(old)
        recorded.update([*small.observations(), *old])
        assert [row["id"] for row in walk(http, url, updated_since=start.isoformat(), fields="id")] == [changed]
        match = http.get(f"{services.gbif_url}/v2/species/match", params={"scientificName": small.species[0]})
        assert match.json()["diagnostics"]["matchType"] == "EXACT"
        assert http.get(f"{services.gbif_url}/v1/occurrence/search").json()["count"] == 0
    assert recorded.now == small.now
    recorded.update([], now=start)
    assert recorded.now == start


def test_every_real_record_can_be_walked(http, parks):
    recorded = Recorded(place_id=1)
    for records in parks:
        recorded.update(records)
    with serve(recorded) as services:
        rows = walk(http, f"{services.inaturalist_url}/v2/observations", place_id=1, fields="id")
    assert len({row["id"] for row in rows}) == len(rows) == 56_161
