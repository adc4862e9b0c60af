"""Whole `idtrail fit` processes beside plain PyMC on nutpie, in CPU seconds and with warm caches."""

import json
import sys
from types import SimpleNamespace

import numpy as np
import polars as pl
from scipy import special

from benchmarks.measuring import DATA, IDTRAIL, WORK, made, measure, target

OUT = WORK / "fit"
FIT = [*IDTRAIL, "fit", "--out", OUT]
PLAIN = [sys.executable, "-m", "benchmarks.modeling.plain"]
STUDY_FITS, STUDY_REPLICATES = 7_200, 200


def variable():
    table = DATA / "simulation" / "sim.csv"
    options = "--verified true --holdout heldout --ecology x1+x2 --classification z --priors paper"
    ours = quickest([*FIT, table, *options.split()], 2)
    # Enough for 1,000 effective draws, and then nutpie's default, which spreads its tuning over more.
    short, long = quickest([*PLAIN, "variable", table, OUT, 220], 2), quickest([*PLAIN, "variable", table, OUT, 1000])
    rate, plain = (each.min_ess / each.inference_seconds for each in (ours, long))
    work = "`variable`, 1,000 records: effective draws a CPU second"
    target(work, f"{rate / plain:.1f}x: {rate:,.0f}, beside {plain:,.0f}", "5x plain PyMC", rate >= 5 * plain)
    as_processes("The same as a whole process", ours, short, 4)


def pooled():
    table = DATA / "gulls" / "gulls.csv"
    options = "--model pooled --region country --ecology precipitation_mm --classification experience"
    ours, plain = quickest([*FIT, table, *options.split()], 2), quickest([*PLAIN, "pooled", table, OUT, 300], 2)
    as_processes("`pooled` on the gulls, whole process", ours, plain, 2)


def scale():
    """Both covariates are continuous, so no two rows collapse."""
    options = "--ecology x --classification z --draws 1000"
    small, large = (
        measure([*FIT, made(f"states-{size}.parquet", simulate, size), *options.split()], clearing=OUT)
        for size in (10**5, 10**6)
    )
    found = f"{large.cpu / small.cpu:.1f}x: {large.cpu:.0f} CPU s, beside {small.cpu:.0f}"
    work = "`variable`, a million records of four states, 1,000 draws"
    target(work, found, "At most 12x the time of 100,000", large.cpu <= 12 * small.cpu)
    target("The same, memory", f"{large.megabytes:,.0f} MB", "Under 2 GB", large.megabytes < 2000)


def study(replicates=20):
    cost = measure([*IDTRAIL, "calibrate", "--out", OUT, "--replicates", replicates], clearing=OUT)
    minutes = cost.seconds * STUDY_REPLICATES / replicates / 60
    found = f"{minutes:.0f} minutes (scaled from {STUDY_FITS * replicates // STUDY_REPLICATES} fits)"
    target(f"The simulation study of {STUDY_FITS:,} fits", found, "About an hour", minutes <= 70)


def as_processes(work, ours, plain, goal):
    """idtrail must also have the more effective draws."""
    spelt = [f"{each.cpu:.1f} CPU s for {each.min_ess:,.0f}" for each in (ours, plain)]
    found = f"{plain.cpu / ours.cpu:.1f}x: {spelt[0]} effective draws, beside {spelt[1]}"
    target(
        work, found, f"{goal}x plain PyMC", plain.cpu >= goal * ours.cpu and ours.min_ess >= max(plain.min_ess, 1000)
    )


def quickest(command, runs=1):
    """With more than one run, the first also warms any cache."""
    results = [
        SimpleNamespace(cpu=measure(command, clearing=OUT).cpu, **json.loads((OUT / "summary.json").read_text()))
        for _ in range(runs)
    ]
    return min(results, key=lambda each: each.cpu)


def simulate(path, size):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, size, 1))
    state = rng.multinomial(1, special.softmax(x * [-0.8, 0, 0.3, 0.7], axis=1))
    label = rng.multinomial(1, special.softmax(state * (3 + 0.5 * z), axis=1))
    names = pl.Series(list("abcd"))
    pl.DataFrame({"x": x[:, 0], "z": z[:, 0], "reported": names.gather(label.argmax(axis=1))}).with_columns(
        verified=pl.when(pl.Series(rng.random(size) < 0.7)).then(names.gather(state.argmax(axis=1)))
    ).write_parquet(path)


if __name__ == "__main__":
    for name in sys.argv[1:] or ["variable", "pooled", "scale", "study"]:
        globals()[name]()
