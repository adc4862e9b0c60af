import os

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import idtrail
from idtrail.errors import InputError, SettingsError
from idtrail.ingest.intake import Intake
from idtrail.ingest.own_tables import scores as reader
from idtrail.steps.analyses.fit_inputs import borrowed_counts, fit_inputs
from idtrail.store.kinds import SCORES
from idtrail.tabular.source import Source
from idtrail.tabular.tables import open_table
from support.records import every_taxon, ident, observation, occurrence, write_dwca
from support.workspaces import command, configure, rows

A, C, F = "Larus argentatus", "Larus canus", "Larus fuscus"
STUDY = f'[regions.here]\nplace = 7\n[studies.s]\nstates = ["{A}", "{C}"]\nregions = ["here"]\nmin_age_days = 0\n'
EXPECTED = {1: {A: 0.75, C: 0.25}, 2: {C: 1.0}}


def write(path, text):
    path.write_text(text.replace("|", "\n") + "\n", encoding="utf-8")
    return path


def read(path, **stated):
    """What the reader would store, and its account, with no workspace."""
    stored = {}
    intake = Intake(path.name, "", None, lambda kind, rows: stored.update({kind.name: rows}), lambda _: None)
    classifier = reader.Classifier.stated(**dict.fromkeys(("name", "version", "trained_on")) | stated)
    reader.read_scores(open_table(Source(path)), classifier, intake)
    return stored[SCORES.name], intake


def by_id(kept, key="gbif_id"):
    return {row[key]: {each["name"]: each["score"] for each in row["scores"]} for row in kept.rows(named=True)}


@pytest.mark.parametrize(
    "text",
    [
        f"gbif_id,taxon,score|1,{A},.75|1,{C},.25|2,{C},1",
        f"gbifID;scientificName;Prediction;Confidence|1;{F};{A};0,75|1;{F};LARUS_CANUS;25 %|2;{F};{C} L.;1|2;{F};{C};1",
        f"gbif_id,taxon,score|1,{A},75|1,{C},25|2,{C},100",
        f"gbif_id,photo_id,taxon,score|1,7,{A},1|1,8,{A},.5|1,8,{C},.5|2,9,{C},1",
        "gbif_id,year,score_Larus_argentatus,score_Larus_canus|1,2020,.75,.25|2,2021,,1",
        "gbif_id,year,country,Larus.argentatus,Larus.canus|1,2020,NO,.75,.25|2,2021,DK,NA,1",
        f"gbif_id,{A},{C},max_prob,correct|1,.75,.25,.75,1|2,,1,1,0",
        "gbif_id,p_Larus_argentatus,p_Larus_canus,max_prob|1,.75,.25,.75|2,,1,1",
        f"gbif_id,top1_name,top1_common_name,top1_prob,top2_name,top2_prob|1,{A},x,.75,{C},.25|2,{C},y,1,,",
        f"gbif_id,score_1,score_2,taxon_1,taxon_2|1,.75,.25,{A},{C}|2,1,,{C},{A}",
    ],
)
def test_every_layout_gives_the_same_scores_and_none_where_one_is_missing(tmp_path, text):
    kept, intake = read(write(tmp_path / "s.csv", text))
    assert by_id(kept) == EXPECTED
    assert (intake.rows_kept, intake.rejected) == (text.count("|"), {})


@settings(max_examples=12)
@given(
    st.dictionaries(
        st.integers(1, 2**62),
        st.dictionaries(st.sampled_from([A, C, F, "other"]), st.floats(0, 1), min_size=1),
        min_size=1,
    )
)
def test_long_wide_and_ranked_tables_agree(tmp_path_factory, scores):
    tables = [
        [{"gbif_id": n, "taxon": name, "score": p} for n, each in scores.items() for name, p in each.items()],
        [{"gbif_id": n} | each for n, each in scores.items()],
        [
            {"gbif_id": n}
            | {
                f"{word} {rank}": cell
                for rank, pair in enumerate(each.items(), 1)
                for word, cell in zip(("class", "p"), pair, strict=True)
            }
            for n, each in scores.items()
        ],
    ]
    for table in tables:
        pl.DataFrame(table).write_csv(path := tmp_path_factory.mktemp("scores") / "s.csv")
        assert by_id(read(path)[0]) == scores


