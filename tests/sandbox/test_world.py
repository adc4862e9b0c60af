import json
from datetime import timedelta

import polars as pl
import pytest
import rasterio
from hypothesis import given, settings
from hypothesis import strategies as st

from idtrail.errors import InputError
from idtrail.sandbox import INATURALIST_DATASET, Behaviour, World


def shown(world):
    return {record["id"]: record for record in world.observations()}


def listed(world):
    """GBIF's iNaturalist records, by observation id."""
    ours = (each for each in world.occurrences() if each.record.dataset_key == INATURALIST_DATASET)
    return {int(each.record.catalog_number): each for each in ours}


def test_a_seed_fixes_the_world_and_its_future():
    first, second, other = (World(seed, 100, sites=2) for seed in (5, 5, 6))
    first.observations()  # looking must not change anything
    for world in (first, second, other):
        world.advance()
    assert first.observations() == second.observations() != other.observations()
    assert first.truth().equals(second.truth())


def test_each_region_has_enough_corrections_to_fit(world):
    corrected = world.truth().filter(
        "first_report_is_wrong",
        pl.col("community_name") == pl.col("true_name"),
        ~pl.col("first_report_deleted"),
    )
    counts = dict(corrected["region"].value_counts().iter_rows())
    assert all(counts[region.name] >= 40 for region in world.regions)


def test_observers_learn_and_err_at_the_stated_rate(world):
    reports = world.truth().filter(first_report_rank="species")
    novices, experts = (
        reports.filter(pl.col("prior_observations") < 2),
        reports.filter(pl.col("prior_observations") > 20),
    )
    for group, rate in ((novices, 0.2), (experts, 0.03)):
        assert group["error_probability"].mean() == pytest.approx(rate, rel=0.1)
        assert group["first_report_is_wrong"].mean() == pytest.approx(rate, rel=0.3)


def test_error_rates_can_be_set():
    truth = World(observations=200, behaviour=Behaviour(novice_error=0, expert_error=0)).truth()
    assert not truth["first_report_is_wrong"].any()


def test_wrong_reports_are_verified_less_often(world):
    grades = world.truth().group_by("first_report_is_wrong").agg((pl.col("quality_grade") == "research").mean())
    share = dict(grades.iter_rows())
    assert share[True] < share[False] - 0.1


def test_the_default_world_holds_every_awkward_case(world):
    truth, records = world.truth(), world.observations()
    history = [each for record in records for each in record["identifications"]]
    assert {"subspecies", "complex", "genus"} <= {each["taxon"]["rank"] for each in history}
    assert any(each["hidden"] for each in history)
    assert any(each["taxon_change"] for each in history)
    assert any(not each["taxon"]["is_active"] for each in history)
    assert {each["vision"] for each in history} == {True, False}
    assert {each["disagreement"] for each in history} == {True, False, None}
    for name in ("taxon", "location", "observed_on", "license_code", "identifications", "photos"):
        assert any(not record[name] for record in records), name
    for name in ("first_report_deleted", "is_deleted", "is_obscured", "is_captive"):
        assert truth[name].any(), name
    assert all(each["user"]["login"].startswith("simulated-") for each in history)


def test_the_raster_holds_the_rain_that_species_follow(world, tmp_path):
    truth = world.truth()
    with rasterio.open(world.write_rainfall(tmp_path / "rain.tif")) as raster:
        sampled = [int(cell[0]) for cell in raster.sample(truth.select("longitude", "latitude").rows())]
        on_land = truth.with_columns(sampled=pl.Series(sampled)).filter(pl.col("sampled") != raster.nodata)
    assert 0.95 < len(on_land) / len(truth) < 1
    assert on_land["sampled"].to_list() == on_land["rainfall_mm"].to_list()
    rain = dict(truth.group_by("true_name").agg(pl.col("rainfall_mm").mean()).iter_rows())
    assert rain["Simularus fuscus"] > rain["Simularus canescens"] + 200


@settings(max_examples=15)
@given(st.integers(0, 10_000))
def test_the_served_history_gives_the_true_first_report_unless_it_was_deleted(seed):
    world = World(seed, 60, sites=1)
    world.swap_taxon("Simularus albus")
    world.advance(events=200)
    records, taxonomy = shown(world), world.taxonomy
    for row in world.truth().filter(is_deleted=False, first_report_deleted=False).iter_rows(named=True):
        history = [each for each in records[row["observation_id"]]["identifications"] if not each["hidden"]]
        first = min(history, key=lambda each: each["id"], default=None)
        is_report = first and first["own_observation"]
        name = taxonomy.lifted(taxonomy.today(taxonomy[first["taxon_id"]])).name if is_report else None
        assert name == row["first_report_name"]
        current = [each["user"]["id"] for each in history if each["current"]]
        assert len(current) == len(set(current))


