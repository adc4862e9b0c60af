"""The flows: a refresh of everything, and a refit of one region.

Tasks are per step or region, and take a workspace and names, never a table. All state is in the workspace and
none in Prefect, whose retries, caches and concurrency limits are not used.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.runtime import deployment

from idtrail.errors import IdtrailError, InputError, WorkspaceError, explain
from idtrail.flows.announcing import announce, announce_failure
from idtrail.progress import log
from idtrail.steps import outputs, publishing, pulling, refitting, scoring
from idtrail.steps.outcome import Run, RunFailedError
from idtrail.steps.running import running
from idtrail.workers import Workers
from idtrail.workspace import Workspace

# Jobs go to it as plain functions and not as tasks, so Dask's workers need no route or key to Prefect's server.
DASK_CLIENT = "prefect_dask.client:PrefectDaskClient"

pull = task(cache_policy=NO_CACHE)(pulling.pull)
publish = task(cache_policy=NO_CACHE)(publishing.publish)
score = task(cache_policy=NO_CACHE)(scoring.score)
report = task(cache_policy=NO_CACHE)(outputs.report)
refit_region = task(cache_policy=NO_CACHE, task_run_name="refit {study} in {region}: {analysis}")(
    refitting.refit_region
)


@flow(name="idtrail-refresh", persist_result=False)
def refresh(
    workspace: str, no_pull: bool = False, reconcile: bool = False, accept_shrink: bool = False, refit_all: bool = False
) -> Run:
    """Pull, link, score, refit the regions that are due, publish and report. One region's failure stops no other."""
    with _announcing_failure(workspace):
        opened = _open(workspace)
    with _announced_run(opened) as run:
        if not no_pull:
            run.pull = pull(opened, reconcile=reconcile, accept_shrink=accept_shrink)
        run.was_rebuilt = publish(opened)
        with refitting.workers_of(opened, DASK_CLIENT) as workers:
            try:
                run.scored = score(
                    opened, workers if opened.settings.operations.dask_scheduler else None, offline=no_pull
                )
            except Exception as error:
                run.scored.problems.append(f"Scoring failed: {explain(error)}")
            run.was_rebuilt |= publish(opened)
            _refit(opened, run, opened.study_regions(), workers, force=refit_all)
    return run


@flow(name="idtrail-refit", persist_result=False)
def refit(workspace: str, region: str = "", study: str = "", force: bool = False) -> Run:
    """Refit a region from what is stored, if it is due or `force` is set. An empty name means every one."""
    with _announcing_failure(workspace):
        known = (opened := _open(workspace)).study_regions()
        chosen = [key for key in known if study in ("", key[0]) and region in ("", key[1])]
        if not chosen:
            listed = ", ".join(f"{name} in {place}" for name, place in known) or "none is defined"
            raise InputError(f'There is no study "{study}" in region "{region}". Choose from: {listed}.')
    with _announced_run(opened, is_partial=True) as run:
        run.was_rebuilt = publish(opened)
        with refitting.workers_of(opened, DASK_CLIENT) as workers:
            _refit(opened, run, chosen, workers, force=force)
    return run


def _open(folder: str) -> Workspace:
    if not folder:
        raise WorkspaceError("No workspace was given. Deploy with IDTRAIL_WORKSPACE set to its absolute path.")
    return Workspace.open(folder)


@contextmanager
def _announcing_failure(folder: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        announce_failure(folder, explain(error))
        raise


@contextmanager
def _announced_run(workspace: Workspace, *, is_partial: bool = False) -> Iterator[Run]:
    if deployment.id:
        log.setLevel(logging.INFO)
    try:
        with _announcing_failure(str(workspace.root)), running(workspace, is_partial=is_partial) as run:
            yield run
    except Exception:
        # What stopped the run may stop this too, and is the error to raise.
        with suppress(IdtrailError, OSError):
            outputs.report(workspace)
        raise
    try:
        report(workspace)
    except Exception as error:
        run.problem = run.problem or f"The report could not be written: {explain(error)}"
    announce(workspace, run)
    if run.problems:
        raise RunFailedError(run)


def _refit(
    workspace: Workspace, run: Run, regions: Sequence[tuple[str, str]], workers: Workers, *, force: bool
) -> None:
    try:
        run.refits = refitting.refit_regions(workspace, regions, workers, refit_region, force=force)
    except IdtrailError as error:
        run.problem = str(error)
