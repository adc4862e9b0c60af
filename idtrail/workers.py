"""Running jobs in processes that are reused, can be stopped one by one, and die with their parent."""

import logging
import multiprocessing
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor, wait
from functools import partial
from queue import Empty, LifoQueue
from typing import Any

import loky  # type: ignore[import-untyped]

from idtrail.errors import WorkerError
from idtrail.progress import log

# A process that has had no job for this long ends, and gives its memory back.
IDLE_SECONDS = 300
# Jobs run side by side, so each has one thread. Sums then also come out the same on any number of cores.
_ONE_THREAD = dict.fromkeys(("MKL_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1")

# Each process is a pool of its own, since a pool that loses one process fails every job in it.
_idle: LifoQueue[loky.ProcessPoolExecutor] = LifoQueue()
warnings.filterwarnings("ignore", "A worker (stopped|was restarted) while some jobs")


class Workers(ThreadPoolExecutor):
    """An executor whose threads only wait: each job runs in a process. By default there is one for each core."""

    def __init__(self, count: int | None = None) -> None:
        self.count: int = count or loky.cpu_count()
        self._stopped: Future[None] = Future()
        super().__init__(self.count)

    def submit[T](self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        return super().submit(self.call, partial(fn, *args, **kwargs))

    def call[T](self, job: Callable[[], T], seconds: float | None = None) -> T:
        """Run a job now, and wait for it. Raises `WorkerError` if it takes too long or its process keeps dying."""
        return call_in_process(job, seconds, self._stopped)

    def stop(self) -> None:
        """End the jobs that are running, and refuse those still to come."""
        if not self._stopped.done():
            self._stopped.set_result(None)

    def __exit__(self, *_: object) -> None:
        self.stop()
        self.shutdown(cancel_futures=True)


def call_in_process[T](job: Callable[[], T], seconds: float | None, stopped: Future[None] | None = None) -> T:
    """A job whose process is killed is given one more."""
    for process in (_idle_or_new, _new):
        try:
            return _call(process(), job, seconds, stopped or Future())
        except BrokenExecutor as error:
            died = error
    raise WorkerError("Its process died twice. If memory ran out, set fewer `workers`.") from died


def _call[T](process: loky.ProcessPoolExecutor, job: Callable[[], T], seconds: float | None, stopped: Future[Any]) -> T:
    if stopped.done():
        raise WorkerError("The run was stopped.")
    future: Future[T] = process.submit(job)
    try:
        wait([future, stopped], seconds, return_when="FIRST_COMPLETED")
    finally:
        is_done = future.done()
        if is_done and not isinstance(future.exception(), BrokenExecutor):
            _idle.put(process)
        else:
            process.shutdown(kill_workers=True)
    if is_done:
        return future.result()
    if stopped.done() or seconds is None:
        raise WorkerError("The run was stopped.")
    raise WorkerError(f"It was stopped at the limit of {seconds / 60:g} minutes. `fit_minutes` sets that.")


def _idle_or_new() -> loky.ProcessPoolExecutor:
    try:
        return _idle.get_nowait()
    except Empty:
        return _new()


def _new() -> loky.ProcessPoolExecutor:
    # A Dask worker is a daemon, which may have no children lest they outlive it. These do not.
    multiprocessing.current_process().daemon = False
    # loky starts a fresh interpreter. Forking after Polars has started its threads can deadlock.
    arguments = (os.getpid(), log.getEffectiveLevel())
    return loky.ProcessPoolExecutor(1, timeout=IDLE_SECONDS, initializer=_begin, initargs=arguments, env=_ONE_THREAD)


def _begin(parent: int, log_level: int) -> None:
    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    # Ctrl-C is for the parent to act on.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    log.addHandler(logging.StreamHandler())
    log.setLevel(log_level)
    log.propagate = False
