import os
import shutil
import subprocess

import openpyxl
import polars as pl
import pytest

import idtrail
from benchmarks.reporting import review_queue
from idtrail.errors import InputError
from support.records import every_taxon, ident, observation, occurrence, write_dwca
from support.workspaces import command, configure, rows, value

CANUS, FUSCUS = "Larus canus", "Larus fuscus"


@pytest.fixture
def small(import_records, workspace):
    configure(
        workspace,
        f'[regions.park]\nplace = 7\n[studies.s]\nstates = ["{CANUS}", "{FUSCUS}"]\n'
        'regions = ["park"]\nmin_age_days = 0',
    )
    return import_records(
        every_taxon(),
        observation(1, ident(CANUS), ident(FUSCUS, 2), ident(FUSCUS, 3)),
        observation(2, ident(CANUS), ident(FUSCUS, 2)),
        observation(3, ident(CANUS)),
        observation(4, ident(CANUS), ident(CANUS, 2), community=CANUS),
        observation(5, ident(CANUS), ident(CANUS, 2), ident(CANUS, 3), community=CANUS),
        observation(6, ident(CANUS), captive=True),
        observation(7, ident("Sterna hirundo", current=False), ident(FUSCUS), place_ids=[8]),
    )


def give(workspace, *lines, header="observation_id,verdict", age=0):
    path = workspace.parent / "verdicts.csv"
    path.write_text("\n".join([header, *lines]) + "\n", encoding="utf-8")
    os.utime(path, (1.7e9 - age, 1.7e9 - age))
    return idtrail.import_files(path, workspace, import_as="verdicts")[0]


def fill_in(path, verdict_of):
    workbook = openpyxl.load_workbook(path)
    header, *lines = workbook.worksheets[0].iter_rows()
    names = [cell.value for cell in header]
    for line in lines:
        line[names.index("verdict")].value = verdict_of(dict(zip(names, (cell.value for cell in line), strict=True)))
    workbook.save(path)


def test_with_no_fit_the_queue_ranks_by_votes_and_leaves_out_what_is_well_supported(small):
    queue = idtrail.review(workspace=small, audit_share=0, region="park")
    assert queue.select("record_id", "present_name", "alternative_name", "supporters", "basis").rows() == [
        (f"inat:{number}", CANUS, FUSCUS, supporters, "counts")
        for number, supporters in ((1, 0), (2, 0), (3, 0), (4, 1))
    ]
    assert queue["probability"].is_sorted(descending=True)
    assert queue["link"][0] == "https://www.inaturalist.org/observations/1"
    assert queue["reason"][0].startswith("2 identifiers disagree.")


def test_an_observers_change_of_mind_is_the_present_name(small):
    [row] = idtrail.review(workspace=small, taxon="sterna").filter(record_id="inat:7").to_dicts()
    assert (row["present_name"], row["alternative_name"]) == (FUSCUS, "Sterna hirundo")


def test_a_taxon_that_is_not_stored_is_not_taken_for_one_with_nothing_to_review(small):
    with pytest.raises(InputError, match='No stored taxon is called "gulls"'):
        idtrail.review(workspace=small, taxon="gulls")


def test_a_record_confirmed_without_a_history_is_doubted_as_one_with_a_supporter(small, tmp_path):
    export = "id,user_id,quality_grade,observed_on\n50,1,research,2023-01-01\n"
    (tmp_path / "export.csv").write_text(export)
    (tmp_path / "reports.csv").write_text(f"observation_id,reported,verified\n50,{CANUS},{CANUS}\n")
    idtrail.import_files(tmp_path / "export.csv", small)
    idtrail.import_files(tmp_path / "reports.csv", small, import_as="reports")
    doubt = dict(idtrail.review(workspace=small).select("record_id", "probability").rows())
    assert doubt["inat:50"] == pytest.approx(doubt["inat:4"])
    assert value(small, "select change from changes where record_id = 'inat:50' and change != 'new'") == "history_added"


