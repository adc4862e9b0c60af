"""Many states on real data: bat calls labelled by software, and beetles named by parataxonomists.

python -m benchmarks.modeling.labels bats|beetles [ECOLOGY]
"""

import logging
import sys

import numpy as np
import polars as pl

from benchmarks.modeling.real_data import labels
from idtrail import modeling


def bats(ecology=""):
    """Nine calls in ten, chosen one by one, have their verification hidden."""
    calls = labels("bc_bats_counts").join(labels("bc_bats_visits"), on="visit", maintain_order="left")
    hidden = np.random.default_rng(0).binomial(calls["count"], 0.9)
    parts = [
        calls.with_columns(count=hidden, held=True),
        calls.with_columns(count=pl.col("count") - hidden, held=False),
    ]
    spec = modeling.ModelSpec(
        model="pooled",
        ecology=ecology,
        count="count",
        holdout="held",
        states=sorted(set(calls["verified"])),
    )
    return pl.concat(parts).filter(pl.col("count") > 0), spec


def beetles(ecology="C(land_cover) + elevation_m"):
    """A fifth of the trap samples are held out whole."""
    pinned = labels("neon_niwo_pinned")
    table = pinned.with_columns(held=modeling.folds_by(pinned, "subsample") == 0)
    return table, modeling.ModelSpec(model="pooled", ecology=ecology, holdout="held")


def main(name, *ecology):
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("idtrail").setLevel("INFO")
    fit = modeling.fit_misclassification(*{"bats": bats, "beetles": beetles}[name](*ecology))
    shown = ("records", "method", "problem", "min_ess", "max_rhat", "divergences", "inference_seconds")
    print({key: fit.summary[key] for key in (*shown, "dispersion")}, fit.summary["spreads"])
    shown = ("predictor", "records", "unscored_records", "accuracy", "log_loss", "log_loss_gap", "log_loss_gap_se")
    print(fit.evaluation.select(shown).write_csv(float_precision=4))


if __name__ == "__main__":
    main(*sys.argv[1:])
