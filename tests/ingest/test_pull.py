import json

import polars as pl
import pytest
import shapely

import idtrail
from idtrail.errors import SettingsError
from idtrail.ingest.gbif import search
from idtrail.ingest.pulling.coverage import awaits_pull
from idtrail.sandbox import World, inaturalist_search, serve
from idtrail.settings.services import CHECKLISTS
from support.workspaces import configure, countries, refresh, rows, settings_for, snapshot, table, twin, value


def sent(services, service, path=""):
    return [request for request in services.requests if request.service == service and path in request.path]


def test_a_pull_holds_every_record_first_reported_as_a_study_species(study, world):
    refresh(workspace := study(countries("NO", "DK", "FI")))
    truth = world.truth().filter("has_coordinates", ~pl.col("is_deleted"), ~pl.col("first_report_deleted"))
    reported = truth.filter(pl.col("first_report_name").is_in(world.species), pl.col("first_report_rank") == "species")
    linked = reported.join(table(workspace), on="observation_id", how="left")
    assert linked["reported_name"].to_list() == linked["first_report_name"].to_list()
    assert set(linked["quality_grade"]) == {"research", "needs_id", "casual"}
    assert linked["gbif_id"].has_nulls()
    assert (
        value(workspace, "select count(*) from verifications where accepted_taxon_id > 0 and accepted_name is null")
        == 0
    )


def test_a_report_corrected_to_something_else_between_pulls_is_found(study, world):
    refresh(workspace := study())
    outside = "Aves"
    new = world.add_observation(region="NO", reported=world.species[0])
    world.identify(new, outside, by_observer=True)
    refresh(workspace)
    assert value(workspace, "select reported_name from verifications where observation_id = ?", new) == world.species[0]


def test_requests_ask_only_for_kept_fields_and_name_the_checklist_and_us(study, services):
    refresh(study())
    assert {request.params["fields"][0] for request in sent(services, "inaturalist", "/v2/observations")} >= {"id"}
    assert [request.params["per_page"] for request in sent(services, "inaturalist", "/v1/observations")] == [["0"]]
    assert not any("login" in str(r.params) or r.params.get("fields") == ["all"] for r in services.requests)
    for request in sent(services, "gbif"):
        is_of_registry = request.path.startswith("/v1/dataset/")
        assert request.params.get("checklistKey") == (None if is_of_registry else [CHECKLISTS["col"]])
    assert all(request.headers["User-Agent"].startswith("idtrail/") for request in services.requests)


def test_the_search_moves_to_v1_if_v2_refuses_its_filter(study, tmp_path, services, monkeypatch):
    refresh(workspace := study())
    monkeypatch.setattr(inaturalist_search, "_V2_PARAMETERS", inaturalist_search._V2_PARAMETERS - {"ident_taxon_id"})
    refresh(other := twin(workspace, tmp_path / "other"))
    assert sent(services, "inaturalist", "/v1/observations")
    assert table(other).equals(table(workspace))


@pytest.mark.extended
def test_more_than_ten_thousand_records_arrive_whole_within_the_request_target(workspace):
    world = World(seed=1, observations=12_000, sites=1, visits=1)
    (workspace.parent / "all.geojson").write_text(shapely.to_geojson(shapely.box(0, 50, 40, 75)))
    with serve(world) as services:
        configure(workspace, settings_for(services, world.species, {"all": 'polygons = "../all.geojson"'}))
        [region] = refresh(workspace).regions
    assert region.received == region.expected
    assert region.expected["iNaturalist"] > 10_000
    assert len(sent(services, "inaturalist")) <= 1.2 * value(workspace, "select count(*) from observations") / 200 + 10
    assert max(int(request.params["offset"][0]) for request in sent(services, "gbif", "search")) < 10_000


def test_a_refresh_with_nothing_changed_is_a_few_requests_and_no_rebuild(study, world, services):
    workspace = study(countries("NO", "DK", "FI"), study=f'target_group = "{world.target_group}"')
    refresh(workspace)
    before = snapshot(workspace)
    result = idtrail.pull(workspace)
    assert not idtrail.publish(workspace)
    assert result.new_versions == 0
    assert result.requests["iNaturalist"] <= 3 * 4
    assert result.requests["GBIF"] <= 3 * 6
    assert {name for name, content in snapshot(workspace).items() if before.get(name) != content} <= {
        "store/manifest.json",
        *(name for name in before if name.startswith("store/requests")),
    }


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda name: name[:-1] + "x", "iNaturalist has no taxon named .* Candidates: Simularus"),
        (lambda name: "Nullus nemo", 'no taxon named "Nullus nemo". Candidates: none'),
    ],
)
def test_a_name_without_an_exact_match_stops_with_candidates(study, world, services, change, message):
    before = snapshot(workspace := study(states=[change(world.species[1])]))
    with pytest.raises(SettingsError, match=message):
        idtrail.pull(workspace)
    assert not sent(services, "inaturalist", "/observations")
    assert {name: content for name, content in snapshot(workspace).items() if "requests" not in name} == before


