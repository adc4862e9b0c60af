"""Serving a workspace's deployments from this process, with no work pool."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import UUID

import httpx
from filelock import Timeout
from prefect.client.orchestration import get_client
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.schedules import Cron
from prefect.settings import get_current_settings

from idtrail.errors import ServiceError, SettingsError, WorkspaceError
from idtrail.flows.deployments import RUN_ENVIRONMENT, deployments
from idtrail.flows.server import prefect_server
from idtrail.progress import log
from idtrail.steps.link_inputs import input_files
from idtrail.workspace import SETTINGS_FILE, Workspace

# Starting over ends the run under way, so one unanswered question is no reason to.
MAX_MISSES = 3


def serve(workspace: Workspace | str | Path = ".", port: int = 4200) -> None:
    """Run the schedules until interrupted or terminated. If the server goes or forgets them, start over."""
    workspace = Workspace.open(workspace)
    input_files(workspace)
    defined = deployments(str(workspace.root), workspace.settings.operations)
    try:
        held = workspace.lock("serve").acquire(blocking=False)
    except Timeout:
        raise WorkspaceError(f"{workspace.root} is already being served. Stop that `idtrail serve` first.") from None
    # For the processes that the flows run in.
    os.environ.update(RUN_ENVIRONMENT | os.environ)
    home = workspace.cache / "prefect"
    is_shared = bool(get_current_settings().api.url)
    with held, suppress(KeyboardInterrupt):
        was_lost = True
        while was_lost:
            served = [_served(each) for each in defined]
            with prefect_server(home, port) as url:
                if is_shared:
                    _refuse_to_take_over(workspace, served[0].full_name)
                was_lost = asyncio.run(_serve_until_lost(served, url, None if is_shared else home / "prefect.db"))


def _served(defined: dict[str, Any]) -> RunnerDeployment:
    try:
        schedules = [
            Cron(each["cron"], timezone=each["timezone"], slug=each["slug"]) for each in defined.get("schedules", [])
        ]
    except ValueError as error:
        raise SettingsError(f'operations: {error} Give a cron line, such as "30 3 * * *".') from error
    options: dict[str, Any] = defined | {"schedules": schedules or None}
    deployment = RunnerDeployment.from_entrypoint(**options)
    # Set afterwards, this also takes over a deployment that was made for a work pool.
    deployment.work_pool_name = deployment.work_queue_name = None
    return deployment


async def _serve_until_lost(served: list[RunnerDeployment], url: str, database: Path | None) -> bool:
    # A pause at shutdown could not be told from the user's own, which must last.
    runner = Runner(pause_on_shutdown=False, limit=1)
    opened = database.stat() if database else None
    ids = [await runner.aadd_deployment(each) for each in served]
    log.info("Serving %s on %s", ", ".join(each.full_name for each in served), url)
    watch = asyncio.create_task(_stop_when_lost(runner, ids[0], database, opened))
    try:
        await runner.start()
    except* (httpx.HTTPError, RuntimeError) as errors:
        raise ServiceError(f"The Prefect server at {url} stopped answering.") from errors
    return not watch.cancel()


def _refuse_to_take_over(workspace: Workspace, name: str) -> None:
    with get_client(sync_client=True) as client, suppress(ObjectNotFound):
        theirs = Path(client.read_deployment_by_name(name).parameters.get("workspace") or workspace.root)
        if theirs.resolve() != workspace.root and (theirs / SETTINGS_FILE).exists():
            raise SettingsError(
                f"The deployment {name} serves {theirs}. Give this workspace a `name` under [operations]."
            )


async def _stop_when_lost(
    runner: Runner, deployment_id: UUID, database: Path | None, opened: os.stat_result | None
) -> None:
    """With its deployments deleted, the runner would go on asking for their runs, and never get one."""
    misses = 0
    async with get_client() as client:
        while misses < MAX_MISSES:
            await asyncio.sleep(runner.query_seconds)
            misses += 1
            with suppress(ObjectNotFound, httpx.HTTPError, FileNotFoundError):
                # A server goes on answering from a deleted database, through the connections that it has open.
                if not (database and opened) or os.path.samestat(opened, database.stat()):
                    await client.read_deployment(deployment_id)
                    misses = 0
    log.info("Prefect's server has gone, or no longer has the deployments. Starting over.")
    await runner.astop()
