"""What one would write in PyMC and sample with nutpie: `python plain.py variable|pooled TABLE FOLDER DRAWS`.

`variable` has its inclusion indicator fixed on. `pooled` has the effects of idtrail's, with their sds fixed at the
priors' medians and no test for dispersion.
"""

import json
import sys
import time
from pathlib import Path

import arviz
import numpy as np
import nutpie
import pandas as pd
import pymc as pm
import pytensor.tensor as pt


def main(name, table, folder, draws):
    with pm.Model() as model:
        {"variable": variable, "pooled": pooled}[name](pd.read_csv(table))
    compiled = nutpie.compile_pymc_model(model)
    started = time.process_time()
    trace = nutpie.sample(
        compiled, draws=int(draws), chains=4, cores=1, seed=0, adaptation="low_rank", progress_bar=False
    )
    seconds = time.process_time() - started
    ess = arviz.ess(trace, var_names=["ecology", "classification"]).to_dataset()
    summary = {"inference_seconds": seconds, "min_ess": min(float(values.min()) for values in ess.values())}
    Path(folder).mkdir(exist_ok=True)
    trace.posterior.to_dataset()[["ecology", "classification"]].to_netcdf(Path(folder, "posterior.nc"))
    Path(folder, "summary.json").write_text(json.dumps(summary))


def variable(table):
    ecology = pm.Normal("ecology", 0, 10, shape=(3, 1))
    classification = pm.Normal("classification", 0, 1, shape=(2, 2, 2))
    rows, one = np.arange(len(table)), np.ones(len(table))
    logits = np.column_stack([one, table.x1, table.x2]) @ ecology
    shares = pt.special.log_softmax(pt.concatenate([logits, pt.zeros((len(table), 1))], axis=1), axis=1)
    logits = classification[0] + table.z.to_numpy()[:, None, None] * classification[1]
    labels = pt.special.log_softmax(pt.concatenate([logits, pt.zeros((len(table), 2, 1))], axis=2), axis=2)
    joint, hidden = shares + labels[rows, :, table.reported.to_numpy() - 1], table.heldout.to_numpy() == 1
    known = joint[rows[~hidden], table.true.to_numpy()[~hidden] - 1]
    pm.Potential("records", known.sum() + pt.logsumexp(joint[rows[hidden]], axis=1).sum())


def normal(name, sd, *shape):
    return sd * pm.Normal(name, shape=shape)


def shared_mistakes():
    """Which of four states' five labels are wrong, and the levels and slopes that all regions share."""
    wrong, couple = 1 - np.eye(4, 5), np.zeros((4, 5), dtype=int)
    couple[np.triu_indices(4, 1)] = range(1, 7)
    couple[:, :4] += couple[:, :4].T
    level = -2.5 - np.log(4) + normal("all", 2) + normal("by_state", 0.5, 4, 1) + normal("by_label", 0.5, 5)
    level += normal("pair", 0.7, 4, 5) + pt.concatenate([[0], normal("lookalike", 0.7, 6)])[couple]
    slope = normal("slope", 1) + normal("state_slope", 0.3, 4, 1)
    return wrong, level, slope


def pooled(table):
    state, label, region = (pd.factorize(table[name], sort=True)[0] for name in ("verified", "reported", "country"))
    rain, experience = (
        ((column - column.mean()) / column.std(ddof=0)).fillna(0).to_numpy()
        for column in (table.precipitation_mm, table.experience)
    )
    share, share_slope = normal("share", 2, 4), normal("share_slope", 1.5, 4)
    pm.Categorical(
        "state",
        logit_p=share + rain[:, None] * share_slope + normal("regional_share", 1.5, 3, 4)[region],
        observed=state,
    )
    wrong, level, slope = shared_mistakes()
    regional = normal("region", 0.2, 3, 1, 1) + normal("region_pair", 0.18, 3, 4, 5)
    logits = ((level + regional)[region, state] + experience[:, None] * slope[state]) * wrong[state]
    pm.Categorical("label", logit_p=logits, observed=label)
    ecology, classification = pt.stack([share, share_slope]), pt.stack([level * wrong, slope * wrong])
    pm.Deterministic("ecology", ecology[:, :-1] - ecology[:, -1:])
    pm.Deterministic("classification", classification[..., :-1] - classification[..., -1:])


if __name__ == "__main__":
    main(*sys.argv[1:])
