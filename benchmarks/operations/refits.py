"""Fifty simulated regions refitted by `idtrail run`, with one worker and with two, beside a plain PyMC loop."""

import json
import os
import sys

import numpy as np

import idtrail
from benchmarks.measuring import IDTRAIL, WORK, measure, remove, target
from benchmarks.operations import country
from idtrail import modeling

FOLDER = WORK / "country"
PLAIN_DRAWS, PLAIN_REGIONS = 300, 2
RIGHT_REPORTS = """select mean from confusion_probabilities
    where fit_id = ? and experience = 1 and state = label and state != 'other' order by state"""


def main(regions=50):
    regions = int(regions)
    remove(FOLDER)
    country.make(FOLDER, regions)
    modeling.compile_models()
    two, one = refit(2), refit(1)
    fits = idtrail.query("from fits where is_published order by region", FOLDER)
    assert len(fits) == regions
    loop = plain(fits["fit_id"][:PLAIN_REGIONS])
    # Only the drawing is scaled to the same effective sample size.
    seconds = regions * (loop["build"] + loop["tune"] + loop["draw"] * fits["min_ess"].median() / loop["min_ess"])
    found = (
        f"{seconds / one.cpu:.1f}x: {one.cpu:.0f} CPU s, beside {seconds:,.0f} (scaled from {PLAIN_REGIONS} regions, "
        f"whose estimates agree to {loop['gap']:.2f} sd)"
    )
    target(f"Refit {regions} regions of 5,000 records", found, "5x a PyMC loop", seconds >= 5 * one.cpu)
    found = f"{one.seconds / two.seconds:.2f}x: {two.seconds:.0f} s, beside {one.seconds:.0f}"
    target("The same with two workers", found, "1.7x one worker", one.seconds >= 1.7 * two.seconds)


def refit(workers):
    """A whole process: Prefect's server, reading, fits, evaluation, grids, gates, publishing and the report."""
    settings = FOLDER / "idtrail.toml"
    settings.write_text(settings.read_text().partition("[operations]")[0] + f"[operations]\nworkers = {workers}\n")
    return measure([*IDTRAIL, "run", "--no-pull", "--refit-all", "-w", FOLDER])


def plain(fits):
    """Only the quickest build counts, so that PyTensor's cache is as warm as idtrail's."""
    line = [sys.executable, "-m", "benchmarks.operations.plain_loop", PLAIN_DRAWS]
    one_core = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    printed = measure([*line, *(FOLDER / "fits" / fit for fit in fits)], env=one_core).printed
    timed = [json.loads(each) for each in printed.splitlines()]
    gaps = [
        np.abs(idtrail.query(RIGHT_REPORTS, FOLDER, [fit])["mean"].to_numpy() - each["right"]) / each["right_sd"]
        for fit, each in zip(fits, timed, strict=True)
    ]
    means = {name: np.mean([each[name] for each in timed]) for name in ("tune", "draw", "min_ess")}
    return means | {"build": min(each["build"] for each in timed), "gap": np.max(gaps)}


if __name__ == "__main__":
    main(*sys.argv[1:])