@pytest.mark.parametrize(
    ("name", "verdict"), [("Simularus nemo", "only a higher taxon"), ("Nullus", "no single match")]
)
def test_a_loose_gbif_match_stops_before_any_download(study, services, name, verdict):
    with pytest.raises(SettingsError, match=f'GBIF has {verdict} for "{name}". Candidates:'):
        idtrail.pull(study(study=f'target_group = "{name}"'))
    assert not sent(services, "gbif", "occurrence")


def test_a_fuzzy_gbif_match_is_offered_and_not_taken(study, world):
    with pytest.raises(SettingsError, match=f"only a fuzzy match .* Candidates: {world.species[1]}"):
        idtrail.pull(study(study=f'target_group = "{world.species[1][:-1]}x"'))


def test_a_state_inside_another_is_refused(study, world):
    with pytest.raises(SettingsError, match='lies inside state "Aves"'):
        idtrail.pull(study(states=["Aves", world.species[0]]))


def test_names_are_asked_once(study, services):
    refresh(workspace := study())
    asked = len(sent(services, "gbif", "match")), len(sent(services, "inaturalist", "places"))
    refresh(workspace)
    assert (len(sent(services, "gbif", "match")), len(sent(services, "inaturalist", "places"))) == asked == (4, 1)


def test_a_swap_of_a_study_species_is_followed_and_adds_no_error(study, world):
    refresh(workspace := study())
    counts = """select reported_label, count(*), count(*) filter (outcome = 'corrected') from study_records
        where outcome != 'no_history' group by all order by all"""
    before = rows(workspace, counts)
    world.swap_taxon(world.species[1], "Simularus novus")
    refresh(workspace)
    assert rows(workspace, counts) == before
    # The world's votes are recounted in their new order, which can move a grade.
    assert rows(workspace, "select distinct change from changes where refresh = 2 and change != 'regraded'") == [
        ("renamed",)
    ]


def test_a_report_that_stays_current_on_a_retired_taxon_is_found(study, world):
    ledger, old = world._ledger, world.taxonomy.named(world.species[1])
    alone = [each for each in ledger.surviving() if [one.taxon for one in each.identifications] == [old]]
    staying = next(each for each in alone if each.point and each.region.country == "NO")
    world.swap_taxon(world.species[1], "Simularus novus")
    ledger.delete(staying, staying.identifications[-1], world.now)
    refresh(workspace := study())
    assert rows(workspace, f"select reported_label from study_records where record_id = 'inat:{staying.id}'") == [
        ("Simularus novus",)
    ]


def test_both_taxonomies_give_the_same_records_under_their_own_keys(study):
    refresh(workspace := study())
    col = table(workspace, "occurrences")
    refresh(study(gbif='checklist = "backbone"'))
    backbone = table(workspace, "occurrences")
    assert col["record_id"].equals(backbone["record_id"])
    assert (set(col["checklist_key"]), set(backbone["checklist_key"])) == (
        {CHECKLISTS["col"]},
        {CHECKLISTS["backbone"]},
    )
    assert not set(col["gbif_taxon_key"]) & set(backbone["gbif_taxon_key"])


def test_a_target_group_comes_from_all_datasets_without_histories(study, world, tmp_path):
    refresh(plain := twin(study(), tmp_path / "plain"))
    refresh(workspace := study(study=f'target_group = "{world.target_group}"'))
    assert value(workspace, "select count(distinct dataset_key) from occurrences") == 3
    assert table(workspace, "observations").equals(table(plain, "observations"))
    assert rows(workspace, "select distinct outcome from verifications where observation_id is null") == [
        ("no_history",)
    ]


