import gzip
import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import idtrail
from idtrail.ingest import json_stream
from idtrail.tabular.source import Source
from support.records import ident, observation, write_lines
from support.workspaces import configure, rows, snapshot, table, twin, value

A, C = "Larus argentatus", "Larus canus"
RECORDS = [observation(n, ident(A), ident(C, 2), description='a "}" \\ {ø') for n in range(1, 6)]


def page(records):
    return {"total_results": len(records), "page": 1, "per_page": 200, "results": records}


FORMS = {
    "page": json.dumps(page(RECORDS)).encode(),
    "array": json.dumps(RECORDS, indent=2).encode(),
    "array of pages": json.dumps([page(RECORDS[:2]), page(RECORDS[2:])]).encode(),
    "pages one after another": (json.dumps(page(RECORDS[:2]), indent=1) + json.dumps(page(RECORDS[2:]))).encode(),
    "lines with CRLF and gaps": "\r\n\r\n".join(map(json.dumps, RECORDS)).encode(),
    "gzipped": gzip.compress(json.dumps(RECORDS).encode()),
    "byte-order mark": json.dumps(RECORDS, ensure_ascii=False).encode("utf-8-sig"),
    "UTF-16": json.dumps(RECORDS, ensure_ascii=False).encode("utf-16"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_json_gives_the_same_table(tmp_path, import_records, form):
    reference = import_records(*RECORDS)
    (tmp_path / "saved").write_bytes(FORMS[form])
    idtrail.import_files(tmp_path / "saved", other := twin(reference, tmp_path / "other"))
    assert len(table(other)) == 5
    assert table(other).equals(table(reference))


TEXT = st.text('{}[]"\\\n a', max_size=8)
VALUES = st.recursive(TEXT, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3))


@given(
    objects=st.lists(st.dictionaries(TEXT, VALUES, max_size=3), min_size=1, max_size=6),
    block=st.integers(1, 40),
    indent=st.sampled_from([None, 0, 2]),
    is_array=st.booleans(),
)
def test_objects_survive_any_block_boundary(tmp_path_factory, objects, block, indent, is_array):
    text = json.dumps(objects, indent=indent) if is_array else "\n".join(json.dumps(o, indent=indent) for o in objects)
    path = tmp_path_factory.getbasetemp() / "blocks.json"
    path.write_text(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_stream, "BLOCK_BYTES", block)
        assert list(json_stream.json_objects(Source(path), dict)) == objects


def test_the_newest_version_wins_in_any_order(tmp_path, workspace):
    configure(workspace, "")
    versions = {
        "old.json": observation(1, ident(A), license_code="cc0", updated_at="2024-01-02T23:00:00+12:00"),
        "a_fetched_2024-03-02.json": observation(
            1, ident(A), license_code="cc-by-nc", updated_at="2024-01-02T12:00:00Z"
        ),
        "b_fetched_2024-03-01T0600.json": observation(1, ident(A), updated_at="2024-01-02T06:00:00-06:00"),
    }
    files = [write_lines(tmp_path / name, [record]) for name, record in versions.items()]
    for n, order in enumerate(itertools.permutations(files)):
        idtrail.import_files(order, tmp_path / str(n))
        assert value(tmp_path / str(n), "select licence from verifications") == "cc-by-nc"


def test_a_tie_is_broken_the_same_way_in_every_workspace(tmp_path):
    tied = [[observation(n, ident(A), license_code=code) for n in range(1, 30)] for code in ("cc0", "cc-by")]
    files = [write_lines(tmp_path / f"{n}.json", records) for n, records in enumerate(tied)]
    idtrail.import_files(files, tmp_path / "one")
    idtrail.import_files(files[::-1], tmp_path / "two")
    assert table(tmp_path / "one").drop("observer").equals(table(tmp_path / "two").drop("observer"))


def test_importing_a_file_again_changes_nothing(import_records):
    before = snapshot(workspace := import_records(*RECORDS))
    assert snapshot(import_records(*RECORDS)) == before
    assert value(workspace, "select count(*) from sources") == 1


def test_a_record_fetched_without_the_fields_that_linking_needs_has_no_history(import_records):
    record = observation(1, ident(A), ident(A, 2), community=A)
    del record["community_taxon_id"]
    assert value(import_records(record), "select outcome from verifications") == "no_history"


def test_a_record_that_cannot_be_read_is_rejected_and_counted(import_records):
    workspace = import_records(RECORDS[0], {"uuid": "x"}, RECORDS[1], RECORDS[2] | {"observed_on": "June"})
    assert rows(workspace, "select rows_read, rows_kept, rows_rejected from sources") == [(4, 2, 2)]
    assert rows(workspace, "select row_number, reason from rejected_rows order by 1") == [
        (2, "has no observation id"),
        (4, "has no readable date in observed_on"),
    ]
