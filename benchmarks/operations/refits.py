"""Many regions refitted by `idtrail run`, with one worker and with two, beside a plain PyMC loop. Simulated data.

python benchmarks/operations/refits.py FOLDER [PART...]

The parts are `2`, `1` (the numbers of workers) and `plain`. Each one's result is kept in FOLDER.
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

# The loop is timed on this many regions, and scaled up.
PLAIN_REGIONS = 2
PLAIN_DRAWS = 300


def main(folder, *parts):
    if not folder.exists():
        country.make(folder)
    modeling.compile_models()
    for part in parts or ("2", "1", "plain"):
        result = plain(folder) if part == "plain" else refit(folder, int(part))
        (folder / f"timing-{part}.json").write_text(json.dumps(result))
    report({path.stem.removeprefix("timing-"): json.loads(path.read_text()) for path in folder.glob("timing-*.json")})


def refit(folder, workers):
    """A whole process: Prefect's server, reading, fits, evaluation, grids, gates and publishing."""
    settings = folder / "idtrail.toml"
    settings.write_text(settings.read_text().partition("[operations]")[0] + f"[operations]\nworkers = {workers}\n")
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "idtrail", "run", "--no-pull", "--refit-all", "-w", folder],
        stdout=subprocess.DEVNULL,
        check=True,
    )
    seconds = time.perf_counter() - started
    fits = idtrail.query("select min_ess, inference_seconds from fits where is_published", folder)
    return {
        "seconds": seconds,
        "regions": len(fits),
        "ess": fits["min_ess"].median(),
        "inference": fits["inference_seconds"].sum(),
    }


def plain(folder):
    """One more region goes first and is not counted, so that PyTensor's cache is as warm as idtrail's."""
    fits = idtrail.query("select fit_id from fits where is_published order by region", folder)["fit_id"]
    folders = [folder / "fits" / fit for fit in fits[: PLAIN_REGIONS + 1]]
    line = [sys.executable, Path(__file__).with_name("plain_loop.py"), str(PLAIN_DRAWS), *folders]
    printed = subprocess.check_output(line, env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"})
    timed = [json.loads(each) for each in printed.splitlines()[1:]]
    right = """select mean from confusion_probabilities
        where fit_id = ? and experience = 1 and state = label and state != 'other' order by state"""
    gaps = [
        np.abs(idtrail.query(right, folder, [fit])["mean"].to_numpy() - each["right"]) / each["right_sd"]
        for fit, each in zip(fits[1:], timed, strict=False)
    ]
    means = {name: np.mean([each[name] for each in timed]) for name in ("build", "tune", "draw", "min_ess")}
    return means | {"gap": np.max(gaps)}


def report(results):
    for workers in sorted(results.keys() - {"plain"}):
        line = "{seconds:.0f} s for {regions} regions, with {inference:.0f} CPU s of inference; median ESS {ess:.0f}"
        print(f"{workers} workers:", line.format(**results[workers]))
    if {"1", "2"} <= results.keys():
        print(f"Two workers against one: {results['1']['seconds'] / results['2']['seconds']:.2f}x")
    if loop := results.get("plain"):
        print(
            "Plain, a region: build {build:.1f} s, tune {tune:.1f} s, draw {draw:.1f} s for ESS {min_ess:.0f}".format(
                **loop
            )
        )
        print(f"Chances of a right report differ by at most {loop['gap']:.2f} posterior standard deviations")
        for workers in sorted(results.keys() - {"plain"}):
            each = results[workers]
            # Only the drawing is scaled to the same effective sample size.
            seconds = each["regions"] * (loop["build"] + loop["tune"] + loop["draw"] * each["ess"] / loop["min_ess"])
            print(f"Plain, scaled: {seconds:.0f} s, {seconds / each['seconds']:.1f}x as long as {workers} workers")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
