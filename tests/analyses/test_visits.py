import duckdb
import numpy as np
import polars as pl
import pyproj
import pytest
import shapely
from hypothesis import example, given
from hypothesis import strategies as st

import idtrail
from idtrail.database import packaged_sql
from idtrail.errors import InputError, SettingsError
from idtrail.ingest.geography.grids import points_within
from idtrail.steps.analyses.occupancy import OccupancyJob
from idtrail.steps.analyses.places import squares_around
from support.records import every_taxon, ident, observation, occurrence, taxon, write_dwca
from support.workspaces import configure, rows

A, C, TERN = "Larus argentatus", "Larus canus", "Sterna hirundo"
SURVEY = "0a1b2c3d-0000-4000-8000-000000000001"
SETTINGS = f"""
[regions.here]
place = 7
country = "NO"
[studies.s]
states = ["{A}", "{C}"]
regions = ["here"]
years = [2021, 2024]
target_group = "Aves"
occupancy = true
"""


def surveyed(gbif_id, name, **more):
    return occurrence(gbif_id, name, datasetKey=SURVEY, occurrenceID=f"s{gbif_id}", **{"class": "Aves"} | more)


def with_a_tern(day, *identifications, **more):
    """A day on which one observer recorded a tern, and this."""
    return [observation(100 + day, ident(TERN), day=day), observation(day, *identifications, day=day, **more)]


def test_a_visit_is_coded_by_how_its_record_now_stands(workspace, import_records, tmp_path):
    configure(workspace, SETTINGS)
    import_records(
        every_taxon() | {"place_ids": []},
        *with_a_tern(1, ident(A), community=A),
        *with_a_tern(2, ident(A)),
        *with_a_tern(3, ident(A), community=C),
        *with_a_tern(4, ident(C), community=A),
        *with_a_tern(5, ident(A), ident(C, 2), community="Larus"),
        *with_a_tern(6, ident(A, current=False), ident(C)),
        *with_a_tern(7, ident(A, 2), ident(A, 3), community=A),
        *with_a_tern(8, ident("Larus")),
        *with_a_tern(9, ident(A), community=A),
        *with_a_tern(10, ident(A)),
        observation(11, ident(A), community=A, day=11),
        observation(12, ident(TERN), day=12),
        observation(13, ident(TERN), day=13, location="61.5,10.5"),
    )
    (verdicts := tmp_path / "verdicts.csv").write_text(f"record_id,verdict\ninat:9,{C}\ninat:10,{A}\n")
    idtrail.import_files(verdicts, workspace, import_as="verdicts")

    table, left_out = idtrail.detection_histories(A.lower(), workspace)

    coded = dict(table.select(pl.col("day") - 1, "detected").iter_rows())
    assert coded == {1: 2, 2: 1, 3: 0, 4: 2, 5: 1, 6: 0, 7: 2, 8: 0, 9: 0, 10: 2, 12: 0}
    assert left_out == dict.fromkeys(left_out, 0) | {"visits_with_nothing_else": 1, "visits_to_rare_sites": 1}
    # Effort leaves out the state itself, or it would foretell the detection.
    assert np.exp(table["effort"]).round().to_list() == [1 + (code == 0 and day != 12) for day, code in coded.items()]
    assert dict(idtrail.detection_histories(C, workspace)[0].select("day", "detected").iter_rows())[3 + 1] == 2


def test_a_record_that_is_named_as_a_state_only_later_is_an_uncertain_detection(workspace, import_records, tmp_path):
    configure(workspace, SETTINGS)
    import_records(
        every_taxon() | {"place_ids": []},
        *with_a_tern(1, ident("Larus", current=False), ident(A)),
        *with_a_tern(2, ident("Larus fuscus", current=False), ident(A)),
        *with_a_tern(3, ident("Aves"), ident(A, 2), community="Aves", taxon=taxon(A)),
        *with_a_tern(4, ident("Larus", current=False), ident(A)),
        *with_a_tern(5, ident("Larus", current=False), ident(A), ident(A, 2), community=A),
    )
    (verdicts := tmp_path / "verdicts.csv").write_text(f"record_id,verdict\ninat:4,{TERN}\n")
    idtrail.import_files(verdicts, workspace, import_as="verdicts")
    assert idtrail.detection_histories(A, workspace)[0]["detected"].to_list() == [1, 1, 1, 0, 2]


def test_a_report_with_a_vague_point_is_no_miss(workspace, import_records):
    configure(workspace, SETTINGS)
    import_records(
        every_taxon() | {"place_ids": []},
        *with_a_tern(1, ident(A)),
        *with_a_tern(2, ident(A), public_positional_accuracy=27_000, obscured=True),
        *with_a_tern(3, ident(A), public_positional_accuracy=9000),
        observation(203, ident(A), day=3),
        *with_a_tern(4, ident(C), public_positional_accuracy=9000),
    )
    table, left_out = idtrail.detection_histories(A, workspace)
    assert dict(table.select(pl.col("day") - 1, "detected").iter_rows()) == {1: 1, 3: 1, 4: 0}
    assert left_out["visits_with_an_unplaced_report"] == 1


def test_no_count_tells_of_a_regions_sensitive_records(workspace, import_records):
    configure(workspace, SETTINGS + f'[privacy]\nsensitive = ["{TERN}"]\n')
    vague = observation(2, ident(TERN), public_positional_accuracy=9000)
    captive = observation(3, ident(C), captive=True)
    import_records(every_taxon() | {"place_ids": []}, *with_a_tern(1, ident(A)), vague, captive)
    job, _ = OccupancyJob.plan(idtrail.Workspace.open(workspace), "s", "here")
    assert (len(job.records), job.visits.datasets["records"].sum()) == (1, 1)
    left_out = idtrail.report(workspace).read_text(encoding="utf-8").split("Left out of the visits")[1]
    assert left_out.split("</table>")[0].count("<tr>") == 1


