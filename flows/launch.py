"""Running the refresh flow on the Prefect server that is set, or on a temporary one."""

from pathlib import Path
from typing import TYPE_CHECKING

import httpx

from idtrail.errors import ServiceError
from idtrail.flows.server import prefect_server
from idtrail.steps.link_inputs import input_files
from idtrail.workspace import Workspace

if TYPE_CHECKING:
    from idtrail.steps.outcome import Run


def run(
    workspace: Workspace | str | Path = ".",
    *,
    pull: bool = True,
    reconcile: bool = False,
    accept_shrink: bool = False,
    refit_all: bool = False,
) -> "Run":  # noqa: UP037  Unquoted, it breaks `inspect.signature`.
    """Pull, link, score, refit the regions that are due and publish, as a Prefect flow. No server needs setting up.

    If any part fails, the rest is still done, and `RunFailedError` is raised with the whole outcome.
    """
    workspace = Workspace.open(workspace)
    input_files(workspace)
    with prefect_server() as url:
        from idtrail.flows.refresh import refresh

        try:
            return refresh(
                str(workspace.root),
                no_pull=not pull,
                reconcile=reconcile,
                accept_shrink=accept_shrink,
                refit_all=refit_all,
            )
        except httpx.HTTPError as error:
            raise ServiceError(
                f"The Prefect server at {url} stopped answering. "
                "Nothing was lost: `idtrail status` says how far the run got."
            ) from error
