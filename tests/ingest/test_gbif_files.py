import csv
import io
from datetime import date, datetime

import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

import idtrail
from idtrail.errors import InputError
from idtrail.settings.services import CHECKLISTS
from support.reading import read
from support.records import gbif_text, ident, observation, occurrence, write_dwca, write_lines, write_zip
from support.workspaces import rows, table, twin, value

ROWS = [
    occurrence(1),
    occurrence(2, "Larus argentatus argenteus", recordedBy='"Simulated" Ånne, Jr', eventDate="2021-05-03", day=3),
    occurrence(
        3, datasetKey="survey", occurrenceID="s-3", countryCode="NA", decimalLatitude=-22.5, decimalLongitude=14.5
    ),
    occurrence(4, datasetKey="survey", occurrenceID="", countryCode="", coordinateUncertaintyInMeters=27400.0),
]


def resaved(delimiter=",", change=str, missing="", **options):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, **options)
    writer.writerows(
        [list(ROWS[0]), *([missing if cell == "" else change(cell) for cell in row.values()] for row in ROWS)]
    )
    return text.getvalue()


def as_nordic_excel(cell):
    if isinstance(cell, float):
        return str(cell).replace(".", ",")
    return "03.05.2021" if cell == "2021-05-03" else cell


def as_r():
    header, *lines = resaved(change=lambda cell: cell, missing=float("inf"), quoting=csv.QUOTE_NONNUMERIC).splitlines()
    return "\n".join([f'"",{header}', *(f'"{n}",{line}'.replace("inf", "NA") for n, line in enumerate(lines, 1))])


def frame():
    return pl.DataFrame([{k: None if v == "" else v for k, v in row.items()} for row in ROWS])


def snapshot_folder(path):
    """Parts without endings, one of them empty, with lower-case columns, lists and timestamps."""
    typed = frame().rename(str.lower)
    typed = typed.with_columns(
        pl.col("gbifid").cast(pl.String),
        pl.concat_list("recordedby"),
        pl.col("eventdate").str.head(10).str.to_datetime(),
        pl.col("lastinterpreted").str.head(19).str.to_datetime(),
    )
    (path / "occurrence.parquet").mkdir(parents=True)
    typed[:2].write_parquet(path / "occurrence.parquet" / "000000")
    typed[2:].write_parquet(path / "occurrence.parquet" / "000001")
    (path / "occurrence.parquet" / "000002").touch()
    (path / "citation.txt").write_text("Simulated snapshot https://doi.org/10.15468/dl.simul8")


def parquet_download(path):
    frame().write_parquet(part := io.BytesIO())
    write_zip(path, {"occurrence.parquet/000000": part.getvalue(), "occurrence.parquet/000001": b""})


