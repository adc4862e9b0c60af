"""Refitting the regions that are due, side by side. Workers compute, and only this process writes."""

import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import copy_context
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import msgspec
import polars as pl
from msgspec.structs import asdict, replace

from idtrail.cluster import open_workers
from idtrail.errors import FitError, InputError, TooFewRecordsError, explain
from idtrail.files import move_durably
from idtrail.ingest.coverage import awaits_pull
from idtrail.progress import log, progress
from idtrail.steps.fit_inputs import borrowed_counts, fit_inputs
from idtrail.steps.fit_job import FitJob, Fitted
from idtrail.steps.gates import objection
from idtrail.steps.publishing import publish
from idtrail.steps.running import running
from idtrail.steps.study_checks import check_studies
from idtrail.steps.triggers import is_due, settings_digest
from idtrail.store.history import FITS
from idtrail.store.journal import Refit, RefitStatus
from idtrail.store.manifest import Attempt
from idtrail.store.transaction import transaction
from idtrail.workers import Workers
from idtrail.workspace import Workspace


def refit(workspace: Workspace | str | Path = ".", *, force: bool = False) -> list[Refit]:
    """Link if need be, refit the regions that are due, or with `force` all that can be, and publish."""
    workspace = Workspace.open(workspace)
    with running(workspace) as run:
        publish(workspace)
        with workers_of(workspace) as workers:
            run.refits = refit_regions(workspace, workspace.study_regions(), workers, refit_region, force=force)
    return run.refits


@contextmanager
def workers_of(workspace: Workspace, client: str = "distributed:Client") -> Iterator[Workers]:
    operations = workspace.settings.operations
    with open_workers(operations.workers, operations.dask_scheduler, client) as workers:
        yield workers


def refit_regions(
    workspace: Workspace,
    regions: Sequence[tuple[str, str]],
    workers: Workers,
    step: Callable[[Workspace, str, str, Workers, bool], Refit],
    *,
    force: bool = False,
) -> list[Refit]:
    """Give each region to `step`, which is `refit_region` or a task made of it. The caller is `running`.

    There are as many threads as workers, so only that many regions' records are in memory at once.
    """
    faults = check_studies(workspace, dict.fromkeys(study for study, _ in regions))
    with ThreadPoolExecutor(workers.count) as threads, progress("Refitting", len(regions), "regions") as advance:
        steps = [
            partial(_noted, workspace, Refit(study, region, "failed", faults[study]))
            if study in faults
            else partial(step, workspace, study, region, workers, force)
            for study, region in regions
        ]
        futures = [threads.submit(copy_context().run, each) for each in steps]
        try:
            pending = set(futures)
            while pending:
                # Once Polars is loaded, Ctrl-C no longer interrupts a wait, so each is short.
                done, pending = wait(pending, 0.5)
                advance(len(done))
        except BaseException:
            threads.shutdown(wait=False, cancel_futures=True)
            workers.stop()
            raise
    return [future.result() for future in futures]


def refit_region(workspace: Workspace, study: str, region: str, workers: Workers, force: bool = False) -> Refit:
    """Fit one region from the published tables if it is due. Whatever goes wrong stays in its outcome."""
    try:
        outcome = _excuse(workspace, study, region) or _refit_if_due(workspace, study, region, workers, force)
    except Exception as error:
        log.debug("%s in %s failed", study, region, exc_info=True)
        outcome = Refit(study, region, "failed", explain(error))
    return _noted(workspace, outcome)


def _noted(workspace: Workspace, outcome: Refit) -> Refit:
    with workspace.noting() as journal:
        notes = journal.of(outcome.study, outcome.region)
        notes.refit, notes.checked_at = outcome, datetime.now(UTC)
        notes.waiting_since = (notes.waiting_since or notes.checked_at) if outcome.status == "waiting" else None
    return outcome


def _excuse(workspace: Workspace, study: str, region: str) -> Refit | None:
    if region in workspace.settings.operations.paused_regions:
        return Refit(study, region, "paused", "it is among paused_regions")
    if awaits_pull(workspace, study, region):
        return Refit(study, region, "waiting", "it has not been pulled in full yet")
    if workspace.journal().of(study, region).is_held_back:
        return Refit(study, region, "waiting", "its pull did not succeed")
    return None