def test_a_record_with_a_bad_row_is_rejected_whole_and_counted(tmp_path):
    text = (
        f"gbif_id,taxon,score,trained|1,{A},.9,yes|2,{A},high,|2,{C},.1,|3,{A},-2.5,|4,,.5,|5,{A},.1,|5,{A},.2,"
        f"|3.9E+09,{A},1,|,{A},1,|1,{C},,|6,{A},1,maybe"
    )
    kept, intake = read(write(tmp_path / "s.csv", text))
    assert by_id(kept) == {1: {A: 0.9}}
    assert kept["was_trained_on"].to_list() == [True]
    assert {reason.split(" (")[0]: count for reason, count in intake.rejected.items()} == {
        "has no id": 1,
        "has an id that is not a whole number with all its digits": 1,
        "has no score": 1,
        "has a score that is not a number": 1,
        "is of a record that has a rejected row": 1,
        "has a score outside 0 to 1": 1,
        "has a score with no taxon name": 1,
        "has the id and the taxon of another row, with another score": 2,
        "has a training flag that is neither true nor false": 1,
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"id,taxon,score|1,{A},1", "no column gbif_id or observation_id"),
        (f"gbif_id,reported,verified|1,{A},{A}", "is not a table of scores"),
        (f"gbif_id,taxon_1,score_1,taxon_2|1,{A},1,{C}", "rank 2 needs one taxon column and one score column"),
        (f"gbif_id,taxon,score|1,{A},12.5|1,{C},3.5", "a score outside 0 to 1"),
        ("gbif_id," + ",".join(f"p_{n}" for n in range(1000)) + "|1" + ",0" * 1000, "1,001 columns"),
    ],
    ids=range(5),
)
def test_a_table_that_is_not_scores_is_refused_with_the_cause(tmp_path, workspace, text, message):
    with pytest.raises(InputError, match=message):
        idtrail.import_files(write(tmp_path / "s.csv", text), workspace, import_as="scores")


def test_the_classifier_is_named_by_option_then_column_then_file(tmp_path):
    named = write(tmp_path / "net.csv", f"observation_id,model,version,taxon,score|1,a,2,{A},1|1,b,,{A},.5|2,,,{A},1")
    names = ["classifier", "classifier_version"]
    assert sorted(read(named)[0][names].rows()) == [("a", "2"), ("b", "unversioned"), ("net", "unversioned")]
    plain = write(tmp_path / "s.csv", f"observation_id,model,taxon,score|1,a,{A},1|2,a,{A},1")
    kept, _ = read(plain, name="it's", version="3", trained_on=write(tmp_path / "t.csv", "observation_id|2|9"))
    assert sorted(kept[[*names, "was_trained_on"]].rows()) == [("it's", "3", False), ("it's", "3", True)]
    with pytest.raises(InputError, match="listed by gbif_id"):
        read(plain, trained_on=write(tmp_path / "t.csv", "gbif_id|2"))


