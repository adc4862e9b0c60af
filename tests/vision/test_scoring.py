"""The scoring step, with a real small backbone on drawn pictures."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import polars as pl
import pytest

import idtrail
from idtrail.steps.analyses.fit_inputs import fit_inputs
from idtrail.store import compaction
from support.photos import SMALL_BACKBONE, drawing, media_requests, photo, photo_study, photographed, serving
from support.records import write_lines
from support.workspaces import command, rows, snapshot, table, value

pytestmark = pytest.mark.extended

STATES = ["Simulata erecta", "Simulata plana", "Simulata rotunda"]
SMALL = f'backbone = "{SMALL_BACKBONE}"\n'
RECORDS = 72


def record(n, *, photos=None, is_verified=True, observer=None, day=0):
    """Record n shows state n % 3. Every tenth is reported wrongly."""
    reported, verified = STATES[(n + (n % 10 == 0)) % 3], STATES[n % 3] if is_verified else None
    photos = [photo(10 * n)] if photos is None else photos
    return photographed(n, STATES, reported, verified, observer or 1 + n // 2, photos, day=day)


@pytest.fixture(scope="module")
def services():
    files = {10 * n + k: drawing(n % 3, 10 * n + k) for n in range(1, 100) for k in range(4)}
    with serving([], files) as (_, served):
        yield served


@pytest.fixture(scope="module")
def unscored(services, tmp_path_factory):
    folder = photo_study(tmp_path_factory.mktemp("photos") / "unscored", services, STATES, scoring=SMALL)
    add(folder, *(record(n, is_verified=n <= 66) for n in range(1, RECORDS + 1)))
    return folder


@pytest.fixture(scope="module")
def first_run(unscored):
    folder = shutil.copytree(unscored, unscored.with_name("scored"), symlinks=True)
    return folder, command("-w", folder, "score")


@pytest.fixture
def scored(first_run, workspace, services):
    services.requests.clear()
    services.faults.clear()
    return shutil.copytree(first_run[0], workspace, symlinks=True)


@pytest.fixture
def fresh(unscored, workspace, services):
    services.requests.clear()
    services.faults.clear()
    return shutil.copytree(unscored, workspace, symlinks=True)


def add(folder, *records):
    idtrail.import_files(write_lines(folder.parent / "records.jsonl", records), folder)


def score(folder, *arguments, **options):
    result = idtrail.score(folder, *arguments, **options)
    idtrail.publish(folder)
    assert result.problems == []
    return "\n".join(result.lines)


def test_the_command_scores_by_the_photo_and_not_by_the_report(first_run):
    folder, result = first_run
    assert result.exit_code == 0, result.output
    assert "Photos: 72 in use, 72 fetched and 72 embedded now." in result.output
    best = rows(folder, "select record_id, arg_max(name, score), sum(score) from scores group by 1")
    assert len(best) == RECORDS
    for record_id, name, total in best:
        assert (name, total) == (STATES[int(record_id.removeprefix("inat:")) % 3], pytest.approx(1))
    assert rows(folder, "select classifier, records, unlearnt_states, accuracy from heads") == [
        (SMALL_BACKBONE, 66, ["other"], 1)
    ]
    assert not any(b"Simulated Photographer" in content for content in snapshot(folder).values())
    with closing(sqlite3.connect(folder / "cache" / "photos.sqlite")) as cache:
        assert cache.execute("select distinct licence from photos").fetchall() == [("cc-by",)]


def test_the_fit_gets_the_scores_and_the_folds_that_the_heads_kept_to(scored):
    inputs = fit_inputs(idtrail.Workspace.open(scored), "study", "here")
    assert inputs.classifier == {
        "name": SMALL_BACKBONE,
        "version": value(scored, "select classifier_version from heads"),
    }
    assert inputs.records.select("^score_.*$").null_count().row(0) == (0,) * 5
    used = pl.read_parquet(next((scored / "store" / "batches").glob("photo_scores-*")).read_bytes())
    assert dict(inputs.records.select("record_id", "fold").rows()) == {
        f"inat:{n}": fold for n, fold in used.select("observation_id", "fold").rows()
    }


def test_a_second_run_fetches_nothing_loads_no_network_and_changes_nothing(scored, services):
    before = snapshot(scored)
    program = "import idtrail, sys; print(*idtrail.score(sys.argv[1]).lines, 'onnxruntime' in sys.modules)"
    said = subprocess.run([sys.executable, "-c", program, scored], capture_output=True, text=True, check=True).stdout
    assert (
        said == "Photos: 72 in use, 0 fetched and 0 embedded now. "
        "study: 72 records have photo scores, 0 of them new. False\n"
    )
    assert (media_requests(services), snapshot(scored)) == ([], before)


def test_a_frozen_head_scores_a_late_record_as_it_did_its_observers_others(scored, services):
    before = table(scored, "scores")
    # Two late records show record 2's very photo: one by its observer, one by each of several others.
    twins = [record(80 + n, photos=[photo(20)], observer=observer) for n, observer in enumerate([2, *range(50, 58)])]
    add(scored, *twins)
    assert "81 records have photo scores, 9 of them new" in score(scored)
    assert table(scored, "scores").join(before, on="record_id", how="semi").equals(before)
    folds = dict(fit_inputs(idtrail.Workspace.open(scored), "study", "here").records.select("record_id", "fold").rows())
    of = dict(rows(scored, "select record_id, score from scores where name = ?", STATES[2]))
    same_head = {f"inat:{n}" for n in range(80, 89) if of[f"inat:{n}"] == pytest.approx(of["inat:2"], abs=1e-12)}
    assert same_head == {f"inat:{n}" for n in range(80, 89) if folds[f"inat:{n}"] == folds["inat:2"]}
    assert "inat:80" in same_head
    assert len(same_head) < 9


@pytest.mark.parametrize("cause", ["asked", "due", "seed", "accounts merged"])
def test_heads_are_trained_again(scored, services, cause):
    if cause == "due":
        photo_study(scored, services, STATES, scoring=f"{SMALL}retrain_days = 1e-9")
    elif cause == "seed":
        photo_study(scored, services, STATES, scoring=SMALL, study="min_age_days = 0\nseed = 1")
    elif cause == "accounts merged":
        add(scored, *(record(n, observer=1, day=1) for n in range(2, 12)))
    assert "0 embedded now.\nstudy: trained heads" in score(scored, retrain=cause == "asked")
    [_, latest] = rows(scored, "select classifier_version from heads order by trained_at")
    assert rows(scored, "select distinct classifier_version from scores") == [latest]


def test_heads_and_scores_survive_compaction(scored, services, monkeypatch):
    monkeypatch.setattr(compaction, "FAN_IN", 2)
    score(scored, retrain=True)
    assert [len(list((scored / "store" / "batches").glob(f"{kind}-*"))) for kind in ("heads", "photo_scores")] == [1, 1]
    assert score(scored).endswith("embedded now.\nstudy: 72 records have photo scores, 0 of them new.")
    assert value(scored, "select count(*) from heads") == 2


def test_unusable_photos_are_counted_and_withdrawn_ones_erased(scored, services):
    services.photos.update({900: services.photos[900][:900], 910: b"<html>"})
    add(
        scored,
        *(record(n) for n in (90, 91, 500)),
        record(92, photos=[photo(920, host="https://photos.invalid")]),
        record(93, photos=[photo(930 + k) for k in range(4)]),
        record(1, photos=[], day=1),
        record(2, photos=[photo(20, licence=None)], day=1),
    )
    skipped = "Skipped: 2 corrupt, 1 all rights reserved, 1 missing, 1 not on a media host, 1 past photos_per_record."
    assert f"Photos: 73 in use, 5 fetched and 3 embedded now. {skipped}" in score(scored)
    assert f"0 fetched and 0 embedded now. {skipped}" in score(scored)
    assert len(media_requests(services)) == 6
    assert {n for (n,) in rows(scored, "select distinct record_id[6:]::int from scores")} == {*range(3, 73), 93}
    kept = (scored / "cache" / "photos.sqlite").read_bytes()
    assert [f"/photos/{n}/".encode() in kept for n in (10, 20, 30)] == [False, False, True]


def test_scores_outlast_a_lost_cache(scored, services):
    before = table(scored, "scores")
    shutil.rmtree(scored / "cache")
    photo_study(scored, services, STATES, scoring=f"{SMALL}photos_per_run = 5\n")
    assert command("-w", scored, "score").exit_code == 0
    assert table(scored, "scores").equals(before)


def test_scores_for_other_states_do_not_reach_a_fit(scored, services):
    photo_study(scored, services, [*STATES, "Simulata nova"], scoring="enabled = false\n")
    idtrail.publish(scored)
    assert table(scored, "study_scores").is_empty()


def test_training_waits_for_the_photos_and_an_outage_loses_none(fresh, services):
    assert score(fresh, offline=True) == "Photos: 0 in use. Skipped: 72 not fetched yet."
    assert media_requests(services) == []
    services.faults.inject("503", after=10, times=None)
    result = idtrail.score(fresh)
    assert "could not be reached" in result.problems[0]
    assert "Training waits for 62 more photos" in result.lines[-1]
    services.faults.clear()
    photo_study(fresh, services, STATES, scoring=f"{SMALL}photos_per_run = 2")
    assert "12 in use, 2 fetched and 2 embedded now. Skipped: 60 not fetched yet" in score(fresh)
    assert "are too few to train on" in idtrail.score(fresh, offline=True, retrain=True).lines[-1]


def test_a_dask_worker_gives_the_same_scores(fresh, first_run):
    from distributed import Client

    with Client(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as client:
        score(fresh, client.get_executor())
        assert list(client.run(lambda: "onnxruntime" in sys.modules).values()) == [True]
    sql = "select score from scores order by record_id, name"
    assert rows(fresh, sql) == rows(first_run[0], sql)


@pytest.mark.parametrize(
    ("scoring", "message"),
    [('backbone = "./nowhere"', "neither a folder nor a name"), ('backbone = "store"', "has no config.json")],
)
def test_a_wrong_backbone_is_told_before_any_photo_is_fetched(fresh, services, scoring, message):
    result = command("-w", photo_study(fresh, services, STATES, scoring=scoring), "score")
    assert (result.exit_code, media_requests(services)) == (1, [])
    assert message in result.output


def test_with_no_photo_to_fetch_no_backbone_is_looked_for(fresh, services):
    photo_study(fresh, services, STATES, scoring='backbone = "./nowhere"', media="hosts = []")
    assert score(fresh) == "Photos: 0 in use. Skipped: 72 not on a media host."
