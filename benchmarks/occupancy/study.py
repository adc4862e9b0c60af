"""crywolf's published findings, on simulated surveys: `python benchmarks/occupancy/study.py FOLDER [PART...]`.

A stopped run resumes. The parts are the keys of `PARTS`, and `comparison`.
"""

import itertools
import sys
from pathlib import Path

import polars as pl

from idtrail.cli.fit import echo_table
from idtrail.modeling import local_workers
from idtrail.modeling.occupancy import (
    OccupancySpec,
    Survey,
    calibrate_occupancy,
    compare_occupancy,
    fit_occupancy,
    simulate_occupancy,
)
from idtrail.modeling.occupancy.calibration import survey_seed
from idtrail.modeling.occupancy.figures import write_coverage, write_curve

REPLICATES = 100
RATES, SHARES = (0.05, 0.2), (0.1, 0.3, 0.5, 0.7, 0.9)
STRUCTURED = {"conf_effect": [1.5], "conf_cor": [0.7]}
# Each part's grid, its formulas of false positives, and whether to run the predictive check.
PARTS = {
    "homogeneous": ({"p10": RATES, "frac_verified": SHARES}, ["1"], True),
    "needless": ({"p10": RATES}, ["1", "x"], False),
    "structured": ({"p10": RATES, "frac_verified": SHARES, **STRUCTURED}, ["1", "x", "w"], False),
    "checked": ({"p10": RATES, "frac_verified": [0], "frac_confirmed": [0.3], **STRUCTURED}, ["1"], True),
    "weak": ({"conf_effect": [0.25, 0.5, 1.5], "conf_cor": [0.7]}, ["1"], True),
    "beta": ({"p10": RATES, "frac_verified": SHARES, "p10_conc": [2]}, ["1"], True),
    "site-effect": ({"p10": RATES, "p10_conc": [2]}, ["(1 | site)"], False),
}


def main(folder, *parts):
    for part in parts or (*PARTS, "comparison"):
        print(f"\n{part}", flush=True)
        if part == "comparison":
            comparison()
        else:
            calibration(Path(folder), part)


def calibration(folder, part):
    grid, formulas, check = PARTS[part]
    surveys = [Survey(**dict(zip(grid, values, strict=True))) for values in itertools.product(*grid.values())]
    models = {f"fp ~ {text}": OccupancySpec(occ="x", fp=text) for text in formulas}
    with local_workers(1) as executor:
        study = calibrate_occupancy(
            folder / "replicates", executor, surveys, models, replicates=REPLICATES, check=check
        )
    study.parameters.write_parquet(folder / f"{part}.parquet")
    columns = ("coverage", "verdict", "bias", "width", "flagged", "unconverged")
    echo_table(study.scores_of().select(*study.varied, "model", *columns).sort("model", *study.varied))
    if "frac_verified" in study.varied:
        write_curve(study, "frac_verified", folder / f"{part}.png")
    else:
        write_coverage(study, folder / f"{part}.png")


def comparison():
    """How often leaving sites out prefers `fp ~ x` to a constant rate by over 4."""
    for name, survey in (("structured", Survey(conf_effect=1.5, conf_cor=0.7)), ("homogeneous", Survey())):
        preferred = 0
        for replicate in range(REPLICATES):
            table = simulate_occupancy(survey, seed=survey_seed(survey, replicate, 0))[0]
            fits = {text: fit_occupancy(table, OccupancySpec(occ="x", fp=text, draws=1000)) for text in "1x"}
            preferred += compare_occupancy(fits).filter(pl.col("model") == "1")["elpd_gap"].item() > 4
        print(f"{name}: {preferred} of {REPLICATES}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