def test_every_record_of_the_group_is_used_or_has_its_reason(workspace, tmp_path):
    configure(workspace, SETTINGS + "[studies.s.sites]\nmonths = [11, 2]\n")
    winter = {"eventDate": "2022-01-10"}
    records = [
        surveyed(1, A, **winter),
        surveyed(2, TERN, eventDate="2021-12-10"),
        surveyed(3, A),
        surveyed(4, A, eventDate="2022-01"),
        surveyed(5, A, **winter, decimalLatitude="", decimalLongitude=""),
        surveyed(6, A, **winter, coordinateUncertaintyInMeters=2500),
        surveyed(7, A, **winter, recordedBy=""),
        surveyed(8, A, **winter, basisOfRecord="LIVING_SPECIMEN"),
        surveyed(9, A, eventDate="2019-01-10"),
        surveyed(10, A, **winter, countryCode="SE"),
        surveyed(
            11, TERN, **winter, species="Simulivulpes rufa", genus="Simulivulpes", family="", **{"class": "Mammalia"}
        ),
        occurrence(12, A, **winter),
    ]
    idtrail.import_files(write_dwca(tmp_path / "d.zip", records), workspace)
    sql = "select gbif_id, left_out, season, state, is_certain from visit_records join verifications using (record_id)"
    found = {gbif_id: rest for gbif_id, *rest in rows(workspace, sql)}
    assert {gbif_id: each[0] for gbif_id, each in found.items() if each[0]} == {
        3: "outside_months",
        4: "no_day",
        5: "no_point",
        6: "vague_point",
        7: "no_observer",
        8: "captive",
        9: "outside_years",
    }
    # Only iNaturalist's research grade reaches GBIF.
    assert {gbif_id: each[1:] for gbif_id, each in found.items() if not each[0]} == {
        1: [2021, A, False],
        2: [2021, None, False],
        12: [2021, A, True],
    }


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (('target_group = "Aves"', ""), "infer visits from a target_group"),
        (("occupancy", "bias"), "the study has none"),
        (("occupancy", "bias_absences"), "needs bias = true"),
    ],
)
def test_an_analysis_that_lacks_what_it_needs_is_refused(workspace, change, message):
    with pytest.raises(SettingsError, match=message):
        idtrail.Workspace.open(configure(workspace, SETTINGS.replace(*change))).settings  # noqa: B018


def test_a_target_group_that_holds_no_stored_taxon_gives_no_visits(workspace, import_records):
    configure(workspace, SETTINGS.replace("Aves", "Avez"))
    import_records(every_taxon(), *with_a_tern(1, ident(A)))
    assert "no stored record is of the target_group" in idtrail.refit(workspace)[1].detail


def test_histories_of_an_unknown_state_name_the_nearest(workspace, import_records):
    configure(workspace, SETTINGS)
    import_records(observation(1, ident(A)))
    with pytest.raises(InputError, match=f'did you mean "{C}"'):
        idtrail.detection_histories("Larus canis", workspace)


@pytest.fixture(scope="module")
def macros():
    with duckdb.connect() as db:
        yield db.execute(packaged_sql("idtrail.sql", "macros"))


@given(longitude=st.floats(-180, 180), latitude=st.floats(-90, 90), km=st.sampled_from([0.1, 1, 2, 7.5, 500]))
@example(longitude=180, latitude=90, km=2)
@example(longitude=-180, latitude=-90, km=0.1)
def test_a_point_lies_close_to_its_sites_centre_which_lies_in_that_site(macros, longitude, latitude, km):
    site, x, y, again = macros.execute(
        """select site_at($1::double, $2::double, $3::double) as site, site_longitude(site, $3) as x,
        site_latitude(site, $3) as y, site_at(x, y, $3)""",
        [longitude, latitude, km],
    ).fetchone()
    assert again == site
    assert pyproj.Geod(a=6_371_000, f=0).inv(longitude, latitude, x, y)[2] < 900 * km


@pytest.mark.parametrize("latitude", [0, 45, 78])
def test_sites_have_the_same_area_at_any_latitude(macros, latitude):
    [(sites,)] = macros.execute(
        """select count(distinct site_at(179.5 + x / 400 - 360 * (x > 200)::int, $1 + y / 400, 2))
        from range(400) as across(x), range(400) as up(y)""",
        [latitude],
    ).fetchall()
    area_km2 = 111.195**2 * np.cos(np.radians(latitude + 0.5))
    assert 1 <= 4 * sites / area_km2 < 1.12


def test_points_within_an_outline_stand_for_equal_areas():
    tropics, arctic = shapely.box(170, 0, 180, 10), shapely.box(-180, 60, -170, 70)
    points = points_within(outline := shapely.MultiPolygon([tropics, arctic]), 4000)
    assert len(points) == pytest.approx(4000, rel=0.02)
    assert shapely.intersects_xy(outline, *points.to_numpy().T).all()
    bands = np.diff(np.sin(np.radians([0, 10, 60, 70])))[::2]
    assert (points["latitude"] > 30).mean() == pytest.approx(bands[1] / bands.sum(), abs=0.01)


def test_the_squares_that_stand_for_a_region_tell_no_more_than_the_coarse_cell():
    def squares(*points):
        return squares_around(pl.DataFrame(points, ["longitude", "latitude"], orient="row"), 0.5)

    assert squares((10.01, 60.01), (10.9, 60.2)).equals(squares((10.49, 60.49), (10.6, 60.4)))
    assert squares((10.01, 60.01), (10.9, 60.2)).equals(shapely.box(10, 60, 11, 60.5))
