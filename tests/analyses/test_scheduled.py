"""Occupancy and sampling bias as a study's scheduled fits, on a simulated world."""

import itertools
import shutil

import polars as pl
import pytest
import rasterio
from msgspec.structs import replace

import idtrail
from idtrail.digest import digest
from idtrail.errors import FitError
from idtrail.sandbox import World, serve
from idtrail.steps.analyses import JOBS
from idtrail.steps.analyses.bias import BiasJob
from idtrail.steps.analyses.job import ERASED
from idtrail.steps.analyses.occupancy import OccupancyJob
from idtrail.steps.analyses.triggers import is_due, settings_digest
from idtrail.workers import Workers
from support.traces import traces
from support.workspaces import command, configure, countries, refresh, rows, settings_for, value

pytestmark = pytest.mark.extended

ALBUS, FUSCUS = "Simularus albus", "Simularus fuscus"
STUDY = 'covariates = ["rain"]\ntarget_group = "Aves"\noccupancy = true\nbias = true\ngrid_cells = 400\n'


def small_world():
    return World(seed=3, observations=900, sites=40, visits=4, outings=2)


def set_up(folder, services, study=STUDY, more=""):
    more += '\n[covariates.rain]\nraster = "rain.tif"\n'
    return configure(folder, settings_for(services, [ALBUS, FUSCUS], countries("DK"), study=study, more=more))


def refit(folder, **options):
    return {each.analysis: each.status for each in idtrail.refit(folder, **options)}


@pytest.fixture(scope="module")
def first_night(tmp_path_factory):
    with serve(world := small_world()) as services:
        folder = set_up(tmp_path_factory.mktemp("first-night"), services)
        world.write_rainfall(folder / "rain.tif")
        refresh(folder)
    assert set(refit(folder).values()) == {"fitted"}
    return folder


@pytest.fixture
def centre(first_night, workspace):
    with serve(world := small_world()) as services:
        shutil.copytree(first_night, workspace, symlinks=True)
        yield set_up(workspace, services), world, services


def test_a_second_run_fits_nothing_and_a_verdict_reaches_every_fit(centre, tmp_path):
    folder, *_ = centre
    assert set(refit(folder).values()) == {"unchanged"}
    [(record_id, site)] = rows(
        folder,
        """select record_id, site from visit_records as records join occupancy_sites using (state, site, season)
        where state = ? and record_id not like 'inat:%' order by occupied, record_id limit 1""",
        ALBUS,
    )
    occupied = "select occupied from occupancy_sites where state = ? and site = ?"
    assert value(folder, occupied, ALBUS, site) < 0.95
    (verdicts := tmp_path / "verdicts.csv").write_text(f"record_id,verdict\n{record_id},{ALBUS}\n")
    idtrail.import_files(verdicts, folder, import_as="verdicts")
    assert refit(folder) == {"misclassification": "unchanged", "occupancy": "fitted", "bias": "fitted"}
    assert value(folder, occupied, ALBUS, site) == 1


def due(folder, analysis):
    """Why it would be fitted now, if it would."""
    workspace = idtrail.Workspace.open(folder)
    idtrail.publish(workspace)
    job, description = JOBS[analysis].plan(workspace, "study", "DK")
    last = workspace.manifest().last_attempt(("study", "DK", analysis))
    settings = settings_digest(workspace.settings, "study", "DK", analysis, description)
    verdict, reason = is_due(workspace, last, replace(last, fingerprint=digest(description), settings=settings), job)
    return verdict and reason


def test_a_few_changed_records_hide_no_other_reason_to_refit(centre):
    folder, world, services = centre
    patient = "[operations]\nrefit_verification_share = 1\nrefit_record_share = 1\n"
    set_up(folder, services, more=patient)
    fitted = "from visit_records join verifications using (record_id) where left_out is null"
    before = value(folder, f"select count(*) {fitted}")
    for _ in range(5):
        world.add_observation()
    refresh(folder)
    assert value(folder, f"select count(*) {fitted}") > before
    assert (due(folder, "occupancy"), due(folder, "bias")) == (False, False)

    assert "settings" in due(set_up(folder, services, STUDY.replace("400", "300"), patient), "bias")

    other = value(folder, f"select min(shown_name) {fitted} and shown_name like '% %' and state is null")
    set_up(folder, services, more=f'{patient}[privacy]\nsensitive = ["{other}"]\n')
    assert (due(folder, "occupancy"), due(folder, "bias")) == (ERASED, ERASED)

    set_up(folder, services, more=patient)
    with rasterio.open(folder / "rain.tif", "r+") as raster:
        raster.write(raster.read() + 1)
    assert due(folder, "occupancy") == "its covariates changed"


