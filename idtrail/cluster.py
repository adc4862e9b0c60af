"""Running jobs on a Dask cluster. Each still runs in a process of its own there, so a time limit can stop it."""

import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any

from idtrail import modeling
from idtrail.errors import ServiceError, SettingsError, WorkerError
from idtrail.workers import Workers, call_in_process

CONNECT_SECONDS = 30
# How long a cluster may be without a worker, as it is while one restarts.
WORKERLESS_SECONDS = 120

# Records travel with their job, so that the scheduler can hand both to another worker.
warnings.filterwarnings("ignore", "Sending large graph")


@contextmanager
def open_workers(count: int | None, scheduler: str = "", client: str = "distributed:Client") -> Iterator[Workers]:
    """The cluster at the scheduler's address, reached through the named client class, or else local processes."""
    if not scheduler:
        with Workers(count) as workers:
            yield workers
        return
    if not find_spec("prefect_dask"):
        raise SettingsError(
            'A Dask scheduler is set, but the dask extra is missing (pip install ".[dask]" in a clone).'
        )
    try:
        connected = resolve_name(client)(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ServiceError(
            f"The Dask scheduler at {scheduler} could not be reached ({error}). Start it, or unset its address."
        ) from error
    try:
        with Cluster(connected, count) as workers:
            yield workers
    finally:
        connected.close()


class Cluster(Workers):
    """By default, as many jobs are out at once as the cluster has threads."""

    def __init__(self, client: Any, count: int | None) -> None:
        self._client = client
        self._await_a_worker()
        super().__init__(count or sum(client.nthreads().values()))

    def call[T](self, job: Callable[[], T], seconds: float | None = None) -> T:
        from distributed import KilledWorker

        if self._client.status != "running":
            raise WorkerError("The Dask scheduler was lost.")
        future: Future[Any] = self._client.get_executor(pure=False).submit(
            _on_worker, job, seconds, modeling.engine_version()
        )
        try:
            while not wait([future, self._stopped], 10, return_when="FIRST_COMPLETED").done:
                self._await_a_worker()
            if not future.done():
                raise WorkerError("The run was stopped.")
            result: T = future.result()
        except KilledWorker as error:
            raise WorkerError("Every Dask worker that took it died.") from error
        except CancelledError as error:
            raise WorkerError("The Dask scheduler was lost.") from error
        finally:
            future.cancel()
        return result

    def _await_a_worker(self) -> None:
        try:
            self._client.wait_for_workers(1, timeout=WORKERLESS_SECONDS)
        except TimeoutError as error:
            raise WorkerError("The Dask scheduler has no workers. Start one with `dask worker`.") from error


def _on_worker[T](job: Callable[[], T], seconds: float | None, engine: str) -> T:
    if modeling.engine_version() != engine:
        raise WorkerError("A Dask worker has another version of idtrail or its libraries. Install the same on each.")
    return call_in_process(job, seconds)