def test_slices_cover_a_search_even_where_records_lack_the_field(study, world, tmp_path, services, monkeypatch):
    refresh(workspace := study(study=f'target_group = "{world.target_group}"'))
    monkeypatch.setattr(search, "SLICE_RECORDS", 40)
    refresh(sliced := twin(workspace, tmp_path / "sliced"))
    assert any("year" in request.params for request in sent(services, "gbif", "search"))
    assert table(sliced, "occurrences").equals(table(workspace, "occurrences"))


def test_a_region_by_place_or_polygon_holds_what_the_country_does(study, world, tmp_path):
    norway = world.regions[0]
    (tmp_path / "no.geojson").write_text(shapely.to_geojson(shapely.box(*norway.bounds)))
    regions = countries("NO") | {
        "place": f"place = {norway.place_id}",
        "drawn": f"polygons = {json.dumps(str(tmp_path / 'no.geojson'))}",
    }
    refresh(workspace := study(regions))
    held = idtrail.query(
        "select region, record_id from study_records join verifications using (record_id) where not is_obscured",
        workspace,
    )
    by_region = {region: set(records) for region, records in held.group_by("region").agg("record_id").iter_rows()}
    assert len(by_region["NO"]) > 200
    assert by_region["NO"] == by_region["place"] == by_region["drawn"]


def test_a_study_is_not_fitted_on_more_than_was_pulled(study, world):
    def waits(**settings):
        return awaits_pull(idtrail.Workspace.open(study(**settings)), "study", "NO")

    refresh(study(states=world.species[:3], study="years = [2021, 2025]"))
    assert not waits(states=world.species[:2], study="years = [2022, 2025]")
    assert waits(states=world.species, study="years = [2021, 2025]")
    assert waits(states=world.species[:3])


@pytest.mark.extended
def test_changed_settings_leave_what_a_fresh_pull_would_hold(study, world, tmp_path):
    group = f'target_group = "{world.target_group}"\n'
    refresh(workspace := study(countries("NO", "DK"), study=group + "years = [2020, 2026]"))
    world.delete_observation(
        value(workspace, "select min(observation_id) from verifications where country_code = 'NO'")
    )
    world.export_to_gbif()
    refresh(study(study=group + "years = [2020, 2027]"))
    world.advance(events=20, kinds=["move_out", "remove_target_record"])
    refresh(workspace)
    refresh(fresh := twin(workspace, tmp_path / "fresh"))
    assert table(workspace).equals(table(fresh))


def test_two_studies_of_the_same_records_share_one_pull(study, world):
    again = f'[studies.again]\nstates = {json.dumps(list(world.species))}\nregions = ["NO"]\nseed = 1'
    first, second = refresh(study(more=again)).regions
    assert first.received == second.received == first.expected


def test_imported_histories_are_checked_at_the_first_pull(study, world, tmp_path):
    world.write_api_json(tmp_path / "all.json")
    world.write_dwca(tmp_path / "all.zip")
    idtrail.import_files([tmp_path / "all.json", tmp_path / "all.zip"], workspace := study())
    sql = "select observation_id, latitude from verifications where country_code = 'NO' and not is_obscured"
    (deleted, _), (moved, _), (obscured, exact) = rows(
        workspace, f"{sql} and reported_name = ? order by 1 limit 3", world.species[1]
    )
    world.delete_observation(deleted)
    world.move(moved)
    world.obscure(obscured)
    world.export_to_gbif()
    refresh(workspace)
    in_region = {record for (record,) in rows(workspace, "select record_id from study_records where region = 'NO'")}
    assert in_region & {f"inat:{each}" for each in (deleted, moved, obscured)} == {f"inat:{obscured}"}
    for name in ("verifications", "observations", "occurrences"):
        assert value(
            workspace, f"select abs(latitude - ?) > 1e-5 from {name} where observation_id = ?", exact, obscured
        )


def test_years_limit_the_pull(study):
    refresh(workspace := study(study="years = [2022, 2023]"))
    assert rows(
        workspace,
        "select distinct year from observations join verifications using (observation_id) order by 1",
    ) == [(2022,), (2023,)]


def test_imported_records_get_their_histories_at_the_next_pull(study, world, tmp_path):
    world.write_dwca(tmp_path / "all.zip")
    idtrail.import_files(tmp_path / "all.zip", workspace := study())
    lacking = "select count(*) from verifications where observation_id is not null and not has_history"
    assert value(workspace, lacking) > 300
    refresh(workspace)
    assert value(workspace, lacking) == 0
    assert value(workspace, "select count(*) from changes where change = 'history_added'") > 300
