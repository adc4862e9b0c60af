"""Whole processes, in CPU seconds and with warm caches.

python benchmarks/occupancy/speed.py calibration [PLAIN_REPLICATES]
python benchmarks/occupancy/speed.py scale [RUNS_TO_SKIP]
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit

OCCUPANCY = [sys.executable, "-m", "idtrail", "occupancy"]
REPLICATES = 100
# Chains, and tuning and kept draws in each: nutpie's default tuning, and half of it.
PLAIN_SETTINGS = ((4, 400, 250), (4, 200, 250))


def main(work, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        {"calibration": calibration, "scale": scale}[work](Path(folder), *map(int, arguments))


def calibration(out, plain_replicates=REPLICATES):
    """The plain model's time for each fit is scaled to all the replicates, and its start is counted once."""
    design = f"--fp 1 --fp x --fp w --conf-effect 1.5 --conf-cor 0.7 --replicates {REPLICATES} --workers 1"
    ours, _, _ = measure([*OCCUPANCY, "calibrate", "--out", out, *design.split()])
    fits = pl.read_parquet(out / "fits.parquet")
    slopes = pl.read_parquet(out / "estimates.parquet").filter(process="occ", term="x")["mean"]
    inference = fits["inference_seconds"].sum()
    print("| Run | Process, CPU s | Of which start | Sampling | Mean smallest ESS | Ratio: process | Ratio: sampling |")
    print(f"| idtrail | {ours:.1f} | | {inference:.1f} | {fits['min_ess'].mean():.0f} | | |", flush=True)
    for settings in PLAIN_SETTINGS:
        plain = [sys.executable, Path(__file__).with_name("plain.py"), *map(str, (plain_replicates, *settings))]
        process, _, printed = measure(plain)
        result, times = json.loads(printed), REPLICATES / plain_replicates
        theirs, start = pl.DataFrame(result["fits"]), process - result["seconds"]
        whole, sampling = start + times * result["seconds"], times * result["inference_seconds"]
        apart = ((theirs["mean"] - slopes[: theirs.height]).abs() / theirs["sd"]).max()
        print(
            f"| plain, {settings} | {whole:.0f} | {start:.0f} | {sampling:.0f} | {theirs['min_ess'].mean():.0f} | "
            f"{whole / ours:.1f} | {sampling / inference:.1f} | slopes agree to {apart:.2f} sd",
            flush=True,
        )


def scale(out, first=0):
    print("| Table | Rows | Process, CPU s | Inference | Smallest ESS | Peak MB |")
    runs = (
        ("survey", 10_000, "--occ x --fp w"),
        ("survey", 100_000, "--occ x --fp w"),
        ("survey", 100_000, "--occ x --fp w --det bio --draws 1000"),
        ("visits", 100_000, "--occ x --det effort"),
        ("visits", 10_000, "--occ x --det effort --random-det --random-fp"),
    )
    for kind, sites, options in runs[first:]:
        # A child's peak memory starts from its parent's, so the table is made in another process.
        if not (table := out / f"{kind}-{sites}.parquet").exists():
            script = f"import speed; speed.{kind}({sites}).write_parquet(r'{table}')"
            subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parent, check=True)
        seconds, peak, _ = measure([*OCCUPANCY, "fit", table, "--out", out, *options.split()])
        summary = json.loads((out / "summary.json").read_text())
        print(
            f"| {kind}, {sites:,} sites, {options} | {summary['occasions']:,} | {seconds:.1f} | "
            f"{summary['inference_seconds']:.1f} | {summary['min_ess']:.0f} | {peak:.0f} |",
            flush=True,
        )


def survey(sites):
    from idtrail.modeling.occupancy import Survey, simulate_occupancy

    return simulate_occupancy(Survey(nsite=sites, conf_effect=1.5, conf_cor=0.7))[0]


def visits(sites):
    """Three-state records, with from one visit to thousands at a site, and five levels of effort."""
    rng = np.random.default_rng(0)
    x, site = rng.normal(size=sites), np.repeat(np.arange(sites), np.ceil(rng.lognormal(1, 1.6, sites)).astype(int))
    occupied, effort = rng.random(sites) < expit(x - 1), rng.integers(5, size=len(site))
    true, certain, false = rng.random((3, len(site))) < np.broadcast_arrays(expit(0.4 * effort - 2), 0.6, 0.005)
    detected = np.where(occupied[site], true * (1 + certain), false)
    return pl.DataFrame({"site": site, "x": x[site], "effort": effort, "detected": detected})


def measure(command):
    """CPU seconds, peak megabytes, and what was printed."""
    with tempfile.TemporaryFile() as printed:
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=printed).pid, 0)
        if status:
            raise SystemExit(f"{command} failed")
        printed.seek(0)
        return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, printed.read()


if __name__ == "__main__":
    main(*sys.argv[1:])