FORMS = {
    "simple download": lambda path: write_zip(path, {"0001-240101.csv": gbif_text(ROWS)}),
    "unzipped": lambda path: path.write_text(gbif_text(ROWS), encoding="utf-8"),
    "zipped again with its folder": lambda path: write_zip(
        path, {"d/occurrence.txt": gbif_text(ROWS), "d/verbatim.txt": gbif_text(ROWS[:1]), "__MACOSX/d/._x": "x"}
    ),
    "Excel CSV": lambda path: path.write_bytes(resaved().encode("utf-8-sig")),
    "Excel CSV, Nordic": lambda path: path.write_bytes(resaved(";", as_nordic_excel).encode("cp1252")),
    "Excel Unicode text": lambda path: path.write_bytes(resaved("\t").encode("utf-16")),
    "with a title and empty rows": lambda path: path.write_text(f"Gulls, 2021\n,,,\n{resaved()},,,\n\n", "utf-8"),
    "workbook": lambda path: frame().write_excel(path.open("wb"), float_precision=6),
    "R's write.csv": lambda path: path.write_text(as_r(), encoding="utf-8"),
    "Parquet download": parquet_download,
    "snapshot folder": snapshot_folder,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_download_gives_the_same_occurrences(tmp_path, workspace, form):
    idtrail.import_files(write_dwca(tmp_path / "reference.zip", ROWS), workspace)
    FORMS[form](tmp_path / "saved")
    idtrail.import_files(tmp_path / "saved", other := twin(workspace, tmp_path / "other"))
    assert rows(other, "select sum(rows_read), sum(rows_kept) from sources") == [(4, 4)]
    assert table(other, "occurrences").to_dicts() == table(workspace, "occurrences").to_dicts()


def store(tmp_path, workspace, *records, name="d.zip"):
    return idtrail.import_files(write_dwca(tmp_path / name, records), workspace)[0]


def test_records_are_keyed_by_observation_then_occurrence_id_then_gbif_id(tmp_path, workspace):
    store(tmp_path, workspace, *ROWS)
    assert rows(
        workspace, "select record_id, observation_id, country_code, outcome from verifications order by gbif_id"
    ) == [
        ("inat:5001", 5001, "NO", "no_history"),
        ("inat:5002", 5002, "NO", "no_history"),
        ("survey:s-3", None, "NA", "no_history"),
        ("gbif:4", None, None, "no_history"),
    ]
    assert value(workspace, "select doi from sources") == "10.15468/dl.simul8"


def test_a_record_seen_through_both_services_counts_once(tmp_path, import_records):
    workspace = import_records(observation(5001, ident("Larus canus")))
    store(tmp_path, workspace, ROWS[0])
    assert rows(workspace, "select record_id, gbif_id, outcome from verifications") == [("inat:5001", 1, "unverified")]


def test_a_new_gbif_id_makes_no_new_record_and_loses_no_report(tmp_path, workspace):
    store(tmp_path, workspace, ROWS[2])
    (tmp_path / "r.csv").write_text("gbif_id,reported,verified\n3,Larus fuscus,Larus canus\n")
    idtrail.import_files(tmp_path / "r.csv", workspace, import_as="reports")
    store(tmp_path, workspace, ROWS[2] | {"gbifID": 77, "lastInterpreted": "2025-01-01T00:00Z"}, name="e.zip")
    assert rows(workspace, "select gbif_id, outcome from verifications") == [(77, "corrected")]


def test_a_folder_of_downloads_and_other_files_is_read_whole_with_each_doi(tmp_path, workspace):
    (unpacked := tmp_path / "all" / "gbif").mkdir(parents=True)
    (unpacked / "occurrence.txt").write_text(gbif_text(ROWS[:1]), encoding="utf-8")
    (unpacked / "verbatim.txt").write_text(gbif_text(ROWS), encoding="utf-8")
    (unpacked / "metadata.xml").write_text("10.15468/dl.first1")
    write_dwca(tmp_path / "all" / "second.zip", ROWS[1:])
    write_lines(tmp_path / "all" / "records.json", [observation(1)])
    idtrail.import_files(tmp_path / "all", workspace)
    assert rows(workspace, "select name, rows_kept, doi from sources order by 1") == [
        ("occurrence.txt", 1, "10.15468/dl.first1"),
        ("records.json", 1, None),
        ("second.zip", 3, "10.15468/dl.simul8"),
    ]


def test_specimens_that_share_an_occurrence_id_stay_apart(tmp_path, workspace):
    store(tmp_path, workspace, *(occurrence(n, datasetKey="herbarium", occurrenceID="present") for n in (1, 2)))
    assert rows(workspace, "select record_id from verifications order by 1") == [("gbif:1",), ("gbif:2",)]


def test_taxon_keys_are_text_and_name_their_checklist(tmp_path, workspace):
    store(tmp_path, workspace, occurrence(1))
    store(tmp_path, workspace, occurrence(2, taxonKey="3E45"), name="e.zip")
    assert rows(workspace, "select gbif_taxon_key, checklist_key from occurrences order by gbif_id") == [
        ("2481013", CHECKLISTS["backbone"]),
        ("3E45", CHECKLISTS["col"]),
    ]


def test_partial_dates_keep_their_start_end_and_precision(tmp_path, workspace):
    expected = {
        "2020": (date(2020, 1, 1), date(2020, 12, 31), "year", None, 2020),
        "2020-02": (date(2020, 2, 1), date(2020, 2, 29), "month", None, 2020),
        "2020-02-03T23:30+01:00": (date(2020, 2, 3), date(2020, 2, 3), "day", date(2020, 2, 3), 2020),
        "2020-02-03T10:00/2020-02-03T12:00": (date(2020, 2, 3), date(2020, 2, 3), "day", date(2020, 2, 3), 2020),
        "2020-02-03/2020-03-01": (date(2020, 2, 3), date(2020, 3, 1), "range", None, 2020),
        "2019/2020": (date(2019, 1, 1), date(2020, 12, 31), "range", None, None),
        "": (None, None, None, None, None),
    }
    store(
        tmp_path, workspace, *(occurrence(n, eventDate=d, year="", month="", day="") for n, d in enumerate(expected, 1))
    )
    assert rows(
        workspace,
        """select event_start, event_end, date_precision, observed_on, year
        from occurrences join verifications using (gbif_id) order by gbif_id""",
    ) == list(expected.values())


def test_a_stray_quote_survives_and_every_row_is_accounted_for(tmp_path, workspace):
    records = [occurrence(n) for n in range(1, 8001)]
    records[7000]["locality"] = '"Simulated Bay, 5 km'
    records[7100]["decimalLatitude"] = 605
    records[7200]["locality"] = "one\ttoo many"
    records[7300] |= {"eventDate": "spring", "year": "", "month": "", "day": ""}
    result = store(tmp_path, workspace, *records)
    assert rows(workspace, "select rows_read, rows_kept, rows_rejected from sources") == [(8000, 7997, 3)]
    assert value(workspace, "select count(*) from verifications") == result.rows_kept
    assert rows(workspace, "select row_number, reason[:16] from rejected_rows order by 1") == [
        (7101, "has coordinates "),
        (7201, "has 25 fields, a"),
        (7301, "has an eventDate"),
    ]


def test_a_stray_quote_in_the_first_rows_does_not_change_the_separator(tmp_path):
    records = [occurrence(n, issue="COORDINATE_ROUNDED;TAXON_ID_NOT_FOUND") for n in range(1, 20)]
    records[0]["locality"] = '"Simulated Bay'
    assert read(write_dwca(tmp_path / "d.zip", records))[1].rows_kept == 19


def test_a_first_day_that_gbif_made_up_is_not_kept(tmp_path):
    dated = [("2020-01-01T00:00:00", "", ""), ("2020-02-01T00:00:00", 2, ""), ("2020-01-01T00:00:00", 1, 1)]
    records = [occurrence(n, eventDate=e, year=2020, month=m, day=d) for n, (e, m, d) in enumerate(dated, 1)]
    assert read(write_dwca(tmp_path / "d.zip", records))[0]["occurrences"]["event_end", "date_precision"].rows() == [
        (date(2020, 12, 31), "year"),
        (date(2020, 2, 29), "month"),
        (date(2020, 1, 1), "day"),
    ]


def test_a_snapshot_keeps_a_date_from_before_1677(tmp_path):
    old = pa.table({"gbifid": ["1"], "eventdate": [datetime.fromisoformat("1601-05-17")]})
    parquet.write_table(old, tmp_path / "000000", use_deprecated_int96_timestamps=True, store_schema=False)
    assert read(tmp_path / "000000")[0]["occurrences"]["event_start"].item() == date(1601, 5, 17)


def test_a_blurred_point_is_told_by_either_remark_or_by_inaturalists_uncertainty(tmp_path):
    records = [
        occurrence(1, dataGeneralizations="Coordinates generalized to 10 km"),
        occurrence(2, coordinateUncertaintyInMeters=24790),
        occurrence(3, coordinateUncertaintyInMeters=25000),
        occurrence(4, coordinateUncertaintyInMeters=24790, datasetKey="survey"),
    ]
    found = read(write_dwca(tmp_path / "d.zip", records))[0]["occurrences"]
    assert found["is_obscured"].to_list() == [True, True, None, None]


def test_only_what_systems_leave_in_a_folder_is_passed_over(tmp_path):
    (tmp_path / "_gulls.csv").write_text(gbif_text(ROWS), encoding="utf-8")
    for clutter in ("_SUCCESS", "~$gulls.xlsx", "Thumbs.db", ".DS_Store"):
        (tmp_path / clutter).write_bytes(b"\0")
    assert read(tmp_path)[1].rows_kept == len(ROWS)


def test_a_date_that_a_spreadsheet_turned_into_a_number_is_restored(tmp_path, workspace):
    old = occurrence(1, eventDate=5703, year=1915, month=8, day=12)
    store(tmp_path, workspace, old, occurrence(2, eventDate=44333.4, year="", month="", day=""))
    assert rows(workspace, "select event_end from occurrences order by 1") == [
        (date(1915, 8, 12),),
        (date(2021, 5, 17),),
    ]


def test_a_date_that_could_be_read_two_ways_is_not_guessed(tmp_path, workspace):
    (tmp_path / "d.csv").write_text("gbifID,eventDate\n1,03/05/2021\n")
    with pytest.raises(InputError, match=r'"03/05/2021" in column eventDate could have the day or the month first'):
        idtrail.import_files(tmp_path / "d.csv", workspace)
