import csv
import json
import shutil
import subprocess
from datetime import datetime

import openpyxl
import polars as pl
import pyogrio
import pyproj
import pytest
import shapely

import idtrail
from idtrail.errors import InputError
from idtrail.tabular.writing import write_table
from support.records import INATURALIST, ident, observation, occurrence, write_dwca, write_lines
from support.workspaces import configure, value

CANUS = "Larus canus"
AWKWARD = ["=SUM(1;2)", "{=A1}", '<script>alert("å")</script>', 'Bærum\'s "Østre", Åsa']


@pytest.fixture
def licensed(import_records):
    def photo(number, licence):
        return [{"id": number, "url": f"https://photos.invalid/{number}/square.jpg", "license_code": licence}]

    return import_records(
        observation(4_900_000_001, ident(CANUS), license_code="cc0", photos=photo(1, None)),
        observation(2, ident(CANUS), license_code="cc-by", photos=photo(2, "cc-by")),
        observation(3, ident(CANUS), license_code=None, photos=photo(3, "cc0")),
        observation(4, ident(CANUS), license_code="cc-by-nc", location=None, observed_on="1887-05-17"),
    )


@pytest.fixture(scope="module")
def without_results(tmp_path_factory):
    folder = configure(tmp_path_factory.mktemp("bare"), '[regions.NO]\ncountry = "NO"')
    idtrail.import_files(write_lines(folder / "api.jsonl", [observation(1, ident(CANUS))]), folder)
    return folder


def test_a_missing_licence_is_reserved_and_the_filter_counts_what_it_removed(licensed, tmp_path):
    idtrail.export("verifications", tmp_path / "all.csv", licensed)
    assert pl.read_csv(tmp_path / "all.csv").filter(observation_id=3)["licence"].item() == "all rights reserved"
    result = idtrail.export("verifications", tmp_path / "open.csv", licensed, licences=["CC0", "CC BY"])
    assert result.rows == len(pl.read_csv(tmp_path / "open.csv")) == 2
    assert result.removed == {
        "having the record licence all rights reserved": 1,
        "having the record licence cc-by-nc": 1,
    }
    assert "licence cc-by-nc: 1." in (tmp_path / "open.csv.about.txt").read_text()


def test_a_photos_licence_is_kept_apart_from_its_records(licensed, tmp_path):
    def photos(**filters):
        idtrail.export("photos", tmp_path / "photos.parquet", licensed, **filters)
        return sorted(pl.read_parquet(tmp_path / "photos.parquet")["photo_id"])

    assert photos(photo_licences=["cc0", "cc-by"]) == [2, 3]
    assert photos(licences=["cc0", "cc-by"]) == [1, 2]


def test_a_workbook_has_numbers_dates_text_ids_local_names_and_notes(licensed, tmp_path):
    (licensed / "names.csv").write_text("Scientific name;Local name\nlarus canus;fiskemåke\n", encoding="cp1252")
    configure(licensed, 'local_names = "names.csv"')
    idtrail.export("verifications", tmp_path / "records.xlsx", licensed, licences=["cc0"])
    workbook = openpyxl.load_workbook(tmp_path / "records.xlsx")
    row = dict(zip(*workbook["verifications"].values, strict=True))
    assert (row["observation_id"], row["latitude"], row["reported_name_local"]) == ("4900000001", 60.5, "fiskemåke")
    assert row["observed_on"] == datetime(2024, 1, 1)  # noqa: DTZ001
    idtrail.export("verifications", tmp_path / "old.xlsx", licensed, licences=["cc-by-nc"])
    assert "1887-05-17" in list(openpyxl.load_workbook(tmp_path / "old.xlsx").active.values)[1]
    assert dict(workbook["Notes"].values)["latitude"] == "Public latitude, WGS 84."


def test_awkward_text_stays_text(licensed, tmp_path):
    configure(licensed, "".join(f"[regions.{json.dumps(name)}]\nplace = 7\n" for name in AWKWARD))
    for ending in ("xlsx", "csv"):
        idtrail.export("record_regions", tmp_path / f"out.{ending}", licensed)
    cells = list(openpyxl.load_workbook(tmp_path / "out.xlsx").worksheets[0]["B"])[1:]
    assert {(cell.value, cell.data_type) for cell in cells} == {(name, "s") for name in AWKWARD}
    with (tmp_path / "out.csv").open(encoding="utf-8", newline="") as file:
        assert {row["region"] for row in csv.DictReader(file)} == {"'=SUM(1;2)", *AWKWARD[1:]}
    assert idtrail.export("verifications", tmp_path / "one.csv", licensed, region=AWKWARD[3]).rows == 4


