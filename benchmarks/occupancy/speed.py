"""Whole processes, in CPU seconds and with warm caches.

python -m benchmarks.occupancy.speed [calibration [PLAIN_REPLICATES] | scale [RUN...]]
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit

from benchmarks.measuring import IDTRAIL, measure, target
from idtrail.modeling.occupancy import Survey, compile_occupancy, simulate_occupancy

REPLICATES = 100
# Chains, and tuning and kept draws in each: as usual, with nutpie's default tuning, and as cheap as was found.
PLAIN_SETTINGS = ((4, 400, 250), (1, 200, 1000))


def main(work=None, *arguments):
    compile_occupancy()
    for part in [{"calibration": calibration, "scale": scale}[work]] if work else [calibration, scale]:
        with tempfile.TemporaryDirectory() as folder:
            part(Path(folder), *map(int, arguments))


def calibration(out, plain_replicates=10):
    """The plain model's time for each fit is scaled to all the replicates, and its start is counted once."""
    design = f"--fp 1 --fp x --fp w --conf-effect 1.5 --conf-cor 0.7 --replicates {REPLICATES} --workers 1"
    ours = measure([*IDTRAIL, "occupancy", "calibrate", "--out", out, *design.split()]).cpu
    fits = pl.read_parquet(out / "fits.parquet")
    slopes = pl.read_parquet(out / "estimates.parquet").filter(process="occ", term="x")["mean"]
    for settings in PLAIN_SETTINGS:
        cost = measure([sys.executable, Path(__file__).with_name("plain.py"), plain_replicates, *settings])
        result, times = json.loads(cost.printed), REPLICATES / plain_replicates
        theirs, whole = pl.DataFrame(result["fits"]), cost.cpu + (times - 1) * result["seconds"]
        sampling = times * result["inference_seconds"] / fits["inference_seconds"].sum()
        apart = ((theirs["mean"] - slopes[: theirs.height]).abs() / theirs["sd"]).max()
        target(
            f"Occupancy calibration, beside plain PyMC with {settings[0]} × {settings[1]} tuning draws",
            f"{whole / ours:.1f} times as fast: {ours:.1f} against {whole:.0f} CPU s, and {sampling:.0f} times in "
            f"sampling. Effective draws {fits['min_ess'].mean():.0f} and {theirs['min_ess'].mean():.0f}; "
            f"slopes agree to {apart:.2f} sd",
            "10 times",
            whole >= 10 * ours,
        )


def scale(out, *chosen):
    runs = (
        (survey, 10_000, "--occ x --fp w"),
        (survey, 100_000, "--occ x --fp w"),
        (survey, 100_000, "--occ x --fp w --det bio --draws 1000"),
        (visits, 100_000, "--occ x --det effort"),
        (visits, 10_000, "--occ x --det effort --random-det --random-fp"),
    )
    for make, sites, options in [runs[number] for number in chosen] or runs:
        make(sites).write_parquet(table := out / "table.parquet")
        cost = measure([*IDTRAIL, "occupancy", "fit", table, "--out", out, *options.split()])
        occasions = json.loads((out / "summary.json").read_text())["occasions"]
        target(
            f"Occupancy at {sites:,} simulated sites, with {occasions:,} occasions: `{options}`",
            f"{cost.cpu:.0f} CPU s, {cost.megabytes:,.0f} MB",
            "2 GB",
            cost.megabytes < 2000,
        )


def survey(sites):
    return simulate_occupancy(Survey(nsite=sites, conf_effect=1.5, conf_cor=0.7))[0]


def visits(sites):
    """Three-state records, with from one visit to thousands at a site, and five levels of effort."""
    rng = np.random.default_rng(0)
    x, site = rng.normal(size=sites), np.repeat(np.arange(sites), np.ceil(rng.lognormal(1, 1.6, sites)).astype(int))
    occupied, effort = rng.random(sites) < expit(x - 1), rng.integers(5, size=len(site))
    true, certain, false = rng.random((3, len(site))) < np.broadcast_arrays(expit(0.4 * effort - 2), 0.6, 0.005)
    detected = np.where(occupied[site], true * (1 + certain), false)
    return pl.DataFrame({"site": site, "x": x[site], "effort": effort, "detected": detected})


if __name__ == "__main__":
    main(*sys.argv[1:])
