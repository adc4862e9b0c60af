"""Time and peak memory of importing scores and of training heads, at one size and at ten times it. Simulated data.

python -m benchmarks.vision.scale
"""

import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

import idtrail
from idtrail.ingest.vision.heads import Records, train_heads
from idtrail.steps.analyses.fit_scores import FOLDS

WIDTH = 1536


def import_scores(records: int) -> None:
    random = np.random.default_rng(0)
    names = pl.Series([f"Simulata {a}{b}us" for a in "abcdefghijklmnopqrst" for b in "abcdefghijklmnopqrst"])
    table = {"gbif_id": np.arange(1, records + 1)}
    for rank, scores in enumerate(random.dirichlet(np.ones(5), records).T, 1):
        table |= {f"taxon_{rank}": names.gather(random.integers(len(names), size=records)), f"score_{rank}": scores}
    with tempfile.TemporaryDirectory() as folder:
        pl.DataFrame(table).write_csv(path := Path(folder) / "simulated.csv")
        idtrail.import_files(path, Path(folder) / "workspace", import_as="scores")


def train(records: int) -> None:
    random = np.random.default_rng(0)
    states, observers = random.integers(4, size=records), random.integers(records // 5, size=records)
    means = random.normal(0, 0.1, (4, WIDTH))
    given = Records(states, states, observers, observers % FOLDS, np.ones_like(states))
    train_heads(given, lambda rows: means[states[rows]] + random.normal(size=(len(rows), WIDTH)), 5, FOLDS)


def measure(job, records: int) -> tuple[float, float]:
    start = time.process_time()
    job(records)
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


if __name__ == "__main__":
    for job, usual in ((import_scores, 50_000), (train, 5_000)):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
            (seconds, peak), (more_seconds, higher) = pool.map(measure, [job, job], [usual, 10 * usual])
        print(
            f"{job.__name__}: {seconds:.0f} CPU s and {peak:.1f} GB for {usual:,} records; ten times as many take "
            f"{more_seconds / seconds:.1f} times the time and {higher / peak:.1f} times the memory",
            flush=True,
        )
