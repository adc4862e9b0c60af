"""Whatever a file holds, its reader gives rows or an `InputError`. IDTRAIL_FUZZ=20 tries twenty times as many."""

import csv
import gzip
import io
import json
import os
from contextlib import suppress
from datetime import date

import msgspec
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from idtrail.errors import InputError, SettingsError
from idtrail.ingest import json_stream
from idtrail.ingest.files import find_units
from idtrail.ingest.gbif.titles import titles_beside
from idtrail.ingest.own_tables.name_lists import read_name_list
from idtrail.tabular import delimited, read_table
from idtrail.tabular.dialect import Dialect
from idtrail.tabular.source import Source
from support.reading import read
from support.records import INATURALIST, gbif_text, ident, observation, occurrence, write_dwca, write_zip


def examples(count):
    return settings(max_examples=count * int(os.environ.get("IDTRAIL_FUZZ", 1)), report_multiple_bugs=False)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzzing") / "file"


def split(path, text, width, block, *, quotes_are_text=False):
    path.write_bytes(("header\n" + text).encode())
    splitter = delimited.Splitter(Source(path), Dialect("utf_8", ",", [""] * width, 1, False), quotes_are_text, [])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_BYTES", block)
        rows = [row for frame in splitter.frames(list(range(width))) for row in frame.fill_null("").rows()]
    return {row[-1]: list(row[:-1]) for row in rows}, [number for number, _ in splitter.malformed]


@examples(100)
@given(
    rows=st.lists(st.lists(st.text('ab ,"\n\rø', max_size=4) | st.just("x^"), min_size=2, max_size=4), max_size=8),
    block=st.integers(8, 60),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quotes_are_text=st.booleans(),
)
def test_rows_survive_any_block_boundary_and_ragged_ones_are_counted(path, rows, block, line_end, quotes_are_text):
    rows = [[f"{row[0]}.", *row[1:]] for row in rows]
    if quotes_are_text:
        rows = [["".join(each for each in cell if each not in ",\r\n") for cell in row] for row in rows]
        text = "".join(",".join(row) + line_end for row in rows)
    else:
        csv.writer(written := io.StringIO(), lineterminator=line_end).writerows(rows)
        text = written.getvalue()
        if list(csv.reader(io.StringIO(text, newline=""))) != rows:
            return
    sound, ragged = split(path, text, 3, block, quotes_are_text=quotes_are_text)
    assert sound == {number: row for number, row in enumerate(rows, 1) if len(row) == 3}
    assert ragged == [number for number, row in enumerate(rows, 1) if len(row) != 3]


@examples(100)
@given(text=st.text('a,"\n', max_size=25), block=st.integers(8, 30))
def test_any_quoting_is_read_as_the_standard_library_reads_it_or_refused(path, text, block):
    with suppress(InputError):
        sound, _ = split(path, text, 2, block)
        assert list(sound.values()) == [row for row in csv.reader(io.StringIO(text, newline="")) if len(row) == 2]


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["id", "name", "results"]), inner),
    max_leaves=4,
)


def damaged(content, edits):
    for place, removed, added in edits:
        at = int(place * len(content))
        content = content[:at] + added + content[at + removed :]
    return content


@examples(100)
@given(
    form=st.sampled_from(["[%s,%s,%s]", "%s\n%s\n%s", "%s%s%s"]),
    edits=st.lists(st.tuples(st.floats(0, 1), st.integers(0, 2), st.text('{}[],"\\\n 1', max_size=2).map(str.encode))),
    block=st.integers(1, 30),
)
def test_damaged_json_is_read_as_the_standard_library_reads_it_or_refused(path, form, edits, block):
    text = damaged((form % ('{"a":"}\\"{"}', '{"b":{"c":[{},1]}}', "{}")).encode(), edits[:2]).decode()
    path.write_text(text)
    with pytest.MonkeyPatch.context() as patch, suppress(InputError, msgspec.ValidationError):
        patch.setattr(json_stream, "BLOCK_BYTES", block)
        found = list(json_stream.json_objects(Source(path), dict))
        expected = []
        while text := text.lstrip():
            value, end = json.JSONDecoder().raw_decode(text)
            expected, text = [*expected, *(value if isinstance(value, list) else [value])], text[end:]
        assert found == expected


AWKWARD = st.sampled_from(
    [
        *("", "NA", "0", "-1", "1e999", "9" * 30, "1,5", "50%", "%", "٢٠٢١", "٢/٢/٢٢", "1/2/2021 ٩:٢٢", "99999"),
        *("0000-00-00", "0000", "9999-12", "2021-02-30", "2021/2020", "2021-13/2022", "+99999-01-01T00:00:00Z"),
        *("31/12/21 25:61", "2021-05-17T10:00+99:99", "Mai 3, 2021", "true", "×", "^.*$", "*", '"', "__row", "$id"),
    ]
) | st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=6)
TABLES = {
    None: [
        [list(occurrence(1)), *(list(map(str, occurrence(n).values())) for n in (1, 2))],
        "id,user_id,observed_on,updated_at,latitude,longitude,coordinates_obscured,positional_accuracy,license,"
        "taxon_id,scientific_name,place_country_name\n1,1,2021-05-17,2021-05-17,60,10,false,5,CC0,13,Larus,Norway",
    ],
    "reports": ["gbif_id,reported,verified\n1,Larus canus,\n2,Larus canus,Larus fuscus"],
    "verdicts": ["record_id,link,present_name,verdict,audit\ninat:1,,Larus canus,ok,true\ninat:2,,,Larus fuscus,"],
    "scores": [
        "gbif_id,taxon,score,photo_id,trained_on\n1,Larus canus,0.5,1,true\n1,Larus fuscus,0.25,2,false",
        "gbif_id,taxon_1,score_1,taxon_2,score_2\n1,Larus canus,60,Larus fuscus,40\n2,Larus canus,95,,",
        "gbif_id,score_Larus_canus,score_other,max_prob\n1,0.5,0.5,0.5\n2,0.1,,0.1",
        "observation_id,Larus canus,Larus fuscus,year\n1,0.5,0.5,2021\n2,0.1,0.9,2021",
    ],
}


