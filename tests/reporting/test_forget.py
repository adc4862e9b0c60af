"""An erased observer leaves no trace, and does not come back. All people and records here are simulated."""

import itertools
import shutil
from datetime import UTC, datetime

import msgspec
import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import idtrail
from idtrail.cli import main
from idtrail.ingest.intake import ERASED
from idtrail.ingest.pulling.mirror import mirroring
from idtrail.ingest.vision.cache import photo_cache
from idtrail.sandbox import World, serve
from idtrail.steps import publishing, redacting
from idtrail.steps.status import read_status
from idtrail.store.kinds import HEADS, PHOTO_SCORES
from idtrail.store.reading import read_stored
from idtrail.store.tombstones import Tombstones
from idtrail.store.transaction import transaction
from support.records import ident, observation, occurrence, write_dwca, write_lines
from support.traces import marks_of, traces
from support.workspaces import command, configure, countries, refresh, rows, settings_for, snapshot, table, value

A, B = "Larus argentatus", "Larus canus"
HER, HIM = 7001, 7002
# Her two observations, his two, and the GBIF ids that go with them.
HERS, HIS = (81_005_001, 81_005_002), (81_005_003, 81_005_004)
NAME, SURVEY = "Simulated Ø'Person", "0a1b2c3d-0000-4000-8000-000000000001"


def copy_of(observation_id, name):
    return occurrence(observation_id - 5000, A, recordedBy=name)


def surveyed(gbif_id, name):
    return occurrence(gbif_id, datasetKey=SURVEY, occurrenceID=f"visit-{gbif_id}", recordedBy=name)


def records():
    photos = [{"id": 91_000_001, "url": "https://photos.invalid/91000001/square.jpg", "license_code": "cc-by"}]
    return [
        observation(HERS[0], ident(A, HER), ident(A, HIM), community=A, user=HER, photos=photos, location="61.23457,9"),
        observation(HERS[1], ident(B, HER), user=HER),
        observation(HIS[0], ident(A, HIM), ident(B, HER, current=False), ident(A, HER), community=A, user=HIM),
        observation(HIS[1], ident(A, HIM), ident(B, HER), user=HIM),
    ]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    files = tmp_path_factory.mktemp("two-people")
    copies = [copy_of(HERS[0], NAME), copy_of(HIS[0], "Simulated Other"), surveyed(81_000_009, NAME)]
    paths = [write_lines(files / "api.jsonl", records()), write_dwca(files / "gbif.zip", copies)]
    idtrail.import_files(paths, files / "workspace")
    return files / "workspace"


@pytest.fixture
def two_people(original, workspace):
    return shutil.copytree(original, workspace, symlinks=True)


def held(workspace):
    return set(table(workspace)["record_id"])


def test_no_trace_is_left_of_what_hung_on_their_records(two_people, tmp_path):
    for kind, text in {
        "reports": f"gbif_id,observation_id,reported,verified\n{HERS[0] - 5000},,{B},{A}\n,{HERS[1]},,\n",
        "scores": f"observation_id,taxon,score\n{HERS[0]},{A},0.9\n{HIS[0]},{A},0.8\n",
        "verdicts": f"observation_id,verdict\n{HERS[1]},{A}\n{HIS[1]},{A}\n",
    }.items():
        (tmp_path / f"{kind}.csv").write_text(text, encoding="utf-8")
        idtrail.import_files(tmp_path / f"{kind}.csv", two_people, import_as=kind)
    opened, now = idtrail.Workspace.open(two_people), datetime.now(UTC)
    with transaction(opened) as staged:
        seen = [{"observation_id": each, "fold": 0} for each in (HERS[0], HIS[0])]
        staged.add(HEADS, pl.DataFrame([{"study": "gulls", "trained_at": now, "trained_on": seen}]))
        staged.add(PHOTO_SCORES, pl.DataFrame([{"study": "gulls", "photo_ids": [91_000_001]} | seen[0]]))
        with staged.committing():
            pass
    with photo_cache(opened.cache) as cache:
        for photo_id, content in ((91_000_001, b"her simulated photo"), (5, b"his simulated photo")):
            cache.add_photo(photo_id, f"https://photos.invalid/{photo_id}", "cc-by", content)
            cache.add_embeddings("backbone", [(photo_id, np.ones(4, np.float16))])
    idtrail.pin("before", two_people)
    idtrail.report(two_people)
    marks = marks_of(two_people, HERS[0])
    marks["texts"].append("her simulated photo")
    found = " ".join(traces(two_people, **marks))
    for place in ("observations", "occurrences", "reports", "scores", "verdicts", "heads", "rejected_rows", "changes"):
        assert f"store/batches/{place}-" in found
    for place in ("idtrail.duckdb", "current.duckdb", "photos.sqlite", "pins/before/tables/identifications"):
        assert place in found

    assert idtrail.forget(HER, two_people).record_ids == [f"inat:{each}" for each in HERS]

    assert traces(two_people, **marks) == {}
    assert rows(two_people, "select record_id from verdicts") == [(f"inat:{HIS[1]}",)]
    assert read_stored(opened, HEADS).collect()["trained_on"].to_list() == [seen[1:]]
    assert traces(two_people, texts=["his simulated photo"])
    assert "out of date" not in opened.report_path.read_text(encoding="utf-8")
    for name in ("verifications", "identifications"):
        assert idtrail.query(f"from {name} order by all", two_people, pin="before").equals(table(two_people, name))

    again = [
        write_lines(tmp_path / "again.jsonl", records()[::-1]),
        write_dwca(tmp_path / "2.zip", [copy_of(HERS[0], NAME)]),
    ]
    assert [each.rejected for each in idtrail.import_files(again, two_people)] == [{ERASED: 2}, {ERASED: 1}]
    for kind in ("reports", "scores", "verdicts"):
        (tmp_path / f"{kind}.csv").touch()
        assert idtrail.import_files(tmp_path / f"{kind}.csv", two_people, import_as=kind)[0].rejected
    assert traces(two_people, **marks) == {}


