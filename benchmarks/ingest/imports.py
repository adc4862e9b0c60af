"""Whole `idtrail import` processes, through to the published database, beside a peer: `make benchmark`.

Inputs are made once, under build/benchmarks, from the real data sets that docs/development.md describes.
"""

import multiprocessing
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import inputs

ROOT = Path(__file__).parents[2]
DATA = ROOT.parent / "shared" / "data"
WORK = ROOT / "build" / "benchmarks"
PEERS = [ROOT / "build" / "peers" / "bin" / "python", Path(__file__).with_name("peers.py")]


def main(chosen):
    print("| Work | idtrail | Beside | Time | Memory |\n|---|---|---|---|---|")
    if "json" in chosen:
        compare("10,000 full iNaturalist records", made("full.json", inputs.full_records, 10_000), "convert", 1)
    if "dwca" in chosen:
        compare("Darwin Core zip, 1 million rows", made("million.zip", inputs.darwin_core, 1_000_000), "dwca", 3)
    if "scale" in chosen:
        small = ours(made("histories-500k", inputs.histories, 500_000), 1)
        large = ours(made("histories-5m", inputs.histories, 5_000_000), 1)
        ratios = f"{large[0] / small[0]:.1f}x as long | {large[1] / small[1]:.1f}x as much"
        print(f"| 5 million observations | {spell(large)} | 500,000: {spell(small)} | {ratios} |")


def compare(work, path, peer, repeats):
    mine, theirs = ours(path, 5), measure([*PEERS, peer, path, WORK / "out"], repeats)
    ratios = f"{theirs[0] / mine[0]:.1f}x faster | {mine[1] / theirs[1]:.2f} of the peer's"
    print(f"| {work} | {spell(mine)} | {spell(theirs)} | {ratios} |", flush=True)


def ours(path, repeats):
    return measure([sys.executable, "-m", "idtrail", "-w", WORK / "out", "import", path], repeats)


def measure(command, repeats):
    """Median wall seconds, and the greatest peak of resident megabytes."""
    runs = []
    for _ in range(repeats):
        remove(WORK / "out")
        started = time.perf_counter()
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit(f"{command} failed")
        runs.append((time.perf_counter() - started, usage.ru_maxrss / 1024))
    return statistics.median(seconds for seconds, _ in runs), max(megabytes for _, megabytes in runs)


def made(name, make, count):
    """Inputs are made in a child, since a child's peak memory starts from its parent's."""
    path = WORK / name
    if not path.exists():
        WORK.mkdir(parents=True, exist_ok=True)
        remove(partial := WORK / "partial")
        child = multiprocessing.get_context("spawn").Process(target=make, args=(DATA, partial, count))
        child.start()
        child.join()
        if child.exitcode:
            sys.exit(f"{name} could not be made")
        partial.rename(path)
    return path


def remove(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def spell(run):
    return f"{run[0]:.1f} s, {run[1]:,.0f} MB"


if __name__ == "__main__":
    main(sys.argv[1:] or ["json", "dwca", "scale"])