def test_a_refuted_record_loses_its_chances_before_they_are_fitted_again(centre, tmp_path):
    folder, *_ = centre

    def doubtful():
        return BiasJob.plan(idtrail.Workspace.open(folder), "study", "DK")[0].chances["record_id"]

    record_id = doubtful()[0]
    (verdicts := tmp_path / "verdicts.csv").write_text(f"record_id,verdict\n{record_id},other\n")
    idtrail.import_files(verdicts, folder, import_as="verdicts")
    assert record_id not in doubtful()


def test_a_study_without_a_grid_is_scored_and_reported_with_no_maps(centre):
    folder, _, services = centre
    set_up(folder, services, STUDY.replace("400", "0"))
    assert refit(folder) == {"misclassification": "fitted", "occupancy": "unchanged", "bias": "fitted"}
    assert rows(folder, "select count(*), (select count(auc) > 0 from map_scores) from bias_maps") == [(0, True)]
    assert "How well each map ranks" in idtrail.report(folder).read_text(encoding="utf-8")


def test_the_maps_follow_the_world_and_count_records_by_their_chances(centre):
    folder, *_ = centre
    # The world's observers go anywhere, and this species likes rain.
    [(index, chance, extent)] = rows(
        folder, "select bias_index, chance, extent from bias_indices where covariate is null"
    )
    assert (index < 1.5 * chance, extent) == (True, "outline")
    job, _ = BiasJob.plan(idtrail.Workspace.open(folder), "study", "DK")
    cells = idtrail.query("from bias_maps where state = ? and variant = 'target_group'", folder, [FUSCUS])
    assert cells.join(job.grid, on=["longitude", "latitude"]).select(pl.corr("value", "rain")).item() > 0.7

    sites = next(table for state, _, table in job._tables() if state == ALBUS)
    alone = idtrail.query(
        """select site, any_value(probability) as probability
        from visit_records left join (from state_probabilities where state = ?) using (record_id)
        where left_out is null group by site having count(*) = 1 and count(probability) = 1""",
        folder,
        [ALBUS],
    ).join(sites, on="site")
    assert alone["probability"].is_between(0.01, 0.99).sum() > 10
    assert alone["present"].to_numpy() == pytest.approx(alone["probability"].to_numpy())


def test_absences_add_the_weighted_maps_and_refit_nothing_else(centre):
    folder, _, services = centre
    set_up(folder, services, STUDY + "bias_absences = true\n")
    assert refit(folder) == {"misclassification": "unchanged", "occupancy": "unchanged", "bias": "fitted"}
    variants = "select distinct variant from bias_maps where design = 'presence-absence' order by 1"
    assert rows(folder, variants) == [("both",), ("none",), ("thinned",), ("weighted",)]
    assert value(folder, "select count(*) from map_importance where covariate = 'effort'") == 4
    assert "Absences weighted by effort" in idtrail.report(folder).read_text(encoding="utf-8")

    set_up(folder, services, STUDY.replace("bias = true", ""))
    assert refit(folder) == {"misclassification": "unchanged", "occupancy": "unchanged"}
    assert value(folder, "select count(*) from bias_maps") == 0


def test_a_failure_leaves_the_last_fit_marked_stale_and_stops_no_other(centre, monkeypatch):
    folder, *_ = centre
    call = Workers.call

    def failing(self, job, seconds):
        if isinstance(job, BiasJob):
            raise FitError("The trees fell.")
        return call(self, job, seconds)

    monkeypatch.setattr(Workers, "call", failing)
    assert refit(folder, force=True) == {"misclassification": "fitted", "occupancy": "fitted", "bias": "failed"}
    stale = "select analysis, stale_reason from fits where is_published and stale_reason is not null"
    assert rows(folder, stale) == [("bias", "The refit failed. The trees fell.")]
    assert value(folder, "select count(*) from bias_maps") > 0
    status = command("status", "-w", folder)
    assert (status.exit_code, "Bias: The refit failed. The trees fell." in status.stdout) == (1, True)


def test_a_state_that_does_not_converge_holds_back_no_other_and_shows_in_the_status(centre, monkeypatch):
    folder, *_ = centre
    fit, calls = OccupancyJob._fit, itertools.count()

    def first_fails(self, histories):
        if not next(calls):
            raise FitError("The chains disagree.")
        return fit(self, histories)

    monkeypatch.setattr(OccupancyJob, "_fit", first_fails)
    monkeypatch.setattr(Workers, "call", lambda self, job, seconds: job())
    assert refit(folder, force=True)["occupancy"] == "fitted"
    estimates = rows(folder, "select state, mean is null, problem from occupancy order by 1")
    assert estimates == [(ALBUS, True, "The chains disagree."), (FUSCUS, False, None)]
    [status] = idtrail.read_status(folder)
    assert (status.is_ok, status.problem) == (False, f"Occupancy has no estimate of {ALBUS}: The chains disagree.")