def test_their_identifications_stay_as_votes_that_cannot_be_linked(two_people):
    his = f"from verifications where observation_id in {HIS} order by all"
    before = idtrail.query(his, two_people)
    assert idtrail.forget(HER, two_people).identifications == 3
    assert idtrail.query(his, two_people).equals(before)
    voters = "select observation_id, count(*) from identifications where not is_by_observer group by 1, identifier"
    assert sorted(rows(two_people, voters)) == [(HIS[0], 2), (HIS[1], 1)]
    assert value(two_people, "select count(distinct identifier) from identifications where not is_by_observer") == 2


@pytest.mark.parametrize(
    ("who", "survey_goes"),
    [
        (f"https://www.inaturalist.org/people/{HER}", False),
        (f"https://www.inaturalist.org/observations/{HERS[1]}", False),
        (f"gbif:{HERS[0] - 5000}", False),
        ("pseudonym", False),
        (NAME, True),
    ],
)
def test_a_person_is_found_by_whatever_the_centre_knows(two_people, who, survey_goes):
    if who == "pseudonym":
        who = value(two_people, "select observer from occurrences where observation_id = ?", HERS[0])
    shown = []
    assert idtrail.forget(who, two_people, confirm=shown.append) is None
    assert set(shown[0].record_ids) == {f"inat:{each}" for each in HERS} | (
        {f"{SURVEY}:visit-81000009"} if survey_goes else set()
    )


@pytest.mark.extended
def test_the_command_asks_first_and_never_repeats_a_name(two_people):
    before = snapshot(two_people)
    declined = CliRunner().invoke(main, ["forget", NAME, "-w", str(two_people)], input="n\n")
    assert (declined.exit_code, snapshot(two_people)) == (1, before)
    assert "3 records, with 1 photos" in declined.output
    for unknown, advice in ((f"simulated-login-{HER}", "Logins are not stored"), (HERS[0], "inat:NUMBER")):
        result = command("forget", unknown, "--yes", "-w", two_people)
        assert (result.exit_code, snapshot(two_people)) == (1, before)
        assert advice in result.output
        assert str(unknown) not in result.output
    done = command("forget", NAME, "--yes", "-w", two_people)
    assert (done.exit_code, held(two_people)) == (0, {f"inat:{each}" for each in HIS})
    assert NAME not in declined.output + done.output
    assert traces(two_people, texts=[NAME, "visit-81000009"]) == {}


