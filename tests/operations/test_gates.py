"""What is published, what is tried again, and what stays."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import idtrail
from idtrail import modeling
from idtrail.errors import FitError, WorkerError
from idtrail.steps import scoring
from idtrail.steps.analyses.gates import gain_over_counts, objection
from idtrail.steps.analyses.misclassification import FitJob
from idtrail.steps.outcome import RunFailedError
from idtrail.steps.status import read_status
from idtrail.store.results import RESULTS
from support.workspaces import command, refresh, rows, table, value

PUBLISHED = "select fit_id from fits where is_published order by region desc"


def is_norway(job, centre):
    sql = "select region from study_records where record_id = ?"
    return value(centre.folder, sql, job.records["record_id"][0]) == "NO"


def figures_of(losses, baseline):
    gains = baseline - losses
    return {
        "converged": True,
        "log_loss_gain": gains.mean(),
        "log_loss_gain_se": gains.std(ddof=1) / len(gains) ** 0.5,
        "scored": len(gains),
    }


@pytest.mark.parametrize(("records", "rate"), [(30, 0.02), (150, 0.01), (300, 0.2), (5_000, 0.05)])
def test_the_true_model_passes_and_a_far_off_one_does_not(records, rate):
    """Verdicts are coin tosses, and the baseline is their own leave-one-out frequency."""
    refused = {rate: 0, 0.7: 0}
    for wrong in np.random.default_rng(0).random((400, records)) < rate:
        counted = (wrong.sum() - wrong + 0.5) / (records + 1)
        for chance in refused:
            losses, baseline = (-np.log(np.where(wrong, p, 1 - p)) for p in (chance, counted))
            refused[chance] += bool(objection(figures_of(losses, baseline)))
    assert refused[rate] <= 4
    assert refused[0.7] == 400


def test_a_real_fit_whose_priors_swamp_its_records_is_refused():
    """The paper's priors expect most reports to be wrong, and here none is."""
    records = pl.DataFrame({"reported": list("abcd") * 15, "verified": list("abcd") * 15})
    objections = {}
    for priors in modeling.PRIORS:
        fit = modeling.fit_misclassification(records, modeling.ModelSpec(model="intercept", priors=priors, draws=1000))
        objections[priors] = objection(fit.summary | gain_over_counts(fit.evaluation))
    assert objections["default"] is None
    assert "above that of smoothed counts" in objections["paper"]


def unconverged(fit):
    fit.figures.update(converged=False, problem="The chains disagree.")


def worse(fit):
    fit.figures.update(log_loss_gain=-0.3, log_loss_gain_se=0.01)


@pytest.mark.parametrize(("spoil", "reason"), [(unconverged, "chains disagree"), (worse, "smoothed counts")])
def test_a_fit_that_fails_twice_leaves_the_last_good_one_marked_stale(fitted, stand_in, spoil, reason):
    workspace = fitted.folder
    norway, denmark = rows(workspace, PUBLISHED)
    stand_in.change = lambda job, fit: is_norway(job, fitted) and spoil(fit)
    assert fitted.refit(force=True) == ["failed", "fitted"]
    first, second = (job for job in stand_in.jobs if is_norway(job, fitted))
    assert (first.is_retry, second.is_retry, second.spec.draws) == (False, True, 2 * first.spec.draws)
    assert second.spec.seed != first.spec.seed
    assert second.records.equals(first.records)
    assert rows(workspace, PUBLISHED)[0] == norway
    assert rows(workspace, PUBLISHED)[1] != denmark
    assert value(workspace, "select count(*) from fits where contains(problem, ?)", reason) == 2
    for name in ("fits", "status"):
        assert rows(workspace, f"select fit_id from {name} where contains(stale_reason, ?)", reason) == [norway]
    assert command("status", "-w", workspace).exit_code == 1

    # The same records would fail the same way. Any change earns another try.
    stand_in.jobs.clear()
    assert (fitted.refit(), stand_in.jobs) == (["failed", "unchanged"], [])
    stand_in.change = lambda job, fit: None
    fitted.dispute_one("NO")
    refresh(fitted.configure(operations="refit_verification_share = 1"))
    assert fitted.refit()[0] == "fitted"
    assert value(workspace, "select count(stale_reason) from fits") == 0
    assert command("status", "-w", workspace).exit_code == 0


