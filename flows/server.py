"""A Prefect server for flows to run on: the one that is set, or else one of our own on loopback."""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import httpx

from idtrail.errors import ServiceError
from idtrail.files import replacing

# It takes a few seconds, but many times that on a busy machine.
STARTUP_SECONDS = 300
LOGIN_FILE = "login"


@contextmanager
def prefect_server(home: Path | None = None, port: int = 0) -> Iterator[str]:
    """Yield the server's address. One of our own keeps its database in `home`, or is temporary without one."""
    from prefect.settings import get_current_settings, temporary_settings

    _bypass_proxy()
    if url := get_current_settings().api.url:
        _check_health(url)
        yield url
        return
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise ServiceError(
            f"Port {port} is not free for Prefect's server. Name another with --port, "
            "or set PREFECT_API_URL to use a server that is running."
        ) from error
    with listener, nullcontext(str(home)) if home else tempfile.TemporaryDirectory() as folder:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
        log = Path(folder, "server.log")
        log.parent.mkdir(parents=True, exist_ok=True)
        settings: dict[Any, Any] = {"api.url": url, "logging.to_api.enabled": bool(home)}
        environment = dict(os.environ)
        if home:
            settings["api.auth_string"] = environment["PREFECT_SERVER_API_AUTH_STRING"] = _login(home)
        arguments = [str(listener.fileno()), folder, "lasting" if home else "temporary"]
        with (
            log.open("wb") as output,
            subprocess.Popen(
                [sys.executable, "-P", "-m", "idtrail.flows.server_process", *arguments],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=environment,
                pass_fds=[listener.fileno()],
                # Ctrl-C must not reach it before the runs that still have to report to it.
                start_new_session=True,
            ) as server,
        ):
            listener.close()
            try:
                with temporary_settings(settings):
                    import idtrail.flows.refresh  # noqa: F401  Loads while the server starts.

                    _check_health(url, log)
                    try:
                        yield url
                    finally:
                        _drain_events()
            finally:
                server.kill()


def _login(home: Path) -> str:
    """Whoever reaches a lasting server can run code through it, so it always has a password."""
    from prefect.settings import get_current_settings

    if chosen := get_current_settings().server.api.auth_string:
        return chosen.get_secret_value()
    if not (path := home / LOGIN_FILE).exists():
        with replacing(path) as partial:
            partial.touch(mode=0o600)
            partial.write_text(f"idtrail:{secrets.token_urlsafe()}", encoding="utf-8")
    return path.read_text(encoding="utf-8").strip()


def _bypass_proxy() -> None:
    """A proxy cannot reach this machine's loopback."""
    bypass = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    if "127.0.0.1" not in bypass and bypass != "*":
        os.environ["no_proxy"] = f"{bypass},127.0.0.1".lstrip(",")


def _check_health(url: str, log: Path | None = None) -> None:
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
            raise ServiceError(f"Prefect's server did not start: {said}") from error
        if isinstance(error, httpx.HTTPStatusError) and error.response.status_code == httpx.codes.UNAUTHORIZED:
            raise ServiceError(
                f"The Prefect server at {url} asks for a password. Set PREFECT_API_AUTH_STRING. "
                f"`idtrail serve` keeps its own in cache/prefect/{LOGIN_FILE}."
            ) from error
        raise ServiceError(
            f"The Prefect server at {url} could not be reached. Start it, or unset PREFECT_API_URL to run without one."
        ) from error


def _drain_events() -> None:
    """Prefect otherwise sends its last events at exit, when the server has gone."""
    from prefect.events.worker import EventsWorker

    EventsWorker.drain_all(timeout=10)
