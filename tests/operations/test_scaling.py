"""Real fits in real processes: from a cold cache, under a time limit, and on a Dask cluster."""

import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from unittest.mock import patch

import polars as pl
import pytest

import idtrail
from idtrail import cluster
from idtrail.errors import ServiceError, WorkerError
from idtrail.ingest.pulling.pull import Pull
from idtrail.steps import refitting
from idtrail.steps.analyses.misclassification import FitJob
from support.network import watched_network
from support.photos import SMALL_BACKBONE, drawing, photo, photo_study, photographed, serving
from support.processes import eventually, fit_processes, free_port, is_alive, own_environment, started
from support.records import write_lines
from support.workspaces import process, rows, value

pytestmark = pytest.mark.extended

RESULTS = ("parameters", "state_probabilities", "confusion_probabilities", "evaluations")


@contextmanager
def dask_cluster(folder, workers=2):
    address = f"tcp://127.0.0.1:{(port := free_port())}"
    loopback = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    with ExitStack() as stack:

        def start(name, *arguments):
            return stack.enter_context(started(folder / f"{name}.log", "-m", "dask", *arguments, *loopback, cwd=folder))

        start("scheduler", "scheduler", "--port", port)
        children = [start(f"worker-{n}", "worker", address, "--nthreads", 1) for n in range(workers)]
        eventually(lambda: (folder / "scheduler.log").read_text().count("Register worker") >= workers)
        yield address, children


def results(workspace):
    return [idtrail.query(f"select * exclude (fit_id) from {name} order by all", workspace) for name in RESULTS]


def test_a_cluster_gives_the_local_results_also_when_a_worker_is_killed(fitted, tmp_path):
    local = results(workspace := fitted.folder)
    calibrate = (
        "calibrate",
        "--model",
        "intercept",
        "--regime",
        "reduced",
        "--boost",
        0,
        "--replicates",
        3,
        "--records",
        200,
    )
    with dask_cluster(tmp_path) as (address, workers), ThreadPoolExecutor(1) as thread:
        fitted.configure(operations=f'dask_scheduler = "{address}"')
        line = ("run", "--no-pull", "--refit-all", "-w", workspace)
        for fits, victim in ((4, workers[0]), (6, None)):
            run = thread.submit(process, *line, env=own_environment(tmp_path))
            if victim:
                [fitting] = eventually(lambda victim=victim: fit_processes(victim.pid))
                os.killpg(victim.pid, signal.SIGKILL)
                eventually(lambda fitting=fitting: not is_alive(fitting))
            assert (run.result().returncode, "Traceback" in run.result().stderr) == (0, False), run.result().stderr
            assert value(workspace, "select count(*) from fits") == fits
            assert all(ours.equals(theirs) for ours, theirs in zip(local, results(workspace), strict=True))
        assert fit_processes(workers[1].pid)
        assert process(*calibrate, "--out", tmp_path / "remote", "-w", workspace).returncode == 0
    assert process(*calibrate, "--out", tmp_path / "local", "--workers", 2).returncode == 0
    ours, theirs = (pl.read_parquet(tmp_path / name / "parameters.parquet") for name in ("local", "remote"))
    assert ours.equals(theirs)


def test_a_run_scores_photos_on_the_cluster_as_it_would_here(tmp_path):
    states = ["Simulata erecta", "Simulata plana"]
    records = [photographed(n, states, states[n % 2], states[n % 2], n, [photo(n)]) for n in range(1, 41)]
    with (
        serving([], {n: drawing(n % 2, n) for n in range(1, 41)}) as (_, services),
        dask_cluster(tmp_path, workers=1) as (address, [worker]),
    ):
        here = photo_study(tmp_path / "here", services, states, scoring=f'backbone = "{SMALL_BACKBONE}"')
        idtrail.import_files(write_lines(tmp_path / "records.jsonl", records), here)
        there = shutil.copytree(here, tmp_path / "there", symlinks=True)
        with (there / "idtrail.toml").open("a") as settings:
            settings.write(f'[operations]\ndask_scheduler = "{address}"\npaused_regions = ["here"]')
        with patch("idtrail.flows.refresh.pull", return_value=Pull()):
            idtrail.run(there)
        assert fit_processes(worker.pid)
        idtrail.score(here)
        idtrail.publish(here)
    ours, theirs = (
        rows(each, "select record_id, state, score from study_scores order by all") for each in (here, there)
    )
    assert len(ours) >= 80
    assert theirs == ours


@pytest.mark.parametrize("on_dask", [False, True])
def test_a_stuck_fit_is_stopped_and_the_other_region_is_published(fitted, tmp_path, monkeypatch, on_dask):
    norway = value(fitted.folder, "select min(record_id) from study_records where region = 'NO' and left_out is null")
    mark = tmp_path / "stuck"

    @dataclass(frozen=True)
    class Sticking(FitJob):
        def __call__(self):
            if norway in self.records["record_id"]:
                mark.write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGSTOP)
            return FitJob.__call__(self)

    monkeypatch.setitem(refitting.JOBS, "misclassification", Sticking)
    with ExitStack() as stack:
        address, workers = stack.enter_context(dask_cluster(tmp_path)) if on_dask else ("", [])
        fitted.configure("seed = 1", f'fit_minutes = 0.7\nworkers = 2\ndask_scheduler = "{address}"')
        assert fitted.refit() == ["failed", "fitted"]
        assert not is_alive(int(mark.read_text()))
        assert [worker.poll() for worker in workers] == [None] * len(workers)
    [(reason,)] = rows(fitted.folder, "select stale_reason from status where is_stale")
    assert "stopped at the limit of 0.7 minutes" in reason


def test_a_cluster_that_is_absent_empty_or_different_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 1)
    with pytest.raises(ServiceError, match="could not be reached"), cluster.open_workers(1, f"127.0.0.1:{free_port()}"):
        pass
    monkeypatch.undo()
    with dask_cluster(tmp_path, workers=1) as (address, [worker]), cluster.open_workers(None, address) as workers:
        assert workers.submit(pow, 2, 3).result() == 8
        monkeypatch.setattr(cluster.modeling, "engine_version", lambda: "another", raising=False)
        with pytest.raises(WorkerError, match="another version"):
            workers.call(os.getpid)
        monkeypatch.setattr(cluster, "WORKERLESS_SECONDS", 1)
        os.killpg(worker.pid, signal.SIGKILL)
        with pytest.raises(WorkerError, match="has no workers"):
            workers.call(os.getpid)


def test_two_regions_fit_at_once_from_a_cold_cache_in_a_quiet_offline_run(fitted, tmp_path):
    """Polars has run before the workers start, and they meet at one compile lock."""
    workspace = fitted.configure("seed = 1", "workers = 2")
    with watched_network(tmp_path) as network:
        environment = own_environment(tmp_path) | network.environment | {"IDTRAIL_CACHE_DIR": str(tmp_path / "cold")}
        result = process("run", "-w", workspace, env=environment)
    assert (network.hosts(), network.proxied) == ({"127.0.0.1"}, [])
    assert all(line.startswith(("Fitting ", "Refitting: ", "Compiling ")) for line in result.stderr.splitlines())
    assert (result.returncode, result.stderr.count("Compiling"), "fork" in result.stderr) == (0, 1, False), (
        result.stderr
    )
    assert (
        rows(workspace, "select compile_seconds > 0, inference_seconds > 0 from fits where seed = 1")
        == [(True, True)] * 2
    )