def _refit_if_due(workspace: Workspace, study: str, region: str, workers: Workers, force: bool) -> Refit:
    inputs = fit_inputs(workspace, study, region)
    borrowed = borrowed_counts(workspace, study, region, inputs.spec)
    job = FitJob(
        inputs.spec,
        inputs.records,
        borrowed,
        inputs.grid,
        inputs.experience_cap,
        inputs.datasets,
        cross_validates=inputs.cross_validates,
    )
    description = inputs.description
    settings = settings_digest(workspace.settings, study, region, description)
    planned = Attempt(study, region, inputs.fingerprint, settings, datetime.now(UTC))
    last = workspace.manifest().last_attempt(study, region)
    due, reason = (True, "it was asked for") if force else is_due(workspace, last, planned, job)
    if last and not due:
        return _outcome(last, "not due" if reason else "unchanged", reason)

    log.info("Fitting %s in %s: %s records", study, region, f"{len(job.records):,}")
    for each in (job, job.safer()):
        attempt, fitted = _try(planned, each, workers, 60 * workspace.settings.operations.fit_minutes)
        will_retry = attempt.failed and not each.is_retry
        attempt = replace(attempt, is_final=attempt.is_final and not will_retry)
        _commit(workspace, attempt, fitted, description | {"reason": reason, "is_retry": each.is_retry})
        if not will_retry:
            break
        log.info("Fitting %s in %s again, with safer sampling. %s", study, region, attempt.problem)
    return _outcome(attempt, "fitted", reason)


def _try(attempt: Attempt, job: FitJob, workers: Workers, seconds: float) -> tuple[Attempt, Fitted | None]:
    """A time-out or a lost worker is raised: safer sampling would not help, and the region simply stays due."""
    if job.records.is_empty():
        return replace(attempt, problem="It has no records to fit. The table study_records says why."), None
    try:
        fitted = workers.call(job, seconds)
    except TooFewRecordsError as error:
        return replace(attempt, problem=str(error)), None
    except (FitError, InputError) as error:
        return replace(attempt, problem=str(error), failed=True, is_final=False), None
    now, problem = datetime.now(UTC), objection(fitted.figures)
    slug = re.sub(r"\W+", "_", f"{attempt.study}_{attempt.region}", flags=re.ASCII)[:60]
    fit_id = f"{slug}-{now:%Y%m%d}-{uuid.uuid4().hex[:12]}"
    return replace(attempt, made_at=now, fit_id=fit_id, problem=problem, failed=bool(problem)), fitted


def _commit(workspace: Workspace, attempt: Attempt, fitted: Fitted | None, made_from: dict[str, object]) -> None:
    with transaction(workspace) as staged:
        folder = staged.scratch / "fit"
        if fitted:
            documents = {"inputs.json": made_from | asdict(attempt), "summary.json": fitted.figures}
            written = {name: msgspec.json.format(msgspec.json.encode(each)) for name, each in documents.items()}
            folder.mkdir()
            for name, content in (fitted.files | written).items():
                (folder / name).write_bytes(content)
            row = made_from | fitted.figures | asdict(attempt)
            row |= {"model": fitted.figures["spec"]["model"], "fitted_at": attempt.made_at}
            staged.add(FITS, pl.DataFrame([{column: row.get(column) for column in FITS.columns}], FITS.columns))
        with staged.committing() as manifest:
            manifest.attempts = [other for other in manifest.attempts if not other.is_of(attempt)] + [attempt]
            if attempt.fit_id:
                move_durably(folder, workspace.fits / attempt.fit_id)
                manifest.fits = _without_old([*manifest.fits, attempt], attempt, workspace.settings.keep_fits)


def _without_old(fits: list[Attempt], latest: Attempt, keep: int) -> list[Attempt]:
    """Drop a region's oldest folders. The last two good fits stay, since either may be the published one."""
    own = [fit for fit in fits if fit.is_of(latest)]
    kept = {*own[-keep:], *[fit for fit in own if not fit.failed][-2:]}
    return [fit for fit in fits if fit in kept or not fit.is_of(latest)]


def _outcome(attempt: Attempt, success: RefitStatus, reason: str) -> Refit:
    status: RefitStatus = "failed" if attempt.failed else success if attempt.fit_id else "too few records"
    return Refit(attempt.study, attempt.region, status, attempt.problem or reason, attempt.fit_id)
