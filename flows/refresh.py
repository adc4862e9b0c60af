"""The refresh: pull, link, refit the regions that are due, publish.

Tasks are per region and take a path, never a table. All state is in the workspace, none in Prefect.
"""

from prefect import flow, task
from prefect.cache_policies import NO_CACHE

from idtrail.errors import IdtrailError
from idtrail.ingest.pull import Pull
from idtrail.steps import publishing, pulling, refitting
from idtrail.steps.outcome import Run, RunFailedError
from idtrail.workspace import Workspace

pull = task(cache_policy=NO_CACHE)(pulling.pull)
publish = task(cache_policy=NO_CACHE)(publishing.publish)
refit_region = task(cache_policy=NO_CACHE, task_run_name="refit {name} in {region}")(refitting.refit_region)


@flow(name="idtrail-refresh", persist_result=False)
def refresh(workspace: str, no_pull: bool = False, reconcile: bool = False, accept_shrink: bool = False) -> Run:
    """One region's failure stops no other, and the flow then ends as failed."""
    opened = Workspace.open(workspace)
    pulled = Pull() if no_pull else pull(opened, reconcile=reconcile, accept_shrink=accept_shrink)
    run = Run(pulled, was_rebuilt=publish(opened))
    try:
        refitting.check_studies(opened)
        for study, region in refitting.study_regions(opened):
            run.refits.append(run.held_back(study, region) or refit_region(opened, study, region))
    except IdtrailError as error:
        run.problem = str(error)
    run.was_rebuilt |= publish(opened)
    if run.problems:
        raise RunFailedError(run)
    return run