def test_the_queue_finds_eight_times_a_random_samples_errors(world, fitted_original):
    found = review_queue.errors_found(world, fitted_original, 50)
    assert found["queue"] >= 8 * found["random"]
    assert found["queue"] > found["disputed first"]


def test_the_models_probabilities_add_up_to_the_errors_that_there_are(world, fitted_original):
    queue = idtrail.review(workspace=fitted_original, size=10_000).filter(basis="model")
    truth = world.truth().select("true_name", record_id="inat:" + pl.col("observation_id").cast(pl.String))
    both = queue.join(truth, on="record_id")
    assert (both["present_name"] != both["true_name"]).sum() == pytest.approx(both["probability"].sum(), rel=0.25)
    assert both.filter(pl.col("reason").str.contains("accepted on one"))["probability"].min() > 0


def test_the_audit_is_a_fair_sample_spread_through_the_sheet(fitted_original):
    everything = idtrail.review(workspace=fitted_original, size=10_000, audit_share=0)
    queue = idtrail.review(workspace=fitted_original, size=1000, audit_share=0.5)
    assert queue["record_id"].n_unique() == 1000
    assert queue[:100]["is_audit"].sum() == 50
    median = everything["probability"].median()
    assert (queue.filter("is_audit")["probability"] > median).mean() == pytest.approx(0.5, abs=0.07)


def test_a_record_identified_afresh_since_the_fit_is_judged_by_counts(fitted, import_records, world):
    record_id = idtrail.review(workspace=fitted, audit_share=0).filter(basis="model")["record_id"][0]
    record = next(each for each in world.observations() if f"inat:{each['id']}" == record_id)
    own = [each | {"current": True} for each in record["identifications"] if each["user"]["id"] == record["user"]["id"]]
    import_records(
        record | {"identifications": own[-1:], "community_taxon_id": None, "updated_at": "2030-01-01T00:00:00Z"}
    )
    assert idtrail.review(workspace=fitted, size=10_000).filter(record_id=record_id)["basis"].to_list() == ["counts"]


def test_a_workbook_that_exists_is_not_replaced(small, tmp_path):
    assert command("-w", small, "review", "--out", tmp_path / "q.xlsx").exit_code == 0
    again = command("-w", small, "review", "--out", tmp_path / "q.xlsx")
    assert (again.exit_code, "may hold verdicts" in again.output) == (1, True)
    assert openpyxl.load_workbook(tmp_path / "q.xlsx").sheetnames == ["Internal", "Notes"]


def test_verdicts_outrank_the_community_and_leave_the_queue(small):
    give(small, "1,larus  CANUS", "2,Larus fuscus Linnaeus", "3,Larus", "4,other", "5,Larus glaucoides")
    sql = """select expert_outcome, verified_state, is_expert, study_records.outcome
        from study_records join verifications using (record_id) where observation_id < 6 order by observation_id"""
    assert rows(small, sql) == [
        ("confirmed", CANUS, True, "disputed"),
        ("corrected", FUSCUS, True, "disputed"),
        ("unverified", None, False, "unverified"),
        ("corrected", "other", True, "confirmed"),
        ("corrected", "other", True, "confirmed"),
    ]
    assert idtrail.review(workspace=small, region="park").is_empty()
    sql = (
        "select distinct wrong_share from rates_by_report where region = 'park' and year = 'all' and experience = 'all'"
    )
    assert rows(small, sql) == [(0.75,)]


def test_each_unusable_verdict_is_counted_with_its_reason(small):
    result = give(
        small, "1,Larus canus", "2,", "2,unsure", "3,wrong", "4,Larus cannus", "4,Fiskemåke", "5,right", "77,other",
        "6,other", "6,Larus canus",
    )  # fmt: skip
    assert result.rows_kept == 1
    assert {reason[:22]: count for reason, count in result.rejected.items()} == {
        "has no verdict": 2,
        "says that the name is ": 1,
        "has a name that is mis": 2,
        "picks a name that its ": 1,
        "names no record of thi": 1,
        "has the record of anot": 2,
    }
    with pytest.raises(InputError, match="no column verdict"):
        give(small, "1,x", header="observation_id,opinion")


