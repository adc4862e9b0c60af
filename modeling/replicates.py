"""Run many independent jobs side by side, keeping each result so that a stopped run can be resumed."""

import json
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from idtrail.digest import digest
from idtrail.files import replacing
from idtrail.modeling.version import engine_version
from idtrail.progress import progress
from idtrail.workers import Workers

type Job = Mapping[str, Any]


def run_replicates(
    work: Callable[..., pl.DataFrame], jobs: Sequence[Job], folder: Path, executor: Executor
) -> pl.DataFrame:
    """The tables of `work(**job)` for every job in order, each with its job's values as columns.

    A job is plain values, including its seed. One that `folder` already holds from this version of the
    modelling code is not run again. Workers only compute: this process does all the writing. The
    first failure is raised once every job has had its turn.
    """
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{digest([work.__qualname__, engine_version(), dict(job)])}.json" for job in jobs]
    waiting = {executor.submit(work, **job): path for job, path in zip(jobs, paths, strict=True) if not path.exists()}
    try:
        with progress("Replicates", len(waiting), "jobs") as advance:
            for future in as_completed(waiting):
                # One failure must not cost the other jobs' results.
                if not future.exception():
                    with replacing(waiting[future]) as partial:
                        future.result().write_json(partial)
                advance(1)
    finally:
        for future in waiting:
            future.cancel()
    for future in waiting:
        future.result()
    rows = [{**job, **row} for job, path in zip(jobs, paths, strict=True) for row in json.loads(path.read_bytes())]
    return pl.DataFrame(rows, infer_schema_length=None)


def local_workers(count: int | None = None) -> Executor:
    """Processes that are reused between jobs: by default, one for each core. One worker needs no process."""
    return ThreadPoolExecutor(1) if count == 1 else Workers(count)


def replicate_seed(*parts: int) -> int:
    """A seed that these numbers decide, unrelated to that of any others."""
    return int(np.random.SeedSequence(parts).generate_state(1)[0])


def recovery() -> dict[str, pl.Expr]:
    """How well `mean`, `lower` and `upper` recover `truth` over a group of fits, with Monte Carlo errors."""
    error, covered = pl.col("mean") - pl.col("truth"), pl.col("truth").is_between("lower", "upper")
    return {
        "fits": pl.len(),
        "bias": error.mean(),
        "bias_se": error.std() / pl.len().sqrt(),
        "rmse": (error**2).mean().sqrt(),
        "coverage": covered.mean(),
        "coverage_se": (covered.mean() * (1 - covered.mean()) / pl.len()).sqrt(),
    }