def test_another_target_group_waits_for_its_pull(centre):
    folder, _, services = centre
    set_up(folder, services, STUDY.replace("Aves", "Simulariformes"))
    statuses = refit(folder)
    assert (statuses["occupancy"], statuses["bias"]) == ("waiting", "waiting")


def test_a_sensitive_state_is_fitted_and_leaves_no_mark_on_what_goes_outside(centre, tmp_path):
    folder, _, services = centre
    set_up(folder, services, more=f'[privacy]\nsensitive = ["{FUSCUS}"]\n')
    # Even before the refit.
    page = idtrail.report(folder).read_text(encoding="utf-8")
    section = page[page.index("At how many sites") : page.index("Left out of the fit")]
    assert (ALBUS in section, FUSCUS in section) == (True, False)
    for table in ("occupancy", "occupancy_parameters", "occupancy_sites", "map_scores", "map_importance", "bias_maps"):
        idtrail.export(table, out := tmp_path / f"{table}.csv", folder)
        assert set(pl.read_csv(out)["state"]) == {ALBUS}, table

    assert refit(folder)["occupancy"] == "fitted"
    assert value(folder, "select mean from occupancy where state = ?", FUSCUS) > 0
    public_visits = """
        select count(distinct (site, observed_on, observer)) from visit_records join verifications using (record_id)
        where left_out is null and not is_sensitive"""
    accounted = """select visits + visits_with_nothing_else + visits_to_rare_sites + visits_without_covariates
        + visits_with_an_unplaced_report
        from occupancy where state = ?"""
    assert value(folder, accounted, ALBUS) == value(folder, public_visits) < value(folder, accounted, FUSCUS)


def test_a_detection_that_turns_out_to_be_sensitive_is_withheld_before_the_refit(centre, tmp_path):
    folder, _, services = centre
    [(record_id, *place)] = rows(
        folder,
        """select record_id, site, season from visit_records join occupancy_sites using (state, site, season)
        where state = ? and detections = 1 qualify count(*) over (partition by site, season) = 1 order by 1 limit 1""",
        ALBUS,
    )
    other = value(
        folder,
        "select min(shown_name) from verifications where shown_name like '% %' and shown_name not like 'Simularus%'",
    )
    set_up(folder, services, more=f'[privacy]\nsensitive = ["{other}"]\n')

    def states_shown():
        idtrail.export("occupancy_sites", out := tmp_path / "sites.csv", folder)
        return set(pl.read_csv(out).filter(site=place[0], season=place[1])["state"])

    assert ALBUS in states_shown()
    (verdicts := tmp_path / "verdicts.csv").write_text(f"record_id,verdict\n{record_id},{other}\n")
    idtrail.import_files(verdicts, folder, import_as="verdicts")
    assert states_shown() == {FUSCUS}


def test_a_pin_is_rebuilt_and_loses_the_sites_of_obscured_and_erased_records(centre):
    folder, world, _ = centre
    idtrail.pin("spring", folder)
    assert {each.analysis: each.verdict for each in idtrail.rebuild("spring", folder)} == dict.fromkeys(
        ("misclassification", "occupancy", "bias"), "identical"
    )
    record = """select observation_id, site from visit_records join verifications using (record_id)
        where observation_id is not null and site {} in (select site from occupancy_sites) and not is_obscured
        qualify {} order by 1 limit 1"""
    [(surveyed_id, surveyed_site)] = rows(folder, record.format("", "count(*) over (partition by site) > 1"))
    [(lone_id, lone_site)] = rows(folder, record.format("not", "count(*) over (partition by site) = 1"))
    assert any(name.startswith("pins/") for name in traces(folder, numbers=[lone_site]))

    world.obscure(lone_id)
    refresh(folder)
    assert traces(folder, numbers=[lone_site]) == {}

    observer = world.truth().filter(observation_id=surveyed_id)["observer_id"].item()
    idtrail.forget(observer, folder)
    assert traces(folder, numbers=[surveyed_id], texts=[f"inat:{surveyed_id}"]) == {}
    sites = idtrail.query("select distinct site from occupancy_sites", folder, pin="spring")["site"]
    assert (surveyed_site in sites, len(sites) > 10) == (False, True)
    assert set(refit(folder).values()) == {"fitted"}
