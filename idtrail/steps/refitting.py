"""Refitting the regions that are due, side by side. Workers compute, and only this process writes."""

import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import copy_context
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import msgspec
import polars as pl
from msgspec.structs import asdict, replace

from idtrail.cluster import open_workers
from idtrail.digest import digest
from idtrail.errors import FitError, InputError, TooFewRecordsError, explain
from idtrail.files import move_durably
from idtrail.ingest.pulling.coverage import awaits_pull
from idtrail.progress import log, progress
from idtrail.settings.studies import MAIN, Analysis
from idtrail.steps.analyses import JOBS
from idtrail.steps.analyses.job import Fitted, Job
from idtrail.steps.analyses.triggers import is_due, settings_digest
from idtrail.steps.publishing import publish
from idtrail.steps.running import running
from idtrail.steps.study_checks import check_studies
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
    step: Callable[[Workspace, str, str, Analysis, Workers, bool], Refit],
    *,
    force: bool = False,
) -> list[Refit]:
    """Give each analysis of each region to `step`: `refit_region`, or a task made of it. The caller is `running`.

    There are as many threads as workers, so only that many regions' records are in memory at once.
    """
    faults = check_studies(workspace, dict.fromkeys(study for study, _ in regions))
    keys = [(study, region, each) for study, region in regions for each in workspace.settings.studies[study].analyses]
    futures: dict[tuple[str, str, Analysis], Future[Refit]] = {}

    def take(study: str, region: str, analysis: Analysis) -> Refit:
        if study in faults:
            return _noted(workspace, Refit(study, region, "failed", faults[study], analysis=analysis))
        if analysis == "bias":
            futures[study, region, MAIN].result()
        return step(workspace, study, region, analysis, workers, force)

    with ThreadPoolExecutor(workers.count) as threads, progress("Refitting", len(keys), "fits") as advance:
        # Bias maps read the region's misclassification fit, so they go last and seldom have to wait for it.
        for key in sorted(keys, key=lambda key: key[2] == "bias"):
            futures[key] = threads.submit(copy_context().run, partial(take, *key))
        try:
            pending = set(futures.values())
            while pending:
                # Once Polars is loaded, Ctrl-C no longer interrupts a wait, so each is short.
                done, pending = wait(pending, 0.5)
                advance(len(done))
        except BaseException:
            threads.shutdown(wait=False, cancel_futures=True)
            workers.stop()
            raise
    return [futures[key].result() for key in keys]


def refit_region(
    workspace: Workspace, study: str, region: str, analysis: Analysis, workers: Workers, force: bool = False
) -> Refit:
    """Fit one region from the published tables if it is due. Whatever goes wrong stays in its outcome."""
    key = study, region, analysis
    try:
        outcome = _excuse(workspace, *key) or _refit_if_due(workspace, *key, workers, force)
    except Exception as error:
        log.debug("%s in %s failed", study, region, exc_info=True)
        outcome = Refit(study, region, "failed", explain(error))
    return _noted(workspace, replace(outcome, analysis=analysis))


def _noted(workspace: Workspace, outcome: Refit) -> Refit:
    with workspace.noting() as journal:
        notes = journal.of(outcome.study, outcome.region)
        notes.refits[outcome.analysis], notes.checked_at = outcome, datetime.now(UTC)
        latest = filter(None, map(notes.refits.get, workspace.settings.studies[outcome.study].analyses))
        is_waiting = any(each.status == "waiting" for each in latest)
        notes.waiting_since = (notes.waiting_since or notes.checked_at) if is_waiting else None
    return outcome


def _excuse(workspace: Workspace, study: str, region: str, analysis: Analysis) -> Refit | None:
    if region in workspace.settings.operations.paused_regions:
        return Refit(study, region, "paused", "it is among paused_regions")
    if awaits_pull(workspace, study, region, of_target_group=analysis != MAIN):
        return Refit(study, region, "waiting", "it has not been pulled in full yet")
    if workspace.journal().of(study, region).is_held_back:
        return Refit(study, region, "waiting", "its pull did not succeed")
    return None


def _refit_if_due(
    workspace: Workspace, study: str, region: str, analysis: Analysis, workers: Workers, force: bool
) -> Refit:
    job, description = JOBS[analysis].plan(workspace, study, region)
    settings = settings_digest(workspace.settings, study, region, analysis, description)
    planned = Attempt(study, region, digest(description), settings, datetime.now(UTC), analysis=analysis)
    last = workspace.manifest().last_attempt(planned.key)
    due, reason = (True, "it was asked for") if force else is_due(workspace, last, planned, job)
    if last and not due:
        return _outcome(last, "not due" if reason else "unchanged", reason)

    subject, tries = Refit(study, region, "fitted", analysis=analysis).subject, [job, *filter(None, [job.safer()])]
    log.info("Fitting %s: %s records", subject, f"{len(job.records):,}")
    for each in tries:
        attempt, fitted = _try(planned, each, workers, 60 * workspace.settings.operations.fit_minutes)
        will_retry = attempt.failed and each is not tries[-1]
        attempt = replace(attempt, is_final=attempt.is_final and not will_retry)
        _commit(workspace, attempt, fitted, description | {"reason": reason, "is_retry": each is not job})
        if not will_retry:
            break
        log.info("Fitting %s again, with safer sampling. %s", subject, attempt.problem)
    return _outcome(attempt, "fitted", reason)


def _try(attempt: Attempt, job: Job, workers: Workers, seconds: float) -> tuple[Attempt, Fitted | None]:
    """A time-out or a lost worker is raised: safer sampling would not help, and the region simply stays due."""
    if job.records.is_empty():
        table = "study_records" if attempt.analysis == MAIN else "visit_records"
        hint = " If it is empty, no stored record is of the target_group." * (attempt.analysis != MAIN)
        return replace(attempt, problem=f"It has no records to fit. The table {table} says why.{hint}"), None
    try:
        fitted = workers.call(job, seconds)
    except TooFewRecordsError as error:
        return replace(attempt, problem=str(error)), None
    except (FitError, InputError) as error:
        return replace(attempt, problem=str(error), failed=True, is_final=False), None
    now, problem = datetime.now(UTC), job.objection(fitted.figures)
    slug = re.sub(r"\W+", "_", f"{attempt.study}_{attempt.region}", flags=re.ASCII)[:60]
    slug += f"_{attempt.analysis}" * (attempt.analysis != MAIN)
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
            row |= {"model": fitted.figures.get("spec", fitted.figures)["model"], "fitted_at": attempt.made_at}
            staged.add(FITS, pl.DataFrame([{column: row.get(column) for column in FITS.columns}], FITS.columns))
        with staged.committing() as manifest:
            manifest.attempts = [other for other in manifest.attempts if other.key != attempt.key] + [attempt]
            if attempt.fit_id:
                move_durably(folder, workspace.fits / attempt.fit_id)
                manifest.fits = _without_old([*manifest.fits, attempt], attempt, workspace.settings.keep_fits)


def _without_old(fits: list[Attempt], latest: Attempt, keep: int) -> list[Attempt]:
    """Drop a region's oldest folders. The last two good fits stay, since either may be the published one."""
    own = [fit for fit in fits if fit.key == latest.key]
    kept = {*own[-keep:], *[fit for fit in own if not fit.failed][-2:]}
    return [fit for fit in fits if fit in kept or fit.key != latest.key]


def _outcome(attempt: Attempt, success: RefitStatus, reason: str) -> Refit:
    status: RefitStatus = "failed" if attempt.failed else success if attempt.fit_id else "too few records"
    return Refit(attempt.study, attempt.region, status, attempt.problem or reason, attempt.fit_id)
