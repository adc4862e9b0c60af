"""Thinning at scale and beside spThin's full-matrix method, on simulated clustered points.

python -m benchmarks.bias.speed
"""

import sys
import time

import numpy as np
import polars as pl

from benchmarks.measuring import IDTRAIL, WORK, made, measure, target
from idtrail.modeling.bias.thinning import thin

KM = 10
THIN_A_FILE = """
import sys, time, polars as pl
from idtrail.modeling.bias import thin
points = pl.read_parquet(sys.argv[1])
started = time.process_time()
thin(points, km={km}, priority=sys.argv[2] or None)
print(time.process_time() - started)
"""


def main():
    sizes = (100_000, 1_000_000)
    files = [
        made(f"clustered-{size}.parquet", lambda path, n: clustered(n).write_parquet(path), size) for size in sizes
    ]
    for priority, how in (("", ""), ("quality", ", by priority")):
        small, large = (measure([sys.executable, "-c", THIN_A_FILE.format(km=KM), file, priority], 3) for file in files)
        growth = float(large.printed) / float(small.printed)
        measured = f"{float(large.printed):.1f} CPU s, {growth:.1f} times that of 100,000; {large.megabytes:,.0f} MB"
        is_met = growth <= 15 and large.megabytes < 1000
        target(f"Thin a million clustered points{how}", measured, "At most 15 times; under 1 GB", is_met)
    table = made("clustered-1000000.csv", lambda path: pl.read_parquet(files[1]).write_csv(path))
    command = measure([*IDTRAIL, "bias", "thin", table, "--km", KM, "--out", WORK / "thinned.csv"])
    target("The same as a command, from CSV to CSV", command, "Under 1 GB", command.megabytes < 1000)

    points = clustered(10_000)
    (ours, kept), (theirs, rival) = quickest(lambda: thin(points, km=KM), 5), quickest(lambda: full_matrix(points), 2)
    measured = f"{ours:.3f} against {theirs:.2f} CPU s: {theirs / ours:.0f} times; keeps {kept:,} against {rival:,}"
    target("Thin 10,000 points, beside spThin's method in NumPy", measured, "20 times", theirs / ours >= 20)


def clustered(size, seed=0):
    """Nine points in ten lie around 300 towns, of very unequal size and 1 to 50 km across. The rest lie anywhere."""
    rng = np.random.default_rng(seed)
    corners = (-10, 40), (30, 65)
    towns, spreads, shares = rng.uniform(*corners, (300, 2)), np.geomspace(0.005, 0.25, 300), 1 / np.arange(1, 301)
    town = rng.choice(300, size, p=rng.permutation(shares / shares.sum()))
    places = rng.normal(towns[town], spreads[town, None])
    places[::10] = rng.uniform(*corners, (len(places[::10]), 2))
    return pl.DataFrame(places, schema=["longitude", "latitude"]).with_columns(quality=rng.random(size))


def full_matrix(points):
    """One run of spThin's rule: drop a point with the most close neighbours until none has any.

    Distances come from a matrix product and an arc cosine, as in the R function that it calls.
    """
    rng = np.random.default_rng(0)
    longitude, latitude = np.radians(points.select("longitude", "latitude").to_numpy().T)
    unit = np.column_stack(
        [np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)]
    )
    angles = unit @ unit.T
    is_close = np.arccos(angles.clip(-1, 1, out=angles), out=angles) < KM / 6371
    np.fill_diagonal(is_close, False)
    counts, keep = is_close.sum(axis=1), np.ones(len(unit), dtype=bool)
    while (most := counts.max()) > 0:
        crowded = np.flatnonzero(counts == most)
        dropped = crowded[rng.integers(len(crowded))]
        counts -= is_close[dropped]
        counts[dropped], keep[dropped] = 0, False
    return keep


def quickest(work, repeats):
    seconds = []
    for _ in range(repeats):
        started, keep = time.process_time(), work()
        seconds.append(time.process_time() - started)
    return min(seconds), keep.sum()


if __name__ == "__main__":
    main()
