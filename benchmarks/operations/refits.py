"""Many regions refitted by `idtrail run`, with one worker and with two, beside a plain PyMC loop. Simulated data.

python benchmarks/operations/refits.py FOLDER [PART...]

A part is a number of workers or `plain`, and how many of the 50 regions it does: by default `2:50 1:50 plain:3`.
Each one's result is kept in FOLDER.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import country
import numpy as np

import idtrail
from idtrail import modeling

PLAIN_DRAWS = 300
RIGHT_REPORTS = """select mean from confusion_probabilities
    where fit_id = ? and experience = 1 and state = label and state != 'other' order by state"""


def main(folder, *parts):
    if not folder.exists():
        country.make(folder)
    modeling.compile_models()
    for part in parts or ("2:50", "1:50", "plain:3"):
        way, regions = part.split(":")
        result = plain(folder, int(regions)) if way == "plain" else refit(folder, int(way), int(regions))
        (folder / f"timing-{way}-{regions}.json").write_text(json.dumps(result))
    results = [json.loads(path.read_text()) for path in sorted(folder.glob("timing-*.json"))]
    report([each for each in results if "workers" in each], [each for each in results if "build" in each])


def refit(folder, workers, regions):
    """A whole process: Prefect's server, reading, fits, evaluation, grids, gates and publishing."""
    settings = folder / "idtrail.toml"
    paused = json.dumps(list(idtrail.Workspace.open(folder).settings.regions)[regions:])
    operations = f"[operations]\nworkers = {workers}\npaused_regions = {paused}\n"
    settings.write_text(settings.read_text().partition("[operations]")[0] + operations)
    started, used = time.perf_counter(), children_seconds()
    line = [sys.executable, "-m", "idtrail", "run", "--no-pull", "--refit-all", "-w", folder]
    subprocess.run(line, stdout=subprocess.DEVNULL, check=True)
    seconds = time.perf_counter() - started
    fits = idtrail.query("from fits semi join (from status where refit = 'fitted') using (fit_id)", folder)
    figures = {"ess": fits["min_ess"].median(), "inference": fits["inference_seconds"].sum()}
    return {"workers": workers, "regions": len(fits), "seconds": seconds, "cpu": children_seconds() - used} | figures


def children_seconds():
    return os.times().children_user + os.times().children_system


def plain(folder, regions):
    """Only the quickest build counts, so that PyTensor's cache is as warm as idtrail's."""
    fits = idtrail.query("select fit_id from fits where is_published order by region", folder)["fit_id"][:regions]
    line = [sys.executable, Path(__file__).with_name("plain_loop.py"), str(PLAIN_DRAWS)]
    one_core = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    printed = subprocess.check_output([*line, *(folder / "fits" / fit for fit in fits)], env=one_core)
    timed = [json.loads(each) for each in printed.splitlines()]
    gaps = [
        np.abs(idtrail.query(RIGHT_REPORTS, folder, [fit])["mean"].to_numpy() - each["right"]) / each["right_sd"]
        for fit, each in zip(fits, timed, strict=True)
    ]
    means = {name: np.mean([each[name] for each in timed]) for name in ("tune", "draw", "min_ess")}
    return means | {"build": min(each["build"] for each in timed), "gap": np.max(gaps)}


def report(runs, loops):
    alone = {run["regions"]: run["seconds"] for run in runs if run["workers"] == 1}
    for loop in loops:
        print("Plain: build {build:.1f} s, tune {tune:.1f} s, draw {draw:.1f} s for ESS {min_ess:.0f}".format(**loop))
        print(f"Its chances of a right report are within {loop['gap']:.2f} posterior standard deviations of idtrail's")
    for run in runs:
        print("{regions} regions, {workers} workers: {seconds:.0f} s, median ESS {ess:.0f}".format(**run))
        print("  {cpu:.0f} CPU s in all processes, {inference:.0f} of them inference".format(**run))
        if run["workers"] > 1 and run["regions"] in alone:
            print(f"  {alone[run['regions']] / run['seconds']:.2f}x as fast as one worker")
        for loop in loops:
            # Only the drawing is scaled to the same effective sample size.
            seconds = run["regions"] * (loop["build"] + loop["tune"] + loop["draw"] * run["ess"] / loop["min_ess"])
            print(f"  The plain loop, scaled, takes {seconds / run['cpu']:.1f}x the CPU time: {seconds:.0f} s")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
