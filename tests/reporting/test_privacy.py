import re

import polars as pl
import pytest

import idtrail
from idtrail.errors import SettingsError
from idtrail.reporting.privacy import INTERNAL_TABLES
from support.records import every_taxon, ident, observation, occurrence, write_dwca
from support.workspaces import command, configure, rows, table

CANUS, FUSCUS, TERN = "Larus canus", "Larus fuscus", "Sterna hirundo"


@pytest.fixture
def mixed(import_records):
    return import_records(
        every_taxon(),
        observation(1, ident(CANUS), location="60.1234,10.9876"),
        observation(2, ident(CANUS), *(ident(FUSCUS, n) for n in (2, 3, 4)), community=FUSCUS),
        observation(3, ident(FUSCUS), *(ident(CANUS, n) for n in (2, 3, 4)), community=CANUS),
        observation(4, ident(FUSCUS), ident(CANUS, 2, current=False)),
        observation(5, ident("Larus vetus")),
        observation(6, ident(FUSCUS)),
        observation(7, ident("Larus argentatus")),
        observation(8, ident(TERN)),
    )


def sensitive(workspace, privacy):
    configure(workspace, f"[privacy]\n{privacy}\n")
    idtrail.publish(workspace)
    return [n for (n,) in rows(workspace, "select observation_id from verifications where is_sensitive order by 1")][
        :-1
    ]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("larus CANUS", [1, 2, 3, 4, 5]),
        ("Larus vetus", [1, 2, 3, 4, 5]),
        ("Larus argentatus argenteus", [7]),
        ("Sterna", [8]),
        ("Sterna hirunda", [8]),
    ],
)
def test_the_list_covers_reported_accepted_withdrawn_and_renamed_names(mixed, name, expected):
    assert sensitive(mixed, f'sensitive = ["{name}"]') == expected


@pytest.mark.parametrize(
    "content",
    [
        "Sterna hirundo\nLarus argentatus\n",
        "species\n\nsterna hirundo\r\nLarus argentatus Pontoppidan\n",
        "Red list\nnavn;Scientific Name\nmakrellterne;Sterna hirundo\ngråmåke;Larus argentatus\n",
        "Sterna hirundo Linnaeus, 1758\nLarus argentatus Pontoppidan, 1763\n",
    ],
)
def test_a_list_in_a_file_is_read_whole(mixed, content):
    (mixed / "list.csv").write_text(content, encoding="utf-8")
    assert sensitive(mixed, 'sensitive_file = "list.csv"') == [7, 8]


def test_a_list_of_several_columns_with_no_heading_is_refused(mixed):
    (mixed / "list.csv").write_text("makrellterne,Sterna hirundo\ngråmåke,Larus argentatus\n", encoding="utf-8")
    with pytest.raises(SettingsError, match="no column scientific_name"):
        sensitive(mixed, 'sensitive_file = "list.csv"')


@pytest.mark.parametrize("name", ["Sterna", "Sternidae"])
def test_a_record_known_only_through_gbif_is_covered_by_its_name(workspace, tmp_path, name):
    elsewhere = {"datasetKey": "11111111-1111-4111-8111-111111111111", "taxonID": ""}
    download = [occurrence(1, TERN, family="Sternidae", **elsewhere), occurrence(2)]
    configure(workspace, f'[privacy]\nsensitive = ["{name}"]')
    idtrail.import_files(write_dwca(tmp_path / "download.zip", download), workspace)
    assert rows(workspace, "select gbif_id from verifications where is_sensitive") == [(1,)]


@pytest.mark.parametrize("name", [TERN, "Sterna", "Sterna hirundo longipennis", "Thalassea hirundo", "Thalassea"])
def test_the_name_that_gbif_files_a_species_under_is_covered_too(mixed, tmp_path, name):
    renamed = {"genus": "Thalassea", "species": "Thalassea hirundo"}
    elsewhere = renamed | {"datasetKey": "11111111-1111-4111-8111-111111111111", "taxonID": ""}
    download = [
        occurrence(1, TERN, **renamed),
        occurrence(2, TERN, **elsewhere, verbatimScientificName="Sterna hirundo Linnaeus, 1758"),
        occurrence(3, TERN, **elsewhere, verbatimScientificName="makrellterne"),
        occurrence(4),
    ]
    configure(mixed, f'[privacy]\nsensitive = ["{name}"]')
    idtrail.import_files(write_dwca(tmp_path / "download.zip", download), mixed)
    sql = "select coalesce(gbif_id, observation_id) from verifications where is_sensitive order by 1"
    assert rows(mixed, sql) == [(1,), (2,), (3,), (8,), (999_999,)]