def test_a_swap_replaces_current_identifications_and_leaves_withdrawn_ones(small):
    kept, withdrawn = (small.add_observation(reported="Simularus marinus") for _ in range(2))
    small.withdraw(withdrawn)
    before, errors = shown(small), small.truth()["first_report_is_wrong"].sum()
    small.swap_taxon("Simularus marinus", "Simularus novus")
    after = shown(small)
    old, new = sorted(after[kept]["identifications"], key=lambda each: each["id"])
    assert (old["current"], new["current"], new["taxon_change"]["type"]) == (False, True, "TaxonSwap")
    (left,) = after[withdrawn]["identifications"]
    assert left["taxon"]["current_synonymous_taxon_ids"] == [new["taxon_id"]]
    assert after[withdrawn]["updated_at"] == before[withdrawn]["updated_at"]
    assert "Simularus novus" in small.species
    assert small.truth()["first_report_is_wrong"].sum() == errors


def test_a_deleted_first_report_stays_in_the_truth(small):
    observation_id = small.add_observation(reported="Simularus albus borealis")
    small.delete_identification(observation_id, first_report=True)
    row = small.truth().row(by_predicate=pl.col("observation_id") == observation_id, named=True)
    assert (row["first_report_name"], row["first_report_deleted"]) == ("Simularus albus", True)
    assert shown(small)[observation_id]["identifications"] == []


@pytest.mark.parametrize("silent", [False, True])
@pytest.mark.parametrize(
    ("change", "field"), [("relicense", "license_code"), ("flip_captive", "captive"), ("obscure", "location")]
)
def test_only_a_silent_change_leaves_updated_at_alone(small, change, field, silent):
    before = shown(small)
    observation_id = getattr(small, change)(silent=silent)
    old, new = before[observation_id], shown(small)[observation_id]
    assert new[field] != old[field]
    assert (new["updated_at"] == old["updated_at"]) == silent


def test_a_late_arrival_is_behind_every_watermark(small):
    before = shown(small)
    observation_id = small.late_arrival()
    assert observation_id not in before
    assert observation_id < max(before)
    assert small.truth().filter(observation_id=observation_id)["updated_at"].item() < small.now - timedelta(30)


def test_a_record_moves_out_and_back(small):
    observation_id = small.move(region="NO")
    assert small.truth().filter(observation_id=observation_id)["region"].item() is None
    small.move(observation_id, to="Denmark")
    assert shown(small)[observation_id]["place_ids"] == [small.regions[1].place_id]


def test_advancing_one_region_leaves_the_others_alone(small):
    def others():
        places = [[region.place_id] for region in small.regions if region.country != "DK"]
        records = [record for record in small.observations() if record["place_ids"] in places]
        rows = [(o.key, o.last_interpreted) for o in small.occurrences() if o.record.country in ("NO", "FI")]
        return records, rows

    before, start = others(), small.now
    assert small.advance(days=2, events=300, region="DK").total() > 250
    assert others() == before
    assert small.now == start + timedelta(days=2)


def test_gbif_lists_open_research_grade_records_and_lags_until_an_export(small):
    open_licence = pl.col("license_code").is_in(["cc0", "cc-by", "cc-by-nc"])
    exported = small.truth().filter(open_licence, quality_grade="research", is_deleted=False)
    assert set(listed(small)) == set(exported["observation_id"])
    gone, blurred = exported.filter(is_obscured=False)["observation_id"][:2]
    small.delete_observation(gone)
    small.obscure(blurred)
    assert gone in listed(small)
    small.export_to_gbif()
    assert gone not in listed(small)
    assert [key for key, each in listed(small).items() if each.last_interpreted == small.now] == [blurred]
    small.export_to_gbif(reinterpret_all=True)
    assert {each.last_interpreted for each in small.occurrences()} == {small.now}


def test_a_reassigned_gbif_id_lasts(small):
    keys = {observation_id: each.key for observation_id, each in listed(small).items()}
    changed = small.reassign_gbif_id()
    small.export_to_gbif(reinterpret_all=True)
    assert [key for key, each in listed(small).items() if each.key != keys[key]] == [changed]


def test_target_group_records_come_and_go(small):
    before = {each.record.occurrence_id for each in small.occurrences()}
    added, removed = small.add_target_records(), small.remove_target_record()
    small.export_to_gbif()
    assert {each.record.occurrence_id for each in small.occurrences()} == (before | set(added)) - {removed}


def test_surveys_mostly_find_birds_where_they_live(world):
    occupied = set(world.occupancy().filter("is_occupied").select("longitude", "latitude", "name").rows())
    found = [
        (*record.point, record.taxon.name) in occupied
        for record in (each.record for each in world.occurrences())
        if record.dataset_key != INATURALIST_DATASET and record.point and record.taxon.name in world.species
    ]
    assert 0.85 < sum(found) / len(found) < 1


def test_api_json_holds_every_surviving_observation(small, tmp_path):
    page = json.loads(small.write_api_json(tmp_path / "page.json").read_text())
    assert [each["id"] for each in page["results"]] == list(small.truth().filter(is_deleted=False)["observation_id"])


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda world: world.withdraw(7), "observation 7"),
        (lambda world: world.advance(region="Atlantis"), "Atlantis"),
        (lambda world: world.advance(kinds=["flood"]), "flood"),
        (lambda world: world.identify(name="Larus canus"), "Larus canus"),
        (lambda world: world.swap_taxon("Simularus"), "genus"),
    ],
)
def test_an_impossible_change_is_named(small, change, named):
    with pytest.raises(InputError, match=named):
        change(small)
