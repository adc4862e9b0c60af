"""A calibration as one would write it in PyMC: `python plain.py REPLICATES CHAINS TUNE DRAWS` prints its cost.

The model has a Bernoulli term for each occasion and idtrail's priors. It is compiled once, and nutpie swaps the data.
"""

import json
import sys
import time

import arviz
import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt

from idtrail.modeling.occupancy import Survey, simulate_occupancy
from idtrail.modeling.occupancy.calibration import survey_seed

SURVEY = Survey(conf_effect=1.5, conf_cor=0.7)
FORMULAS = ("1", "x", "w")


def main(replicates, chains, tune, draws):
    # Without a slope, the constant model has one parameter fewer to sample.
    compiled = {slope: nutpie.compile_pymc_model(build(arrays(0, "x"), slope)) for slope in (False, True)}
    started, sampling, rows = time.process_time(), 0, []
    for replicate in range(replicates):
        for formula in FORMULAS:
            data = arrays(replicate, formula)
            if formula == "1":
                del data["covariate"]
            model, before = compiled[formula != "1"].with_data(**data), time.process_time()
            trace = nutpie.sample(
                model, draws=draws, tune=tune, chains=chains, cores=1, seed=replicate, progress_bar=False
            )
            sampling += time.process_time() - before
            ess = min(float(values.min()) for values in arviz.ess(trace).to_dataset().values())
            slope = trace.posterior["slope"].values
            rows.append({"min_ess": ess, "mean": slope.mean(), "sd": slope.std()})
    print(json.dumps({"seconds": time.process_time() - started, "inference_seconds": sampling, "fits": rows}))


def arrays(replicate, formula):
    table = simulate_occupancy(SURVEY, seed=survey_seed(SURVEY, replicate, 0))[0]
    auto, verified = table.filter(method="auto"), table.filter(method="verified")
    sites, visited = auto.filter(occasion=1), verified.filter(occasion=1)["site"].to_numpy() - 1
    found, is_visited = np.zeros((SURVEY.nsite, SURVEY.nver), dtype=np.int64), np.zeros(SURVEY.nsite)
    found[visited], is_visited[visited] = verified["detected"].to_numpy().reshape(-1, SURVEY.nver), 1
    return {
        "y": auto["detected"].to_numpy().reshape(SURVEY.nsite, -1).copy(),
        "found": found,
        "is_visited": is_visited,
        "x": sites["x"].to_numpy().copy(),
        "covariate": sites["w" if formula == "w" else "x"].to_numpy().copy(),
    }


def build(data, has_slope):
    with pm.Model(check_bounds=False) as model:
        y, found, is_visited, x = (pm.Data(name, data[name]) for name in ("y", "found", "is_visited", "x"))
        occupancy = pm.Normal("intercept", 0, 1.5) + pm.Normal("slope", 0, 2.5) * x
        true, verified = pm.Normal("true", 0, 1.5), pm.Normal("verified", 0, 1.5)
        false = true - pm.TruncatedNormal("gap", 2, 1.5, lower=0)
        if has_slope:
            false += pm.Normal("false_slope", 0, 2.5) * pm.Data("covariate", data["covariate"])[:, None]

        def history(logit, results):
            return pm.logp(pm.Bernoulli.dist(logit_p=logit), results).sum(axis=1)

        occupied = history(true, y) + is_visited * history(verified, found) - pt.softplus(-occupancy)
        empty = history(false, y) - pt.softplus(occupancy)
        pm.Potential("sites", pt.switch(found.any(axis=1), occupied, pt.logaddexp(occupied, empty)).sum())
    return model


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
