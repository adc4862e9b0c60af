import json

import numpy as np
import pyogrio
import pytest
import shapely
from pyproj import Transformer

import idtrail
from idtrail.errors import SettingsError
from idtrail.steps.analyses.fit_inputs import borrowed_counts, fit_inputs
from support.rasters import write_raster
from support.records import every_taxon, ident, observation, occurrence, write_dwca
from support.workspaces import configure, rows

A, C, F, TERN = "Larus argentatus", "Larus canus", "Larus fuscus", "Sterna hirundo"
LATEST = every_taxon() | {"updated_at": "2024-06-01T00:00:00Z", "place_ids": []}


def study(region="place = 7", states=(A, C), more=""):
    return f'[regions.here]\n{region}\n[studies.s]\nstates = {json.dumps(states)}\nregions = ["here"]\n{more}\n'


def members(workspace, columns):
    sql = f"select observation_id, {columns} from study_records join verifications using (record_id) order by 1"
    return {row[0]: row[1:] for row in rows(workspace, sql) if row[0] != LATEST["id"]}


def test_labels_verdicts_and_reasons_for_leaving_out(tmp_path, workspace, import_records):
    configure(workspace, study('place = 7\ncountry = "NO"', more="years = [2021, 2024]"))
    import_records(
        LATEST,
        observation(1, ident(A), community=A),
        observation(2, ident(A), community=C),
        observation(3, ident(A), community=TERN),
        observation(4, ident(TERN), community=A),
        observation(5, ident("Larus"), community=C),
        observation(6, ident(A), ident(C, 2), community="Larus"),
        observation(7, ident("Larus argentatus argenteus")),
        observation(8, ident(F), community=TERN),
        observation(9, ident("Larus"), ident(A, 2), community="Larus"),
        observation(10, ident(A), captive=True),
        observation(11, ident(A), day=150),
        observation(12, ident(A, 2), community=A),
        observation(13, ident("Larus divisus"), community=C),
        observation(14, ident(A), place_ids=[8]),
        observation(15, ident(A), observed_on="2019-01-01"),
    )
    idtrail.import_files(write_dwca(tmp_path / "d.zip", [occurrence(1)]), workspace)
    assert members(workspace, "reported_label, verified_state, left_out") == {
        1: (A, A, None),
        2: (A, C, None),
        3: (A, "other", None),
        4: ("other", A, None),
        5: ("coarser", C, None),
        6: (A, None, None),
        7: (A, None, None),
        10: (A, None, "captive"),
        11: (A, None, "too_young"),
        12: (None, None, "no_report"),
        13: (None, None, "undecidable"),
        14: (A, None, "outside_regions"),
        15: (A, None, "outside_years"),
        5001: (None, None, "no_history"),
    }


def test_votes_and_changes_of_mind_are_given_as_labels(workspace, import_records):
    configure(workspace, study())
    changed_vote = [ident(C, 2, current=False), ident(A, 2)]
    swapped_vote = [ident("Larus vetus", 3, current=False), ident(C, 3, swap=True)]
    import_records(
        LATEST,
        observation(1, ident(A)),
        observation(
            2, ident(A), *changed_vote, *swapped_vote, ident(TERN, 4), ident("Larus", 5), ident(F, 6, hidden=True)
        ),
        observation(3, ident(A, current=False), ident(C), ident("Larus divisus", 2)),
        observation(4, ident(A, current=False), ident(C, 2), ident(C), community=C),
    )
    assert members(workspace, "votes, revised_label, revised_alone") == {
        1: (None, None, None),
        2: ([C, C, "coarser", "other"], None, None),
        3: (["coarser"], C, True),
        4: ([C], C, False),
    }