def test_a_geopackage_is_in_the_system_asked_for_and_keeps_rows_without_a_point(licensed, tmp_path):
    for _ in range(2):
        idtrail.export("verifications", tmp_path / "out.gpkg", licensed, crs="25833")
    meta, _, geometries, _ = pyogrio.raw.read(tmp_path / "out.gpkg", layer="verifications")
    points = shapely.from_wkb(geometries)
    assert (meta["crs"], len(points), sum(point is None for point in points)) == ("EPSG:25833", 4, 1)
    assert (points[0].x, points[0].y) == pytest.approx(pyproj.Proj(proj="utm", zone=33)(10.5, 60.5), abs=0.01)


@pytest.mark.extended
def test_gdals_own_program_opens_the_geopackage(fitted_original, tmp_path):
    result = idtrail.export("grid_shares", tmp_path / "out.gpkg", fitted_original, crs="EPSG:3035")
    program = shutil.which("ogrinfo") or pytest.fail("GDAL is not installed")
    info = subprocess.run([program, "-so", "-al", tmp_path / "out.gpkg"], capture_output=True, text=True, check=True)
    assert info.stderr == ""
    assert f"Feature Count: {result.rows}" in info.stdout
    assert "LAEA Europe" in info.stdout


def test_the_grid_has_the_recording_effort(fitted_original, tmp_path):
    idtrail.export("grid_shares", tmp_path / "grid.parquet", fitted_original, region="NO")
    grid = pl.read_parquet(tmp_path / "grid.parquet")
    assert grid.filter(state=grid["state"][0])["records"].sum() == value(
        fitted_original,
        """select count(latitude) from study_records join verifications using (record_id)
        where region = 'NO' and left_out is null""",
    )


@pytest.mark.parametrize(
    ("table", "file", "options", "message"),
    [
        ("verification", "a.csv", {}, 'did you mean "verifications"'),
        ("taxa; drop table taxa", "a.csv", {}, "There is no table"),
        ("taxa", "a.shp", {}, "the ending picks the format"),
        ("taxa", "a.gpkg", {}, "no longitude and latitude"),
        ("taxa", "a.csv", {"licences": ["cc0"]}, "have no licence"),
        ("sources", "a.csv", {}, "inside the centre"),
        ("verifications", "a.csv", {"licences": ["free"]}, "is not a licence"),
        ("verifications", "a.csv", {"region": "Atlantis"}, 'no region "Atlantis"'),
        ("verifications", "a.gpkg", {"crs": "Norway"}, "not a known coordinate system"),
    ],
)
def test_a_bad_request_names_its_cause_and_writes_nothing(fitted_original, tmp_path, table, file, options, message):
    with pytest.raises(InputError, match=message):
        idtrail.export(table, tmp_path / file, fitted_original, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        ("verifications", {"region": "NO"}, "needs its `place`"),
        ("grid_shares", {}, "a study with a covariate"),
        ("evaluations", {}, "No published fit"),
        ("photos", {}, "not with GBIF's"),
    ],
)
def test_an_empty_export_says_why(without_results, tmp_path, table, options, cause):
    result = idtrail.export(table, tmp_path / "out.csv", without_results, **options)
    assert (result.rows, cause in result.warnings[0]) == (0, True)


def test_a_table_that_is_written_in_batches_keeps_its_order_and_gains_coordinates(tmp_path):
    table = pl.select(number=pl.int_range(1000)).with_columns(longitude=10.5, latitude=50 + pl.col("number") / 50)
    write_table(pl.concat([part.lazy() for part in table.iter_slices(100)]), tmp_path / "out.csv", crs="25833")
    written = pl.read_csv(tmp_path / "out.csv")
    assert written.drop("x", "y").equals(table)
    expected = pyproj.Proj(proj="utm", zone=33)(table["longitude"].to_numpy(), table["latitude"].to_numpy())
    assert written["y"].to_numpy() == pytest.approx(expected[1], abs=0.01)


def test_an_export_gives_the_doi_and_counts_that_sum_to_its_gbif_rows(licensed, tmp_path):
    other = {"datasetKey": "11111111-1111-4111-8111-111111111111", "license": "CC0_1_0"}
    download = [occurrence(1, catalogNumber=2), occurrence(2), occurrence(3, **other), occurrence(4, **other)]
    idtrail.import_files(write_dwca(tmp_path / "download.zip", download), licensed)
    idtrail.export("verifications", tmp_path / "out.csv", licensed, licences=["cc0", "cc-by"])
    about = (tmp_path / "out.csv.about.txt").read_text()
    assert "https://doi.org/10.15468/dl.simul8" in about
    assert f"{other['datasetKey']}: 2 records\nGBIF dataset {INATURALIST}: 1 records" in about
    assert pl.read_csv(tmp_path / "out.csv")["gbif_id"].count() == 3