def test_a_retry_that_passes_is_published(fitted, stand_in):
    def fail_at_first(job, fit):
        if not job.is_retry:
            raise FitError("The sampler failed.")

    stand_in.change = fail_at_first
    assert fitted.refit(force=True) == ["fitted", "fitted"]
    assert value(fitted.folder, "select count(*) from fits where is_published and is_retry") == 2


def test_the_safer_job_really_samples_with_nuts():
    records, _ = modeling.simulate_records("reduced", 0, records=200, seed=1)
    records = records.with_columns(record_id=pl.int_range(pl.len()).cast(pl.String), experience=pl.lit(1))
    job = FitJob(
        modeling.ModelSpec(model="main", draws=1000),
        records,
        None,
        pl.DataFrame(),
        10,
        pl.DataFrame(schema=RESULTS["misclassification"]["datasets"]),
    ).safer()
    figures = replace(job, spec=replace(job.spec, draws=1000))().figures
    assert (figures["method"], figures["records"]) == ("nuts", 200)


@pytest.mark.parametrize("error", [WorkerError("It was stopped at the limit."), ZeroDivisionError("a fault")])
def test_a_fit_that_was_cut_short_stops_no_other_and_is_tried_by_the_next_run(fitted, stand_in, error):
    def cut_short(job, fit):
        if is_norway(job, fitted):
            raise error

    stand_in.change = cut_short
    fitted.configure("seed = 1")
    assert (fitted.refit(), len(stand_in.jobs)) == (["failed", "fitted"], 2)
    assert str(error) in read_status(fitted.folder)[0].stale_reason
    stand_in.change = lambda job, fit: None
    assert fitted.refit() == ["fitted", "unchanged"]


def test_too_few_records_is_no_failure_but_makes_an_earlier_fit_stale(fitted, tmp_path):
    fitted.configure("years = [1990, 1991]")
    assert fitted.refit() == ["too few records"] * 2
    assert rows(fitted.folder, "select distinct last_run, is_stale from status") == [("succeeded", True)]
    fitted.folder = tmp_path / "new"
    refresh(fitted.configure("years = [1990, 1991]"))
    assert fitted.refit() == ["too few records"] * 2
    assert [(row.is_ok, row.refit) for row in read_status(fitted.folder)] == [(True, "too few records")] * 2


@pytest.mark.extended
def test_a_run_outlasts_failed_scoring_and_an_empty_pull_and_ends_as_failed(fitted, stand_in, monkeypatch):
    from idtrail.flows import refresh as flows
    from idtrail.flows.server import prefect_server

    def fail(*arguments, **options):
        raise RuntimeError("no photos")

    workspace = fitted.folder
    fitted.dispute_one("DK")
    with prefect_server():
        monkeypatch.setattr(flows, "score", fail)
        with pytest.raises(RunFailedError, match="Scoring failed: RuntimeError: no photos") as failure:
            idtrail.run(workspace)
        assert [each.status == "fitted" for each in failure.value.run.refits] == [False, True]
        assert command("status", "-w", workspace).exit_code == 1

        monkeypatch.setattr(flows, "score", lambda *arguments, **options: scoring.Scored())
        before = table(workspace), rows(workspace, PUBLISHED)
        fitted.services.faults.inject("empty", times=None, service="gbif")
        fitted.configure("seed = 1")
        result = command("run", "-w", workspace)
    assert (result.exit_code, "held back" in result.stderr) == (1, True)
    assert table(workspace).equals(before[0])
    assert rows(workspace, PUBLISHED) == before[1]
    assert rows(workspace, "select distinct refit, is_stale, last_run from status") == [("waiting", True, "failed")]
    assert fitted.refit() == ["waiting", "waiting"]
    fitted.services.faults.clear()
    refresh(workspace)
    assert fitted.refit() == ["fitted", "fitted"]
    assert command("status", "-w", workspace).exit_code == 0
