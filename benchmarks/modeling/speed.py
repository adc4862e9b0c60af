"""Whole `idtrail fit` processes beside plain PyMC, in CPU seconds and with warm caches.

python benchmarks/modeling/speed.py variable|pooled|scale [RUNS]
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from real_data import DATA
from scipy import special

FIT = [sys.executable, "-m", "idtrail", "fit"]
PLAIN = [sys.executable, Path(__file__).with_name("plain.py")]


def main(work, runs=3):
    print("| Run | Process, CPU s | Inference, CPU s | Effective draws | Per CPU s | Peak MB |")
    with tempfile.TemporaryDirectory() as folder:
        {"variable": variable, "pooled": pooled, "scale": scale}[work](Path(folder), int(runs))


def variable(out, runs):
    table = DATA / "simulation" / "sim.csv"
    options = "--verified true --holdout heldout --ecology x1+x2 --classification z --priors paper"
    measure("idtrail", [*FIT, table, "--out", out, *options.split()], out, runs)
    # Enough for 1,000 effective draws, and then nutpie's default, which spreads its tuning over more.
    measure("plain, 4 x 220 draws", [*PLAIN, "variable", table, out, "220"], out, runs)
    measure("plain, 4 x 1,000 draws", [*PLAIN, "variable", table, out, "1000"], out, 1)


def pooled(out, runs):
    table = DATA / "gulls" / "gulls.csv"
    options = "--model pooled --region country --ecology precipitation_mm --classification experience"
    measure("idtrail", [*FIT, table, "--out", out, *options.split()], out, runs)
    measure("plain, 4 x 300 draws", [*PLAIN, "pooled", table, out, "300"], out, runs)


def scale(out, runs):
    """Both covariates are continuous, so no two rows collapse."""
    options = "--ecology x --classification z --draws 1000"
    for size in (100_000, 1_000_000):
        # A child's peak memory starts from its parent's, so the table is made in another process.
        table = out / "simulated.parquet"
        subprocess.run(
            [sys.executable, "-c", f"import speed; speed.simulate({size}, r'{table}')"],
            cwd=Path(__file__).parent,
            check=True,
        )
        measure(f"{size:,} simulated records", [*FIT, table, "--out", out, *options.split()], out, runs)


def simulate(size, path):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, size, 1))
    state = rng.multinomial(1, special.softmax(x * [-0.8, 0, 0.3, 0.7], axis=1))
    label = rng.multinomial(1, special.softmax(state * (3 + 0.5 * z), axis=1))
    names = pl.Series(list("abcd"))
    pl.DataFrame({"x": x[:, 0], "z": z[:, 0], "reported": names.gather(label.argmax(axis=1))}).with_columns(
        verified=pl.when(pl.Series(rng.random(size) < 0.7)).then(names.gather(state.argmax(axis=1)))
    ).write_parquet(path)


def measure(name, command, out, runs):
    """The quickest run. With more than one, the first also warms any cache."""
    results = []
    for _ in range(runs):
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        if status:
            raise SystemExit(f"{name} failed")
        summary = json.loads((out / "summary.json").read_text())
        results.append(
            (usage.ru_utime + usage.ru_stime, summary["inference_seconds"], summary["min_ess"], usage.ru_maxrss)
        )
    process, inference, ess, peak = min(results)
    print(
        f"| {name} | {process:.2f} | {inference:.2f} | {ess:.0f} | {ess / inference:.0f} | {peak / 1024:.0f} |",
        flush=True,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
