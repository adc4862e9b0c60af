"""The loop that one would write in PyMC and nutpie: `plain_loop DRAWS FIT_FOLDER...`.

It builds the `pooled` model for each region, on the records and borrowed counts that idtrail's fit was given, and
samples four chains on one core. It prints JSON for each, in CPU seconds. It is handed the regions' spreads, leaves out
the state `other`, and does none of the evaluating, predicting and storing that a refit does.
"""

import json
import sys
import time
from pathlib import Path

import arviz
import numpy as np
import nutpie
import polars as pl
import pymc as pm
import pytensor.tensor as pt

from benchmarks.modeling.plain import normal, shared_mistakes
from benchmarks.operations.country import STATES


def main(draws, *folders):
    for folder in map(Path, folders):
        started = time.process_time()
        with pm.Model() as model:
            tables = (pl.read_parquet(folder / f"{name}.parquet") for name in ("records", "borrowed"))
            pooled(*tables, json.loads((folder / "summary.json").read_text())["spreads"])
        compiled = nutpie.compile_pymc_model(model)
        built = time.process_time()
        trace = nutpie.sample(
            compiled, tune=300, draws=int(draws), chains=4, cores=1, seed=0, adaptation="low_rank", progress_bar=False
        )
        sampled = time.process_time()
        names = ["ecology", "classification"]
        # Some of these are zero by construction.
        varies = trace.posterior.to_dataset()[names].std(["chain", "draw"]) > 0
        ess = arviz.ess(trace, var_names=names).to_dataset().where(varies)
        right = trace.posterior["right"]
        # The time is shared out by gradient evaluations.
        tuning, drawing = (int(trace[group]["n_steps"].sum()) for group in ("warmup_sample_stats", "sample_stats"))
        result = {
            "build": built - started,
            "tune": (sampled - built) * (1 - drawing / (tuning + drawing)),
            "draw": (sampled - built) * drawing / (tuning + drawing),
            "min_ess": min(float(values.min()) for values in ess.values()),
            "right": right.mean(["chain", "draw"]).values.tolist(),
            "right_sd": right.std(["chain", "draw"]).values.tolist(),
        }
        print(json.dumps(result), flush=True)


def pooled(own, borrowed, spreads):
    def codes(table, column):
        return (
            table[column]
            .replace_strict([*STATES, "other"], range(5), default=-1, return_dtype=pl.Int64)
            .fill_null(-1)
            .to_numpy()
        )

    def log_likelihood(table, shares, labels):
        state, level = codes(table, "verified"), table["experience"].to_numpy() - 1
        joint = shares + labels[level, :, codes(table, "reported")]
        # An unverified record is in the study only if its label is a state.
        admitted = shares + pt.logsumexp(labels[..., :4], axis=2)[level]
        counts = table["(records)"].to_numpy() if "(records)" in table else np.ones(len(table))
        known, hidden = np.flatnonzero(state >= 0), np.flatnonzero(state < 0)
        unverified = pt.logsumexp(joint[hidden], axis=1) - pt.logsumexp(admitted[hidden], axis=1)
        return counts[known] @ joint[known, state[known]] + counts[hidden] @ unverified

    rain = ((own["rain"] - own["rain"].mean()) / own["rain"].std()).to_numpy()
    experience = (np.arange(1, 11) - own["experience"].mean()) / own["experience"].std()
    share, share_slope = normal("share", 2, 4), normal("share_slope", 1.5, 4)
    wrong, level, slope = shared_mistakes()
    elsewhere = 2**0.5 * (
        normal("region", spreads["region_level"]) + normal("region_pair", spreads["region_pair"], 4, 5)
    )
    labels, their_labels = (
        pt.special.log_softmax((each + experience[:, None, None] * slope) * wrong, axis=2)
        for each in (level, level + elsewhere)
    )
    pm.Potential(
        "own", log_likelihood(own, pt.special.log_softmax(share + rain[:, None] * share_slope, axis=1), labels)
    )
    their_shares = pt.special.log_softmax(share + normal("their_share", 1.5 * 2**0.5, 4), axis=0)
    pm.Potential("borrowed", log_likelihood(borrowed, their_shares, their_labels))
    ecology, classification = pt.stack([share, share_slope]), pt.stack([level * wrong, slope * wrong])
    pm.Deterministic("ecology", ecology[:, :-1] - ecology[:, -1:])
    pm.Deterministic("classification", classification[..., :-1] - classification[..., -1:])
    pm.Deterministic("right", pt.exp(labels[0, np.arange(4), np.arange(4)]))


if __name__ == "__main__":
    main(*sys.argv[1:])
