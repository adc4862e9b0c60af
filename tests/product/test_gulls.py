"""The gull study of Adjei, O'Hara, Koch and Finstad, from its raw files."""

import json

import polars as pl

import idtrail
from support.workspaces import process, rows


def test_the_gull_study_runs_from_its_raw_files(real_data, workspace):
    gulls = real_data / "gulls"
    assert process("init", workspace).returncode == 0
    settings = workspace / "idtrail.toml"
    settings.write_text(settings.read_text().replace('"chelsa/bio12"', json.dumps(str(gulls / "wc1.4_10m_bio12.tif"))))
    for arguments in (
        ["import", gulls / "0082584-220831081235567.zip"],
        ["import", gulls / "reports.csv", "--as", "reports"],
        ["run", "--no-pull"],
    ):
        result = process("-w", workspace, *arguments)
        assert result.returncode == 0, result.stderr

    assert rows(workspace, "select outcome, count(*) from verifications group by 1 order by 1") == [
        ("confirmed", 2705),
        ("corrected", 32),
    ]
    ours = idtrail.query(
        "from verifications join covariates using (record_id) join study_records using (record_id)", workspace
    )
    both = pl.read_csv(gulls / "gulls.csv", null_values="NA").join(ours, on="gbif_id")
    assert len(both) == 2737
    assert both["region"].equals(both["country"])
    assert both["reported_label"].equals(both["reported"])
    assert both["verified_state"].equals(both["verified"])
    on_land = both.drop_nulls("precipitation_mm")
    assert len(on_land) == 2705
    assert (on_land["value"] == on_land["precipitation_mm"]).all()
    assert rows(workspace, "select region, records, converged, is_published from fits order by 1") == [
        ("DK", 952, True, True),
        ("FI", 746, True, True),
        ("NO", 1039, True, True),
    ]
    # A record labelled `other` is here only because it turned out to be one of the four.
    assert rows(workspace, "select distinct reported_name from rates_by_report where not is_representative") == [
        ("other",)
    ]
    # Each record has been confirmed, so the queue must doubt it far less than the model does its bare report.
    unaided = "from second_opinions join doubts using (record_id) where state = present_name"
    [(expected_wrong,)] = rows(workspace, f"select sum(1 - second_opinions.probability) {unaided}")
    assert 0 < idtrail.review(workspace=workspace, size=10_000)["probability"].sum() < expected_wrong / 5
    assert rows(workspace, "select doi from sources where doi is not null") == [("10.15468/dl.h24bp5",)]
