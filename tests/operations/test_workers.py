"""Worker processes are reused, can be stopped one by one, and die with their parent."""

import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from idtrail.errors import FitError, WorkerError
from idtrail.workers import Workers
from support.processes import eventually, is_alive, started


def stuck_job(mark):
    """It holds the GIL for ever, so nothing within its process could stop it."""

    def job():
        mark.write_text(str(os.getpid()))
        re.match("(a+)+b", "a" * 200)

    return job


def pid_in(mark):
    return int(eventually(lambda: mark.exists() and mark.read_text()))


def test_a_process_is_reused_also_after_a_job_raised():
    def fail():
        raise FitError("It went wrong.")

    with Workers(1) as workers:
        first = workers.submit(os.getpid).result()
        with pytest.raises(FitError, match="It went wrong"):
            workers.call(fail)
        assert workers.call(os.getpid) == first != os.getpid()


def test_a_time_limit_ends_the_stuck_job_and_no_other(tmp_path):
    release = tmp_path / "release"

    def patient():
        (tmp_path / "patient").write_text(str(os.getpid()))
        while not release.exists():
            time.sleep(0.05)
        return os.getpid()

    with Workers(2) as workers:
        other = workers.submit(patient)
        others_pid = pid_in(tmp_path / "patient")
        stuck = workers.call(os.getpid)
        with pytest.raises(WorkerError, match=r"limit of 0\.01 minutes"):
            workers.call(stuck_job(tmp_path / "stuck"), seconds=0.6)
        assert not is_alive(stuck)
        release.touch()
        assert other.result() == others_pid


def test_a_killed_job_is_given_one_more_process(tmp_path):
    def die(times):
        with (tmp_path / f"tries-{times}").open("a") as tries:
            tries.write(".")
            is_last = tries.tell() > times
        return "done" if is_last else os.kill(os.getpid(), signal.SIGKILL)

    with Workers(1) as workers:
        assert workers.call(partial(die, 1)) == "done"
        with pytest.raises(WorkerError, match="died twice"):
            workers.call(partial(die, 2))


def test_leaving_ends_the_jobs_under_way(tmp_path):
    with ThreadPoolExecutor(1) as thread, Workers(1) as workers:
        call = thread.submit(workers.call, stuck_job(tmp_path / "stuck"))
        pid = pid_in(tmp_path / "stuck")
    with pytest.raises(WorkerError, match="was stopped"):
        call.result()
    assert not is_alive(pid)


def test_a_busy_worker_dies_with_its_killed_parent(tmp_path):
    """The script has no main guard, as users' scripts often have not."""
    (tmp_path / "parent.py").write_text("""
import os, pathlib, time
from idtrail.workers import Workers
Workers(1).call(lambda: (pathlib.Path("pid").write_text(str(os.getpid())), time.sleep(1000)))
""")
    with started(tmp_path / "log", "parent.py", cwd=tmp_path) as parent:
        pid = pid_in(tmp_path / "pid")
        parent.kill()
        eventually(lambda: not is_alive(pid), 60)