@pytest.mark.parametrize(
    ("listed", "published", "filed_as", "observations"),
    [
        ("Larus vetus", CANUS, "Canolarus canus", [1, 2, 3, 4, 5]),
        (CANUS, "Larus vetus", "Canolarus canus", [1, 2, 3, 4, 5]),
        ("Sterna hirunda", TERN, "Thalassea hirundo", [8]),
        ("Thalassea hirundo", TERN, "Thalassea hirundo", [8]),
        (TERN, "Sterna (Sterna) hirundo Linnaeus, 1758", "Thalassea hirundo", [8]),
        (TERN, "STERNA HIRUNDO, L.", "Thalassea hirundo", [8]),
        (TERN, TERN, "", [8]),
        ("Sterna", TERN, "", [8]),
    ],
)
def test_a_publishers_name_is_covered_however_gbif_files_it(mixed, tmp_path, listed, published, filed_as, observations):
    elsewhere = {"datasetKey": "11111111-1111-4111-8111-111111111111", "taxonID": ""}
    filed = {"genus": filed_as.partition(" ")[0], "species": filed_as, "verbatimScientificName": published}
    download = [occurrence(20, TERN, **elsewhere, **filed), occurrence(21, "Larus argentatus", **elsewhere)]
    configure(mixed, f'[privacy]\nsensitive = ["{listed}"]')
    idtrail.import_files(write_dwca(tmp_path / "download.zip", download), mixed)
    sql = "select coalesce(gbif_id, observation_id) from verifications where is_sensitive order by 1"
    assert [n for (n,) in rows(mixed, sql)] == [*observations, 20, 999_999]


def test_a_name_from_any_source_or_earlier_version_counts_and_so_does_gbifs_obscuring(mixed, tmp_path):
    configure(mixed, f'[privacy]\nsensitive = ["{TERN}", "Falco rusticolus"]')
    (tmp_path / "reports.csv").write_text(f"observation_id,reported,verified\n1,{CANUS},{TERN}\n")
    (tmp_path / "verdicts.csv").write_text("observation_id,verdict\n2,Falco rusticolus\n")
    for kind in ("reports", "verdicts"):
        idtrail.import_files(tmp_path / f"{kind}.csv", mixed, import_as=kind)
    elsewhere = {"datasetKey": "11111111-1111-4111-8111-111111111111", "taxonID": ""}
    download = [
        occurrence(1, TERN, **elsewhere),
        occurrence(1, CANUS, lastInterpreted="2025-01-01T00:00:00.000Z", **elsewhere),
        occurrence(
            2,
            catalogNumber=3,
            informationWithheld="Coordinate uncertainty increased to 27000m to protect threatened taxon",
        ),
    ]
    idtrail.import_files(write_dwca(tmp_path / "download.zip", download), mixed)
    sql = "select observation_id from verifications where is_sensitive order by 1"
    assert rows(mixed, sql) == [(1,), (2,), (3,), (8,), (999_999,), (None,)]


def test_a_regions_rates_and_counts_do_not_give_a_withheld_row_away(mixed, tmp_path):
    configure(mixed, f'[regions.reserve]\nplace = 7\n[privacy]\nsensitive = ["{CANUS}"]')
    idtrail.export("rates_by_report", tmp_path / "rates.parquet", mixed)
    assert FUSCUS not in pl.read_parquet(tmp_path / "rates.parquet").filter(region="reserve")["reported_name"]
    result = idtrail.export("verifications", tmp_path / "out.csv", mixed, region="reserve")
    assert result.removed == {"not in the region, or sensitive": 6}


@pytest.mark.parametrize("name", ["record_regions", "rates_by_report"])
def test_an_export_of_one_region_does_not_count_its_sensitive_rows(mixed, tmp_path, name):
    configure(mixed, f'[regions.reserve]\nplace = 7\n[privacy]\nsensitive = ["{TERN}", "{CANUS}"]')
    result = idtrail.export(name, tmp_path / "out.csv", mixed, region="reserve")
    assert list(result.removed) == ["not in the region, or sensitive"]


