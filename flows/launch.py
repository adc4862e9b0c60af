"""Running the refresh flow on the Prefect server that is set, or on a temporary one."""

import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from idtrail.errors import ServiceError
from idtrail.steps.link_inputs import input_files
from idtrail.workspace import Workspace

if TYPE_CHECKING:
    from idtrail.steps.outcome import Run

# It takes a few seconds, but many times that on a busy machine.
STARTUP_SECONDS = 300


def run(
    workspace: Workspace | str | Path = ".",
    *,
    pull: bool = True,
    reconcile: bool = False,
    accept_shrink: bool = False,
) -> "Run":
    """Pull, link, refit the regions that are due and publish, as a Prefect flow. No server needs setting up.

    If any part fails, the rest is still done, and `RunFailedError` is raised with the whole outcome.
    """
    workspace = Workspace.open(workspace)
    input_files(workspace)
    with prefect_server():
        from idtrail.flows.refresh import refresh

        return refresh(str(workspace.root), no_pull=not pull, reconcile=reconcile, accept_shrink=accept_shrink)


@contextmanager
def prefect_server() -> Iterator[None]:
    """Make sure that flows run in the block have a server."""
    from prefect.settings import get_current_settings, temporary_settings

    if url := get_current_settings().api.url:
        _check_health(url)
        yield
        return
    with tempfile.TemporaryDirectory() as home, socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
        # A proxy cannot reach this machine's loopback.
        bypass = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
        if "127.0.0.1" not in bypass and bypass != "*":
            os.environ["no_proxy"] = f"{bypass},127.0.0.1".lstrip(",")
        log = Path(home, "server.log")
        with (
            log.open("wb") as output,
            subprocess.Popen(
                [sys.executable, "-P", "-m", "idtrail.flows.temporary_server", str(listener.fileno()), home],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                pass_fds=[listener.fileno()],
            ) as server,
        ):
            listener.close()
            try:
                with temporary_settings({"api.url": url, "logging.to_api.enabled": False}):
                    import idtrail.flows.refresh  # noqa: F401  Loads while the server starts.

                    _check_health(url, log)
                    try:
                        yield
                    finally:
                        _drain_events()
            finally:
                server.kill()


def _check_health(url: str, log: Path | None = None) -> None:
    import httpx
    from prefect.client.orchestration import get_client

    try:
        if log:
            httpx.get(f"{url}/health", timeout=STARTUP_SECONDS).raise_for_status()
        else:
            with get_client(sync_client=True) as client:
                client.hello()
    except httpx.HTTPError as error:
        if log:
            said = log.read_text(errors="replace").strip().rsplit("\n", 1)[-1] or "it timed out"
            raise ServiceError(f"Prefect's temporary server did not start: {said}") from error
        raise ServiceError(
            f"The Prefect server at {url} could not be reached. Start it, or unset PREFECT_API_URL to run without one."
        ) from error


def _drain_events() -> None:
    """Prefect otherwise sends its last events at exit, when the server has gone."""
    from prefect.events.worker import EventsWorker

    EventsWorker.drain_all(timeout=10)
