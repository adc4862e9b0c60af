"""Changes that no incremental pull sees."""

import random

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from idtrail.ingest.pulling.differences import differences
from idtrail.sandbox import World, serve
from support.workspaces import configure, countries, refresh, rows, settings_for, table, twin, value


def pager(ids, size, calls):
    def page(above, below):
        calls.append(above)
        inside = sorted(each for each in ids if above < each < (below or 10**9))
        return inside[-size:], len(inside)

    return page


def found(ours, theirs, size, calls=None, **options):
    parts = list(differences(ours, pager(theirs, size, [] if calls is None else calls), **options))
    return set().union(*(part[0] for part in parts)), set().union(*(part[1] for part in parts))


IDS = st.sets(st.integers(1, 400), max_size=200)


@given(common=IDS, extra=st.sets(st.integers(1, 400), max_size=30), size=st.integers(1, 9))
def test_counts_find_every_loss_or_every_gain(common, extra, size):
    assert found(common, common | extra, size) == (extra - common, set())
    assert found(common | extra, common, size) == (set(), extra - common)


@given(ours=IDS, theirs=IDS, size=st.integers(1, 9))
def test_a_full_comparison_finds_losses_and_gains_that_hide_each_other(ours, theirs, size):
    assert found(ours, theirs, size, trust_counts=False) == (theirs - ours, ours - theirs)
    gained, lost = found(ours, theirs, size)
    assert gained <= theirs - ours
    assert lost <= ours - theirs
    assert len(ours) + len(gained) - len(lost) == len(theirs)


def test_a_few_deletions_cost_far_fewer_requests_than_listing():
    ours = set(range(1, 200_001))
    deleted = set(random.Random(0).sample(sorted(ours), 5))
    calls = []
    assert found(ours, ours - deleted, 200, calls) == (set(), deleted)
    assert len(calls) < 100


def last_changes(workspace):
    sql = "select record_id, change, after from changes where refresh = (select max(refresh) from changes)"
    return {(int(record.removeprefix("inat:")), change, after) for record, change, after in rows(workspace, sql)}


def pick(workspace, where):
    return value(workspace, f"select min(observation_id) from verifications where has_history and {where}")


def test_deletions_and_moves_out_are_found_and_a_return_restores(study, world):
    refresh(workspace := study())
    deleted, moved = (
        pick(workspace, "gbif_id is not null"),
        pick(workspace, "gbif_id is null and outcome = 'confirmed'"),
    )
    world.delete_observation(deleted)
    world.move(moved)
    refresh(workspace)
    assert last_changes(workspace) == {(deleted, "gone", "deleted"), (moved, "gone", "no longer listed")}
    world.move(moved, to="NO")
    refresh(workspace)
    assert last_changes(workspace) == {(moved, "new", None)}


def test_a_correction_outlives_the_deletion_of_its_report(study, world):
    refresh(workspace := study())
    record = value(
        workspace,
        """select min(observation_id) from study_records join verifications using (record_id)
        semi join (select observation_id from identifications where is_by_observer group by 1 having count(*) = 1)
        using (observation_id) where verified_state = 'other'""",
    )
    world.delete_identification(record, first_report=True)
    refresh(workspace)
    assert rows(
        workspace, "select outcome, report_was_deleted from verifications where observation_id = ?", record
    ) == [("corrected", True)]


def test_a_late_arrival_comes_exactly_once(study, world):
    refresh(workspace := study())
    late = {world.late_arrival(region="NO") for _ in range(6)}
    refresh(workspace)
    arrived = last_changes(workspace)
    assert arrived
    assert arrived <= {(each, "new", None) for each in late}
    assert refresh(workspace).new_versions == 0
    refresh(fresh := twin(workspace, workspace.parent / "fresh"))
    assert table(workspace).equals(table(fresh))


@pytest.mark.parametrize("sync", ["reread_records = 0", ""], ids=["by counts alone", "by rereading"])
def test_silent_changes_of_grade_and_licence_are_found(study, world, sync):
    refresh(workspace := study(sync=sync))
    captive = pick(workspace, "is_captive and outcome = 'confirmed'")
    relicensed = pick(workspace, "not is_captive and licence = 'cc-by'")
    world.flip_captive(captive, silent=True)
    world.relicense(relicensed, silent=True)
    assert refresh(workspace).new_versions == 0
    refresh(workspace, reconcile=True)
    assert {change[:2] for change in last_changes(workspace)} == {(captive, "regraded"), (relicensed, "relicensed")}


@pytest.mark.extended
def test_reconciling_comes_due_by_itself_and_rolls_through_a_large_region(workspace):
    world = World(seed=3, observations=2400, sites=1, visits=1)
    with serve(world) as services:
        configure(
            workspace,
            settings_for(services, world.species, countries("NO"), sync="reconcile_days = 0\nreread_records = 200"),
        )
        refresh(workspace)
        exact = [
            each
            for (each,) in rows(workspace, "select observation_id from observations where not is_obscured order by 1")
        ]
        for each in exact[:-20:50]:
            world.obscure(each, silent=True)
        still_exact = []
        for _ in range(4):
            refresh(workspace)
            still_exact.append(len(table(workspace, "observations").filter(~pl.col("is_obscured"))))
    assert len(exact) > still_exact[0] > still_exact[1] > still_exact[2]
    assert still_exact[3] == len(exact) - len(exact[:-20:50])


def test_a_new_gbif_id_is_no_new_record(study, world):
    refresh(workspace := study())
    record = pick(workspace, "gbif_id is not null")
    before = table(workspace)
    world.reassign_gbif_id(record)
    refresh(workspace)
    after = table(workspace)
    assert after.drop("gbif_id").equals(before.drop("gbif_id"))
    assert after.filter(after["gbif_id"] != before["gbif_id"])["observation_id"].to_list() == [record]
