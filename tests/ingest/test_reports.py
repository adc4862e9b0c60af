import os

import pytest

import idtrail
from support.records import every_taxon, ident, observation, occurrence, write_dwca
from support.workspaces import command, rows, value

A, C = "Larus argentatus", "Larus canus"
NAMES = {
    (C, C): (C, C, "confirmed"),
    (A, C): (A, C, "corrected"),
    ("other", C): ("other", C, "corrected"),
    ("Sterna hirundo", C): ("Sterna hirundo", C, "corrected"),
    (C, ""): (C, None, "unverified"),
    (C, "NA"): (C, None, "unverified"),
    ("", C): (None, C, "no_history"),
    ("Larus sp.", C): ("Larus", C, "refined"),
    ("Laridae", C): ("Laridae", C, "refined"),
    (C, "Larus"): (C, "Larus", "unverified"),
    (" LARUS_CANUS ", "Larus canus Linnaeus, 1758"): (C, C, "confirmed"),
    ("Larus canus subsp. heinei", "Larus canus L."): (C, C, "confirmed"),
    ("Larus argentatus argenteus", A): (A, A, "confirmed"),
    ("Larus argentatus x fuscus", A): ("Larus argentatus x fuscus", A, "corrected"),
    ("Larus canus Linnaeus 1758", "Larus Canus"): (C, C, "confirmed"),
    ("Larus Linnaeus, 1758", "Larus canus (Linnaeus, 1758)"): ("Larus", C, "refined"),
    ("Larus cf. fuscus", C): ("Larus", C, "refined"),
    ("Larus canus/fuscus", C): ("Larus", C, "refined"),
    (C, "not verified"): (C, None, "unverified"),
    ("Other", "other"): (None, "other", "undecidable"),
}


def write_reports(path, *lines, header="gbif_id,reported,verified"):
    path.write_text("\n".join([header, *(",".join(f'"{cell}"' for cell in line) for line in lines)]) + "\n")
    return path


@pytest.mark.parametrize("has_lineages", [False, True])
@pytest.mark.parametrize("reports_first", [False, True])
def test_names_resolve_by_lineage_whichever_file_comes_first(
    tmp_path, workspace, import_records, has_lineages, reports_first
):
    if has_lineages:
        import_records(every_taxon())
    records = [occurrence(n, "Larus argentatus argenteus" if n == 1 else C) for n in range(1, len(NAMES) + 1)]
    files = [
        (write_dwca(tmp_path / "d.zip", records), None),
        (write_reports(tmp_path / "r.csv", *((n, *names) for n, names in enumerate(NAMES, 1))), "reports"),
    ]
    for path, import_as in files[::-1] if reports_first else files:
        idtrail.import_files(path, workspace, import_as=import_as)
    found = rows(
        workspace, "select reported_name, accepted_name, outcome from verifications where gbif_id > 0 order by gbif_id"
    )
    assert dict(zip(NAMES, found, strict=True)) == NAMES
    assert rows(workspace, "select reported_taxon_id, accepted_taxon_id from verifications where gbif_id = 3") == [
        (None, 13)
    ]


def test_a_history_outranks_an_import(tmp_path, import_records):
    workspace = import_records(observation(7, ident(A)))
    reports = write_reports(tmp_path / "r.csv", (7, C, C), (8, C, C), header="Observation ID,Reported,Verified")
    idtrail.import_files(reports, workspace, import_as="reports")
    assert rows(workspace, "select record_id, reported_name, outcome from verifications order by 1") == [
        ("inat:7", A, "unverified"),
        ("inat:8", C, "confirmed"),
    ]


def test_the_table_saved_last_wins(tmp_path, workspace):
    newer, older = write_reports(tmp_path / "new.csv", (1, A, C)), write_reports(tmp_path / "old.csv", (1, C, C))
    os.utime(older, (0, 1_000_000))
    for path in (newer, older):
        idtrail.import_files(path, workspace, import_as="reports")
    assert value(workspace, "select outcome from verifications") == "corrected"


def test_unusable_rows_and_unknown_names_are_told(tmp_path, workspace):
    idtrail.import_files(write_dwca(tmp_path / "d.zip", [occurrence(1)]), workspace)
    lines = [(1, "Larus canis", C), ("3.92E+09", C, C), (4, C, C), (4, A, C), ("Simulated Name", C, C)]
    result = command("-w", workspace, "import", write_reports(tmp_path / "r.csv", *lines), "--as", "reports")
    assert "1 rows kept, 4 rejected" in result.output
    assert "match no stored taxon, and are compared by spelling: Larus canis (1)" in result.output
    assert rows(workspace, "select row_number, stated_id from rejected_rows order by 1") == [
        (2, "3.92E+09"),
        (3, "4"),
        (4, "4"),
        (5, None),
    ]
