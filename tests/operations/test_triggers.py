"""Which regions are refitted, and why."""

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import idtrail
from idtrail.errors import SettingsError
from idtrail.steps.analyses.fit_inputs import FitInputs
from idtrail.steps.analyses.triggers import changed_records, changed_verifications
from support.workspaces import countries, refresh, rows, value

NEVER = "refit_verification_share = 1\nrefit_record_share = 1"


def test_one_changed_identification_refits_its_region_and_a_licence_refits_none(fitted):
    workspace = fitted.folder
    fitted.world.relicense(region="NO")
    fitted.dispute_one("DK")
    refresh(workspace)
    linked = idtrail.Workspace.open(workspace).manifest().linked_from
    assert fitted.refit() == ["unchanged", "fitted"]
    assert fitted.refit() == ["unchanged", "unchanged"]
    assert idtrail.Workspace.open(workspace).manifest().linked_from == linked
    assert rows(workspace, "select region, reason from fits where is_published order by region") == [
        ("DK", "1 of its verifications changed"),
        ("NO", "it had no fit"),
    ]
    published = "select fit_id from fits where is_published order by 1"
    assert rows(workspace, "select distinct fit_id from confusion_probabilities order by 1") == rows(
        workspace, published
    )


@pytest.mark.extended
def test_a_few_changes_wait_until_there_are_enough_or_the_fit_is_old(fitted, stand_in):
    fitted.configure(operations="refit_verification_share = 0.005")
    for expected in ("not due", "fitted", "not due"):
        fitted.dispute_one("DK")
        refresh(fitted.folder)
        assert fitted.refit() == ["unchanged", expected]
    [(reason, is_ok)] = rows(fitted.folder, "select refit_reason, is_ok from status where region = 'DK'")
    assert (reason.startswith("1 of its verifications changed, and 2 call for a refit"), is_ok) == (True, True)
    fitted.configure(operations="refit_verification_share = 0.005\nrefit_days = 0")
    assert fitted.refit() == ["fitted", "fitted"]
    # With the very same inputs, age is no reason.
    assert fitted.refit() == ["unchanged", "unchanged"]
    assert fitted.refit(force=True) == ["fitted", "fitted"]


def test_changed_settings_or_a_new_classifier_refit_whatever_the_threshold(fitted, stand_in, monkeypatch):
    for study in ("experience_cap = 5", "experience_cap = 5\nmin_age_days = 200"):
        fitted.configure(study, NEVER)
        assert fitted.refit() == ["fitted", "fitted"]
    assert {job.records["experience"].max() for job in stand_in.jobs} == {5}
    described = FitInputs.description.fget
    monkeypatch.setattr(FitInputs, "description", property(lambda self: described(self) | {"scores": "another"}))
    assert fitted.refit() == ["fitted", "fitted"]


def test_a_region_is_refitted_once_what_it_borrows_has_moved(fitted, stand_in):
    world = fitted.world
    fitted.configure("min_age_days = 0")
    fitted.refit()
    for _ in range(40):
        record = world.add_observation(region="DK", true_name=world.species[0], reported=world.species[1])
        world.identify(record, world.species[0])
    refresh(fitted.folder)
    assert fitted.refit() == ["fitted", "fitted"]
    *_, before, after = rows(
        fitted.folder, "select fingerprint, reason from fits where region = 'NO' order by fitted_at"
    )
    assert after[0] == before[0]
    assert after[1].startswith("other regions' evidence moved")


def test_a_paused_region_keeps_its_fit_even_when_forced(fitted, stand_in):
    fitted.configure(operations='paused_regions = ["NO"]')
    assert fitted.refit(force=True) == ["paused", "fitted"]
    assert rows(fitted.folder, "select is_ok, is_stale from status order by region desc") == [
        (True, True),
        (True, False),
    ]
    fitted.configure(operations='paused_regions = ["N0"]')
    with pytest.raises(SettingsError, match=r"paused_regions: there is no \[regions.N0\]"):
        fitted.refit()


def test_old_fits_keep_their_row_and_lose_their_folder(fitted, stand_in):
    fitted.configure(regions=countries("NO"), top="keep_fits = 2\n")
    for _ in range(3):
        [latest] = idtrail.refit(fitted.folder, force=True)
    assert value(fitted.folder, "select count(*) from fits where region = 'NO'") == 4
    assert len(list((fitted.folder / "fits").glob("*_NO-*"))) == 2
    assert (fitted.folder / "fits" / latest.fit_id / "posterior.nc").exists()


def test_new_records_alone_must_be_many(fitted, stand_in):
    world = fitted.world
    fitted.configure("min_age_days = 0")
    fitted.refit()
    for expected in ("not due", "fitted"):
        for _ in range(4):
            world.add_observation(region="DK", true_name=world.species[0], reported=world.species[0])
        refresh(fitted.folder)
        assert fitted.refit()[1] == expected


SAID = st.tuples(st.sampled_from(["x", "coarser"]), st.sampled_from(["x", "y", None]), st.sampled_from([0.5, None]))
RECORDS = st.dictionaries(st.sampled_from("abcdef"), SAID)


@given(RECORDS, RECORDS)
def test_changes_are_counted_as_a_comparison_record_by_record_counts_them(before, after):
    schema = {"record_id": pl.String, "reported": pl.String, "verified": pl.String, "score": pl.Float64}
    frames = [
        pl.DataFrame([(key, *row) for key, row in each.items()], schema, orient="row") for each in (before, after)
    ]
    assert changed_records(*frames) == sum(before.get(key) != after.get(key) for key in before | after)
    revised = sum(key not in after or after[key][:2] != row[:2] for key, row in before.items())
    corrections = sum(key not in before and row[:2] == ("x", "y") for key, row in after.items())
    assert changed_verifications(*frames) == revised + corrections