def test_a_region_borrows_each_other_record_once_and_none_of_its_own(workspace, import_records):
    regions = "".join(f"[regions.r{n}]\nplace = {n}\n" for n in (1, 2, 3))
    configure(workspace, f'{regions}[studies.s]\nstates = ["{A}"]\nregions = ["r1", "r2", "r3"]')
    places = [[1], [1, 2], [2], [2, 3], [3]]
    import_records(LATEST, *(observation(n, ident(A), place_ids=each) for n, each in enumerate(places, 1)))
    opened = idtrail.Workspace.open(workspace)
    assert borrowed_counts(opened, "s", "r1", fit_inputs(opened, "s", "r1").spec)["(records)"].sum() == 3


def test_a_state_may_be_a_genus(workspace, import_records):
    configure(workspace, study(states=["Larus", "Sterna"]))
    import_records(LATEST, observation(1, ident(A), community=C), observation(2, ident("Aves"), community=TERN))
    assert members(workspace, "reported_label, verified_state") == {1: ("Larus", "Larus"), 2: ("coarser", "Sterna")}


def test_experience_counts_within_the_study_up_to_the_cap(workspace, import_records):
    configure(workspace, study(more="experience_cap = 3"))
    import_records(LATEST, *(observation(n, ident(TERN if n == 2 else A)) for n in range(1, 7)))
    assert members(workspace, "experience, prior_study_records, prior_observations") == {
        1: (1, 0, 0),
        3: (2, 1, 2),
        4: (3, 2, 3),
        5: (3, 3, 4),
        6: (3, 4, 5),
    }


def test_a_misspelt_state_stops_the_refit(workspace, import_records):
    configure(workspace, study(states=[A, "Larus canis"]))
    import_records(LATEST, observation(1, ident(A)), observation(2, ident(C)))
    with pytest.raises(SettingsError, match=r'"Larus canis". Did you mean "Larus canus"'):
        idtrail.refit(workspace)


@pytest.mark.parametrize(("name", "crs"), [("areas.geojson", "EPSG:4326"), ("areas.gpkg", "EPSG:25833")])
def test_a_region_may_be_polygons_in_any_coordinate_system(workspace, import_records, name, crs):
    configure(workspace, study(f'polygons = "{name}"\nwhere = {{ county = "Trøms" }}'))
    project = Transformer.from_crs("EPSG:4326", crs, always_xy=True).transform
    ring = shapely.box(10, 60, 11, 61).difference(shapely.box(10.4, 60.4, 10.6, 60.6))
    shapes = [shapely.transform(shape, project, interleaved=False) for shape in (ring, shapely.box(12, 60, 13, 61))]
    counties = [np.array(["Trøms", "Elsewhere"], dtype=object)]
    pyogrio.raw.write(workspace / name, shapely.to_wkb(shapes), counties, ["county"], geometry_type="Polygon", crs=crs)
    points = ["60.2,10.2", "60.5,10.5", "60.5,12.5", None]
    import_records(*(observation(n, ident(A), location=point) for n, point in enumerate(points, 1)))
    assert members(workspace, "region") == {1: ("here",), 2: (None,), 3: (None,), 4: (None,)}

    configure(workspace, study(f'polygons = "{name}"\nwhere = {{ county = "Troms" }}'))
    with pytest.raises(SettingsError, match='no feature with county "Troms".*Trøms'):  # noqa: RUF043
        idtrail.publish(workspace)


def test_an_obscured_point_stays_in_the_fit_without_a_covariate_finer_than_it(workspace, import_records):
    configure(workspace, '[covariates.rain]\nraster = "rain.tif"\n' + study(more='covariates = ["rain"]'))
    write_raster(workspace / "rain.tif", np.full((100, 100), 700.0), west=10, north=61, size=0.01)
    import_records(
        LATEST,
        observation(1, ident(A)),
        observation(2, ident(A), obscured=True, public_positional_accuracy=27_000),
        observation(3, ident(A), public_positional_accuracy=5_000),
        observation(4, ident(A), location=None),
    )
    assert fit_inputs(idtrail.Workspace.open(workspace), "s", "here").records["rain"].to_list() == [
        700,
        None,
        None,
        None,
    ]
    assert rows(workspace, "select value, is_usable from covariates where record_id = 'inat:2'") == [(700, False)]