@pytest.mark.parametrize(
    ("import_as", "table"),
    [pytest.param(kind, table, id=f"{kind}-{n}") for kind, tables in TABLES.items() for n, table in enumerate(tables)],
)
@pytest.mark.extended
@examples(25)
@given(changes=st.lists(st.tuples(st.integers(0, 2), st.integers(0, 23), AWKWARD), min_size=1, max_size=6))
def test_any_cells_give_rows_that_are_all_accounted_for_or_a_message(path, import_as, table, changes):
    rows = [line.split(",") for line in table.splitlines()] if isinstance(table, str) else [list(r) for r in table]
    for row, column, cell in changes:
        rows[row % len(rows)][column % len(rows[0])] = cell
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    for reader in (read_table, read_name_list):
        with suppress(InputError, SettingsError):
            reader(path)
    with suppress(InputError):
        stored, intake = read(path, import_as)
        assert intake.rejected.total() == len(stored.get("rejected_rows", ()))
        assert intake.rows_kept + intake.rejected.total() <= len(rows) - 1


@pytest.mark.extended
@examples(60)
@given(data=st.data())
def test_any_values_in_a_record_give_a_row_or_a_message(path, data):
    record = observation(1, ident("Larus canus"), photos=[{"id": 1, "url": "", "license_code": "cc0"}])
    [identification], [photo] = record["identifications"], record["photos"]
    parts = [record, record, record["user"], identification, identification["taxon"], photo]
    for _ in range(2):
        part = data.draw(st.sampled_from(parts))
        part[data.draw(st.sampled_from(list(part)))] = data.draw(JSON | AWKWARD)
    path.write_text(json.dumps(record))
    with suppress(InputError):
        _, intake = read(path)
        assert intake.rows_kept + intake.rejected.total() == 1


@pytest.fixture(scope="module")
def packed(path):
    records = [occurrence(n) for n in (1, 2)]
    pl.DataFrame(records).write_parquet(parquet := io.BytesIO(), compression="uncompressed")
    pl.DataFrame(records).write_excel(workbook := io.BytesIO())
    return {
        "Darwin Core": write_dwca(path, records).read_bytes(),
        "gzip": gzip.compress(gbif_text(records).encode(), mtime=0),
        "UTF-16": gbif_text(records).encode("utf-16"),
        "text": gbif_text(records).encode(),
        "Parquet": parquet.getvalue(),
        "workbook": workbook.getvalue(),
    }


@pytest.mark.extended
@pytest.mark.parametrize("form", ["Darwin Core", "gzip", "UTF-16", "text", "Parquet", "workbook"])
@examples(40)
@given(edits=st.lists(st.tuples(st.integers(0, 9_999), st.binary(min_size=1, max_size=2)), min_size=1, max_size=3))
def test_a_damaged_file_gives_rows_or_a_message(path, packed, form, edits):
    path.write_bytes(damaged(packed[form], [(at * 7_919 % 10_000 / 10_000, len(new), new) for at, new in edits]))
    with suppress(InputError):
        _, intake = read(path)
        # These have checksums, so damage cannot pass for fewer records.
        assert form not in ("gzip", "workbook") or intake.rows_kept == 2


EML = b'<?xml version="1.0" encoding="utf-8"?><!DOCTYPE e [<!ENTITY a "A">]><eml><title>&a; <i>b</i></title></eml>'


@examples(60)
@given(edits=st.just([]) | st.lists(st.tuples(st.floats(0, 1), st.integers(0, 3), st.binary(max_size=3)), max_size=2))
def test_damaged_metadata_costs_at_most_a_title_and_a_doi(path, edits):
    content = damaged(EML.replace(b"<eml>", b'<eml packageId="10.15468/dl.simul8">'), edits)
    write_zip(path, {"occurrence.txt": "gbifID", "metadata.xml": content, f"dataset/{INATURALIST}.xml": content})
    [unit] = find_units(path)
    found = (unit.doi, titles_beside(unit.files[0])["title"].to_list())
    assert edits or found == ("10.15468/dl.simul8", ["A b"])
    assert unit.doi is None or unit.doi.encode() in content


@examples(3)
@given(
    st.lists(
        st.tuples(st.dates(date(1600, 1, 1), date(2099, 1, 1)), st.integers(0, 400), st.sampled_from([4, 7, 10])),
        min_size=50,
        max_size=50,
    )
)
def test_an_event_spans_just_the_days_that_its_date_could_mean(path, events):
    spans = [(day, date.fromordinal(day.toordinal() + days * (days % 2)), digits) for day, days, digits in events]
    texts = ["/".join(dict.fromkeys([str(first)[:digits], str(last)[:digits]])) for first, last, digits in spans]
    path.write_text(gbif_text([{"gbifID": n, "eventDate": text} for n, text in enumerate(texts, 1)]))
    rows = read(path)[0]["occurrences"].select("event_start", "event_end").rows()
    for (first, last, digits), (start, end) in zip(spans, rows, strict=True):
        assert (str(start)[:digits], str(end)[:digits]) == (str(first)[:digits], str(last)[:digits])
        assert str(date.fromordinal(start.toordinal() - 1))[:digits] != str(start)[:digits]
        assert str(date.fromordinal(end.toordinal() + 1))[:digits] != str(end)[:digits]
