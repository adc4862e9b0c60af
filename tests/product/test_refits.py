import pytest

import idtrail
from idtrail import modeling
from idtrail.errors import FitError
from idtrail.sandbox import World, serve
from idtrail.steps.outcome import RunFailedError
from support.workspaces import configure, countries, refresh, rows, settings_for, value


@pytest.fixture
def world():
    return World(seed=6, observations=900, sites=1, visits=1)


@pytest.fixture
def study(workspace, world):
    with serve(world) as services:

        def define(study="", regions=None, top=""):
            settings = settings_for(services, world.species, regions or countries("NO", "DK"), study=study)
            return configure(workspace, top + settings)

        define.services = services
        yield define


def statuses(results):
    return [result.status for result in results]


def dispute_one(workspace, world, region):
    sql = """select min(observation_id) from study_records join verifications using (record_id)
        where region = ? and left_out is null and verified_state is not null and independent_supporters = 1"""
    world.identify(value(workspace, sql, region), "Aves", disagreement=True)


def test_only_a_region_whose_fingerprint_changed_is_refitted(study, world):
    refresh(workspace := study())
    assert statuses(idtrail.refit(workspace)) == ["fitted", "fitted"]
    world.relicense(region="NO")
    dispute_one(workspace, world, "DK")
    refresh(workspace)
    linked = idtrail.Workspace.open(workspace).manifest().linked_from
    assert statuses(idtrail.refit(workspace)) == ["unchanged", "fitted"]
    assert idtrail.Workspace.open(workspace).manifest().linked_from == linked
    assert statuses(idtrail.refit(study("experience_cap = 5"))) == ["fitted", "fitted"]
    assert rows(workspace, "select count(*), count(*) filter (is_published) from fits") == [(5, 2)]
    assert rows(workspace, "select max(experience), count(distinct fit_id) from confusion_probabilities") == [(5, 2)]


def test_a_region_is_refitted_once_what_it_borrows_has_moved(study, world):
    refresh(workspace := study("min_age_days = 0"))
    idtrail.refit(workspace)
    for _ in range(40):
        record = world.add_observation(region="DK", true_name=world.species[0], reported=world.species[1])
        world.identify(record, world.species[0])
    refresh(workspace)
    assert statuses(idtrail.refit(workspace)) == ["fitted", "fitted"]
    norway = "select fingerprint, borrowed_records from fits where region = 'NO' order by fitted_at"
    before, after = rows(workspace, norway)
    assert after[0] == before[0]
    assert after[1] > before[1] + 30


def test_old_fits_keep_their_row_and_lose_their_folder(study):
    refresh(workspace := study(regions=countries("NO")))
    for seed in range(4):
        [latest] = idtrail.refit(study(f"seed = {seed}", countries("NO"), top="keep_fits = 2\n"))
    assert value(workspace, "select count(*) from fits") == 4
    assert len(list((workspace / "fits").iterdir())) == 2
    assert (workspace / "fits" / latest.fit_id / "posterior.nc").exists()


def test_a_region_without_records_says_so_and_is_no_failure(study):
    refresh(workspace := study("years = [1990, 1991]"))
    assert statuses(idtrail.refit(workspace)) == ["too few records"] * 2


def test_a_failed_or_held_back_region_keeps_its_fit_stops_no_other_and_fails_the_run(study, world, monkeypatch):
    first = idtrail.run(workspace := study())
    assert statuses(first.refits) == ["fitted", "fitted"]
    dispute_one(workspace, world, "NO")
    dispute_one(workspace, world, "DK")
    fit = modeling.fit_misclassification
    calls = iter([None, fit])

    def fail_first(*arguments, **options):
        if (call := next(calls)) is None:
            raise FitError("It went wrong.")
        return call(*arguments, **options)

    monkeypatch.setattr(modeling, "fit_misclassification", fail_first, raising=False)
    with pytest.raises(RunFailedError, match="study in NO: It went wrong") as failure:
        idtrail.run(workspace)
    second = failure.value.run
    assert statuses(second.refits) == ["failed", "fitted"]
    published = "select fit_id from fits where is_published order by region desc"
    assert rows(workspace, published) == [(first.refits[0].fit_id,), (second.refits[1].fit_id,)]

    study.services.faults.inject("empty", times=None, service="gbif")
    with pytest.raises(RunFailedError, match="held back") as failure:
        idtrail.run(workspace)
    assert statuses(failure.value.run.refits) == ["waiting", "waiting"]
    assert not failure.value.run.was_rebuilt
