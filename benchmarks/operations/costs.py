"""What a record costs to store, and what the status costs to record.

python -m benchmarks.operations.costs OBSERVATIONS FITTED_WORKSPACE

OBSERVATIONS is a file or folder of real iNaturalist records, and FITTED_WORKSPACE the one that refits.py leaves.
"""

import os
import statistics
import sys
import tempfile
from pathlib import Path

import idtrail
from idtrail.steps.publishing import publish_status
from idtrail.steps.status import read_status


def main(observations, fitted):
    with tempfile.TemporaryDirectory() as folder:
        idtrail.import_files(observations, folder)
        workspace = idtrail.Workspace.open(folder)
        count = idtrail.query("select count(*) from observations", workspace).item()
        stored, published = (size(path) / count for path in (workspace.batches, workspace.database_path))
        print(f"Bytes for each of {count:,} observations: {stored:.0f} stored, {published:.0f} in a database")

    workspace = idtrail.Workspace.open(fitted)
    print(f"A fit: {size(workspace.fits) / len(workspace.manifest().fits) / 1e6:.1f} MB")
    seconds = median_seconds(lambda: publish_status(workspace, read_status(workspace)))
    print(f"Recording the status in a database of {size(workspace.database_path) / 1e6:.0f} MB: {seconds:.2f} s")


def size(path):
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())


def median_seconds(work, runs=7):
    """Of CPU time, in this process and its children."""
    seconds = []
    for _ in range(runs):
        started = sum(os.times()[:4])
        work()
        seconds.append(sum(os.times()[:4]) - started)
    return statistics.median(seconds)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