@pytest.mark.extended
def test_a_namesake_keeps_their_records(two_people, tmp_path, import_records):
    idtrail.import_files(write_dwca(tmp_path / "namesake.zip", [copy_of(HIS[1], NAME)]), two_people)
    with pytest.raises(idtrail.IdtrailError, match="Several iNaturalist users"):
        idtrail.forget(NAME, two_people)
    idtrail.forget(HER, two_people)
    assert rows(two_people, "select observation_id from occurrences where observation_id > 0 order by 1") == [
        (each,) for each in HIS
    ]
    # GBIF's copy of her next record cannot be told from his until iNaturalist's arrives.
    idtrail.import_files(write_dwca(tmp_path / "next.zip", [copy_of(81_005_008, NAME)]), two_people)
    assert "inat:81005008" in held(two_people)
    import_records(observation(81_005_008, ident(A, HER), user=HER))
    assert traces(two_people, numbers=[81_005_008, 81_000_008]) == {}


@pytest.mark.extended
def test_a_later_namesake_keeps_their_inaturalist_records(two_people, tmp_path, import_records):
    idtrail.forget(HER, two_people)
    [refused] = idtrail.import_files(write_dwca(tmp_path / "next.zip", [copy_of(81_005_008, NAME)]), two_people)
    assert refused.rejected == {ERASED: 1}
    assert "inat:81005008" in held(import_records(observation(81_005_008, ident(A, 7003), user=7003)))


@pytest.mark.extended
def test_a_name_that_is_met_only_afterwards_is_erased_unless_it_is_also_anothers(two_people, tmp_path):
    def import_as_renamed(name, new_id):
        copies = [copy_of(HERS[1], name), copy_of(new_id, name)]
        idtrail.import_files(write_dwca(tmp_path / "renamed.zip", copies[::-1]), two_people)

    idtrail.forget(HER, two_people)
    import_as_renamed("Simulated New Name", 81_005_008)
    assert traces(two_people, numbers=[81_005_008, 81_000_008]) == {}
    import_as_renamed("Simulated Other", 81_005_009)
    assert rows(two_people, "select observation_id from occurrences where observation_id > 0 order by 1") == [
        (HIS[0],),
        (81_005_009,),
    ]


@pytest.mark.extended
def test_a_login_from_an_export_leads_to_the_account_in_later_records(workspace, tmp_path, import_records):
    export = tmp_path / "export.csv"
    export.write_text(f"id,user_login,quality_grade\n{HERS[0]},simulated-her,research\n", encoding="utf-8")
    idtrail.import_files(export, workspace)
    idtrail.forget("Simulated-Her", workspace)
    assert held(import_records(*records())) == {f"inat:{each}" for each in HIS}


@pytest.mark.extended
def test_a_name_that_is_also_somebody_elses_login_is_refused(two_people, tmp_path):
    export = tmp_path / "export.csv"
    export.write_text(f"id,user_login,quality_grade\n77,{NAME.lower()},research\n", encoding="utf-8")
    idtrail.import_files(export, two_people)
    with pytest.raises(idtrail.IdtrailError, match="both a login and the name"):
        idtrail.forget(NAME, two_people)


@pytest.mark.extended
def test_somebody_can_be_kept_out_before_anything_of_theirs_is_stored(workspace, import_records):
    idtrail.Workspace.create(workspace, "simulated = true")
    assert idtrail.forget(HER, workspace, even_if_absent=True).record_ids == []
    assert held(import_records(*records())) == {f"inat:{each}" for each in HIS}


@pytest.mark.extended
@pytest.mark.parametrize(("module", "step", "turn"), [(redacting, "move_durably", 2), (publishing, "_finish_swap", 1)])
def test_an_erasure_that_is_cut_short_is_finished_by_the_next_publish(two_people, monkeypatch, module, step, turn):
    idtrail.pin("before", two_people)
    marks, real, calls = marks_of(two_people, HERS[0]), getattr(module, step), itertools.count()

    def failing(*arguments):
        if next(calls) == turn:
            raise KeyboardInterrupt
        real(*arguments)

    monkeypatch.setattr(module, step, failing)
    with pytest.raises(KeyboardInterrupt):
        idtrail.forget(HER, two_people)
    assert traces(two_people, **marks)
    idtrail.publish(two_people)
    assert traces(two_people, **marks) == {}


def test_sealed_ids_open_only_with_their_own_key(original, tmp_path):
    own, other = Tombstones(idtrail.Workspace.open(original)), Tombstones(idtrail.Workspace.create(tmp_path))
    for number in (0, 1, HERS[0], 2**63 - 1):
        assert -(2**63) <= own.seal(number) < 0
        assert own.unseal(own.seal(number)) == number != other.unseal(own.seal(number))