def test_a_name_that_a_classifier_knows_is_a_verdict_and_the_command_says_what_verdicts_did(small, tmp_path):
    (tmp_path / "scores.csv").write_text("observation_id,taxon,score\n3,Rissa tridactyla,0.9\n")
    idtrail.import_files(tmp_path / "scores.csv", small, import_as="scores")
    (tmp_path / "verdicts.csv").write_text(f"observation_id,verdict\n1,Rissa tridactyla\n2,{CANUS}\n")
    output = command("-w", small, "import", tmp_path / "verdicts.csv", "--as", "verdicts").output
    assert "verdict: 2. First reports that these overturn: 1." in output


def test_a_negated_choice_is_no_verdict_and_a_rejected_row_can_come_again(small, import_records):
    lines = ["1,Larus canus,Larus fuscus", "2,not the alternative,Larus fuscus", "8,Larus canus,"]
    assert give(small, *lines, header="observation_id,verdict,alternative").rows_kept == 1
    import_records(observation(8, ident("Larus")))
    assert give(small, *lines, header="observation_id,verdict,alternative").rows_kept == 2
    give(small, "8,other", age=-100)
    assert value(small, "select expert_outcome from verifications where observation_id = 8") == "unverified"


def test_the_verdict_saved_last_stands_and_can_be_withdrawn(small):
    give(small, "1,Larus canus", "2,Larus canus")
    give(small, "1,Larus fuscus", age=100)
    give(small, "https://www.inaturalist.org/observations/2,withdraw", header="link,verdict", age=-100)
    assert rows(small, "select record_id, expert_name from verdicts") == [("inat:1", CANUS)]


def test_a_verdict_survives_a_refresh_and_a_new_gbif_id(small, import_records, tmp_path):
    idtrail.import_files(write_dwca(tmp_path / "a.zip", [occurrence(900, catalogNumber=3)]), small)
    give(small, "900,Larus fuscus", header="gbifID,verdict")
    later = occurrence(901, catalogNumber=3, lastInterpreted="2025-01-01T00:00:00.000Z")
    idtrail.import_files(write_dwca(tmp_path / "b.zip", [later]), small)
    import_records(observation(3, ident(CANUS), ident(CANUS, 2), community=CANUS, day=9))
    assert rows(small, "select gbif_id, outcome, expert_name from verifications where observation_id = 3") == [
        (901, "confirmed", FUSCUS)
    ]


def test_one_verdict_makes_its_region_due(fitted):
    [(record_id, name)] = (
        idtrail.review(workspace=fitted, region="DK", size=1).select("record_id", "present_name").rows()
    )
    give(fitted, f"{record_id},{name}", header="Record ID,Verdict")
    assert [refit.region for refit in idtrail.refit(fitted) if refit.status == "fitted"] == ["DK"]


@pytest.mark.extended
@pytest.mark.parametrize("ending", ["xlsx", "ods"])
def test_a_workbook_saved_by_libreoffice_comes_back_and_changes_the_next_fit(fitted, tmp_path, ending):
    def error_rate():
        return value(fitted, "select error_rate from fits where is_published and region = 'NO'")

    before, queue = error_rate(), idtrail.review(tmp_path / "queue.xlsx", fitted, region="NO")
    fill_in(tmp_path / "queue.xlsx", lambda row: "Present name" if row["probability"] > 0.3 else None)
    program = shutil.which("libreoffice") or pytest.fail("LibreOffice is not installed")
    options = [f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}", "--headless", "--convert-to", ending]
    subprocess.run([program, *options, "--outdir", tmp_path / "saved", tmp_path / "queue.xlsx"], check=True)

    result = command("-w", fitted, "import", tmp_path / "saved" / f"queue.{ending}", "--as", "verdicts")
    assert result.exit_code == 0, result.output
    upheld = queue.filter(pl.col("probability") > 0.3).select("record_id", "present_name", "is_audit")
    assert rows(fitted, "select record_id, expert_name, is_audit from verdicts order by 1") == sorted(upheld.rows())
    idtrail.refit(fitted)
    assert error_rate() < before - 0.01