def test_the_reports_changes_do_not_count_a_regions_sensitive_records(mixed):
    configure(mixed, f'[regions.reserve]\nplace = 7\n[privacy]\nsensitive = ["{CANUS}"]')
    page = idtrail.report(mixed).read_text(encoding="utf-8")
    assert re.findall(r'<td>(Everywhere|reserve)</td><td class="n">(\d+)', page) == [
        ("Everywhere", "9"),
        ("reserve", "3"),
    ]


def test_a_listed_name_that_protects_nothing_is_told_to_the_centre_alone(mixed, tmp_path):
    configure(mixed, f'[privacy]\nsensitive = ["{TERN}", "aves", "Common gull"]')
    output = command("-w", mixed, "export", "verifications", "--out", tmp_path / "out.csv").output
    assert "may protect nothing: Common gull. " in output
    assert "Common gull" not in (tmp_path / "out.csv.about.txt").read_text()
    assert "may protect nothing: Common gull. " in command("-w", mixed, "report").output


def test_an_edit_to_the_list_applies_to_the_very_next_export(mixed, tmp_path):
    configure(mixed, f'[privacy]\nsensitive = ["{CANUS}"]')
    result = idtrail.export("verifications", tmp_path / "out.parquet", mixed)
    hidden = pl.read_parquet(tmp_path / "out.parquet").filter("is_sensitive")
    assert (result.rows, result.coarsened) == (9, 6)
    assert hidden.select("latitude", "longitude", "year").unique().sort("latitude").rows() == [
        (60.25, 10.75, 2024),
        (60.75, 10.75, 2024),
    ]
    assert (
        not hidden.select("record_id", "observation_id", "link", "observed_on", "uploaded_at")
        .count()
        .sum_horizontal()
        .item()
    )


def test_no_output_has_a_person_or_anything_that_leads_to_a_sensitive_point(fitted, world, append_settings, tmp_path):
    append_settings(fitted, f'[privacy]\nsensitive = ["{world.species[0]}"]')
    page = idtrail.report(fitted).read_text(encoding="utf-8")
    idtrail.cite(fitted, tmp_path / "out")
    for name in set(idtrail.query("show tables", fitted)["name"]) - INTERNAL_TABLES:
        idtrail.export(name, tmp_path / "out" / f"{name}.csv", fitted)
    text = page + "".join(file.read_text(encoding="utf-8") for file in (tmp_path / "out").iterdir())
    # The seconds of a fit's time could be some point's longitude.
    text = re.sub(r"(?<=T\d\d:\d\d:\d\d)\.\d+", "", text)
    words = set(re.findall(r"[\w.-]+", text)) | set(re.findall(r"\d+", text))

    def leads(condition):
        found = idtrail.query(
            f"""select observation_id, gbif_id, latitude, longitude, photo_id
            from verifications left join photos using (observation_id) where {condition}""",
            fitted,
        )
        # Short numbers recur by chance.
        return {str(each) for column in found for each in column.drop_nulls() if len(str(each)) > 7}

    secret, public = leads("is_sensitive"), leads("not is_sensitive")
    assert len(secret - public) > 2000
    assert (secret - public) & words == set()
    assert public <= words

    people = {*table(fitted, "identifications")["identifier"], *table(fitted)["observer"]} - {None}
    logins = {record["user"]["login"] for record in world.observations()}
    assert len(people) > 100
    assert not (people | logins) & words
    rates = pl.read_csv(tmp_path / "out" / "rates_by_report.csv", infer_schema=False)
    assert set(rates.filter(reported_name=world.species[0])["region"]) == {"all"}


def test_the_grid_does_not_ring_a_lone_sensitive_record(fitted, append_settings, tmp_path):
    def exported():
        idtrail.export("grid_shares", tmp_path / "grid.parquet", fitted)
        return pl.read_parquet(tmp_path / "grid.parquet")

    assert not exported()["is_coarsened"].any()
    append_settings(fitted, '[privacy]\nsensitive = ["Simularus"]')
    coarse = exported()
    assert len(coarse) > 0
    assert coarse["is_coarsened"].all()
    assert set(coarse["latitude"] % 0.5) == set(coarse["longitude"] % 0.5) == {0.25}


def test_an_internal_export_withholds_nothing_and_says_so(mixed, tmp_path):
    configure(mixed, f'[privacy]\nsensitive = ["{CANUS}"]')
    idtrail.export("verifications", tmp_path / "out.parquet", mixed, internal=True)
    assert pl.read_parquet(tmp_path / "out.parquet").drop("link").equals(table(mixed))
    assert "Marking: Internal" in (tmp_path / "out.parquet.about.txt").read_text()