@pytest.mark.extended
def test_a_walk_that_stopped_at_their_record_does_not_point_to_it_and_goes_on_from_there(two_people):
    opened, cursor = idtrail.Workspace.open(two_people), msgspec.defstruct("Cursor", [("position", int)])
    with opened.committing() as manifest:
        manifest.cursors["walk"] = {"position": HERS[0]}
    idtrail.forget(HER, two_people)
    assert traces(two_people, numbers=[HERS[0] - 1, HERS[0]]) == {}
    with mirroring(opened) as mirror:
        assert mirror.cursor("walk", cursor).position == HERS[0]
        mirror.checkpoint()
    assert traces(two_people, numbers=[HERS[0]]) == {}


@pytest.mark.extended
def test_the_key_can_be_kept_out_of_the_workspace_and_so_of_its_backups(two_people, tmp_path, import_records):
    key = two_people / "store" / "pseudonym.key"
    key.symlink_to(shutil.move(key, tmp_path / "apart.key"))
    idtrail.forget(HER, two_people)
    assert held(import_records(*records())).isdisjoint(f"inat:{each}" for each in HERS)
    secret = key.read_bytes()
    (tmp_path / "apart.key").unlink()
    assert not any(secret in content for content in snapshot(two_people).values())
    with pytest.raises(idtrail.IdtrailError, match="key is missing"):
        import_records(*records()[::-1])


@pytest.mark.extended
@pytest.mark.parametrize("sync", ["", "reread_records = 0"])
def test_pulls_neither_bring_them_back_nor_miss_them(workspace, tmp_path, sync):
    world = World(seed=2, observations=300, sites=1, visits=1)
    with serve(world) as services:
        configure(workspace, settings_for(services, world.species, countries("NO"), sync=sync))
        refresh(workspace)
        busiest = "select min(observation_id) from verifications group by observer order by count(*) desc, 1 limit 1"
        record = value(workspace, busiest)
        user = world.truth().filter(observation_id=record)["observer_id"].item()
        marks, before = marks_of(workspace, record), held(workspace)
        assert any("listings" in file for file in traces(workspace, **marks))

        erased = idtrail.forget(user, workspace).record_ids
        assert len(erased) > 10
        assert (held(workspace), traces(workspace, **marks)) == (before - set(erased), {})

        world.identify(record)
        world.advance(days=1, events=60, region="NO", kinds=["add_observation", "identify", "withdraw"])
        theirs = set(world.truth().filter(observer_id=user)["observation_id"])
        assert max(theirs) > max(int(each.removeprefix("inat:")) for each in before)
        marks["numbers"] |= theirs
        for reconcile in (False, True):
            [region] = refresh(workspace, reconcile=reconcile).regions
            assert region.expected == region.received
        world.advance(days=3, events=5, region="DK")
        refresh(workspace)
        services.requests.clear()
        assert refresh(workspace).new_versions == 0
        asked = {
            each for request in services.requests for ids in request.params.get("id", ()) for each in ids.split(",")
        }
        assert asked.isdisjoint(map(str, theirs))
        assert not idtrail.publish(workspace)

    imported = idtrail.import_files(
        [world.write_api_json(tmp_path / "1.json"), world.write_dwca(tmp_path / "2.zip")], workspace
    )
    assert all(each.rejected[ERASED] for each in imported)
    assert traces(workspace, **marks) == {}


@pytest.mark.extended
def test_fits_and_their_pins_lose_the_records_and_still_work(fitted):
    idtrail.pin("march", fitted)
    idtrail.report(fitted)
    record = value(
        fitted, "select observation_id from state_probabilities join verifications using (record_id) order by 1 limit 1"
    )
    marks = marks_of(fitted, record)
    found = traces(fitted, **marks)
    for start in ("fits/", "pins/march/fits/"):
        assert {"records.parquet", "states.parquet"} <= {
            each.split("/")[-1] for each in found if each.startswith(start)
        }

    idtrail.forget(f"inat:{record}", fitted)

    assert traces(fitted, **marks) == {}
    for folder in (fitted / "fits").iterdir():
        ids, predictions, states = (
            pl.read_parquet((folder / f"{name}.parquet").read_bytes()) for name in ("records", "predictions", "states")
        )
        assert ids["record_id"].gather(predictions["row"]).equals(states["record_id"])
    changed = [each for each in idtrail.rebuild("march", fitted) if each.verdict != "identical"]
    assert {tuple(each.causes) for each in changed} == {("some of its records have been erased or obscured",)}
    assert "failed" not in {each.status for each in idtrail.refit(fitted)}
    assert all(row.is_ok for row in read_status(fitted))