def test_scores_reach_the_fit_by_lineage_and_missing_ones_stay_null(tmp_path, workspace, import_records):
    configure(workspace, STUDY)
    listed = (
        f"gbif_id,taxon,score,trained|1,{A},.5,|1,{A} argenteus,.125,|1,{A} unheard,.125,|1,Larus,.0625,|1,{F},.125,"
        f"|1,Corvus corax,.0625,|2,Larus vetus,1,yes|3,{A},1,|3,{C},1,|77,{A},1,"
    )
    said = command("-w", workspace, "import", write(tmp_path / "net.csv", listed), "--as", "scores").output
    assert "net (unversioned): 4 records, of which 4 are not stored yet; 1 declared" in said
    records = [observation(5000 + n, ident(C, 1 + n // 3), user=1 + n // 3) for n in range(1, 5)]
    import_records(every_taxon(), *records)
    idtrail.import_files(write_dwca(tmp_path / "d.zip", [occurrence(n) for n in range(1, 5)]), workspace)

    inputs = fit_inputs(idtrail.Workspace.open(workspace), "s", "here")
    table = inputs.records.filter(pl.col("record_id") < "inat:6")
    assert table.select("^score_.*$").to_dict(as_series=False) == {
        "score_Larus_argentatus": [0.75, None, 0.5, None],
        "score_Larus_canus": [None, 1, 0.5, None],
        "score_other": [0.1875, None, None, None],
        "score_trained": [False, True, False, False],
    }
    assert table["fold"][0] == table["fold"][1]
    assert inputs.description["scores"] == {"name": "net", "version": "unversioned"}
    assert inputs.spec.model == "fused"


def test_a_fit_uses_one_classifier_and_a_newer_file_replaces_a_records_scores(tmp_path, workspace, import_records):
    configure(workspace, STUDY)
    import_records(*(observation(n, ident(C), ident(A, 2)) for n in (1, 2, 3)))
    header = "observation_id,model,taxon,score,trained"
    old = write(
        tmp_path / "old.csv", f"{header}|1,wide,{A},1,1|2,wide,{A},1,1|3,wide,{A},1,0|1,new,{A},1,|2,new,{A},1,"
    )
    os.utime(old, (0, 1_000_000))
    idtrail.import_files([write(tmp_path / "new.csv", f"{header}|1,wide,{C},.5,"), old], workspace, import_as="scores")
    wide = "select name, was_trained_on from scores where classifier = 'wide' order by record_id"
    assert rows(workspace, wide) == [(C, True), (A, True), (A, False)]

    def used(settings):
        return fit_inputs(idtrail.Workspace.open(configure(workspace, STUDY + settings)), "s", "here")

    assert used("").records["score_Larus_argentatus"].to_list() == [1, 1, None]
    assert used('classifier = "wide"').records["score_Larus_argentatus"].to_list() == [None, 1, 1]
    with pytest.raises(SettingsError, match='did you mean "wide"'):
        used('classifier = "wid"')
    with pytest.raises(SettingsError, match='no scores of version "2"'):
        used('classifier = "wide"\nclassifier_version = "2"')


def test_the_gull_classifiers_file_gives_the_papers_score_columns(real_data, workspace):
    gulls = real_data / "gulls"
    states = ["Larus argentatus", "Larus canus", "Larus fuscus", "Larus marinus"]
    regions = "".join(f'[regions.{code}]\ncountry = "{code}"\n' for code in ("NO", "DK", "FI"))
    configure(workspace, f'{regions}[studies.s]\nstates = {states}\nregions = ["NO", "DK", "FI"]\n')
    idtrail.import_files(gulls / "0082584-220831081235567.zip", workspace)
    [imported] = idtrail.import_files(gulls / "classifier_top5.csv", workspace, import_as="scores")
    assert (imported.rows_kept, imported.rejected) == (2737, {})
    ours = idtrail.query(
        "select gbif_id, state, score from study_scores join verifications using (record_id)", workspace
    )
    theirs = pl.read_csv(gulls / "gulls.csv", null_values="NA", infer_schema_length=None)
    both = theirs.join(ours.pivot("state", index="gbif_id"), on="gbif_id")
    assert len(both) == 2737
    # The paper's table counts a subspecies as `other`.
    listed = pl.read_csv(gulls / "classifier_top5.csv")
    subspecies = listed.filter(pl.any_horizontal(pl.col(r"^Prediction \d$").str.starts_with("Larus fuscus ")))
    assert both.filter(gbif_id=subspecies["gbifID"][0])["Larus fuscus"].item() > 0
    both = both.join(subspecies, left_on="gbif_id", right_on="gbifID", how="anti")
    for state in [*states, "other"]:
        assert both[state].fill_null(0).to_numpy() == pytest.approx(
            both[f"score_{state.replace(' ', '_')}"].to_numpy(), abs=1e-5
        )
    assert both["Larus marinus"].null_count() > 0

    idtrail.import_files(gulls / "reports.csv", workspace, import_as="reports")
    opened = idtrail.Workspace.open(workspace)
    lent = borrowed_counts(opened, "s", "NO", fit_inputs(opened, "s", "NO").spec)
    assert lent.filter(pl.any_horizontal(pl.col("^score_.*$").is_not_null()))["(records)"].sum() == 1698
