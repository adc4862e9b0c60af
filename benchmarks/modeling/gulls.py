"""The real gulls: the paper's table, cross-validation by observer, and the fast path beside long NUTS runs.

python -m benchmarks.modeling.gulls table | folds [SPLITS] | nuts [MODEL...]
"""

import sys
from dataclasses import replace

import numpy as np
import polars as pl

from benchmarks.modeling.real_data import GULL_STUDY, gulls
from idtrail import modeling
from idtrail.modeling.misclassification.arrays import normalised, sweep


def table():
    print("| Model | Accuracy | Correction | Retention | P(g = 1) | Method | Problem |")
    for model in (*modeling.PAPER_MODELS, "score"):
        fit, medians = paper_fit(model)
        inclusion = fit.parameters.filter(process="inclusion")["mean"].round(2).first()
        print(
            f"| {model} |", *(f"{x:.3f} |" for x in medians), inclusion, fit.summary["method"], fit.summary["problem"]
        )
    print(fit.evaluation.select("predictor", "accuracy").rows())


def paper_fit(name):
    """The fit, and the posterior medians of the three rates of the sampled state, as the paper gives them."""
    records = gulls().filter(in_paper=1)
    rain = pl.col("precipitation_mm")
    records = records.with_columns(rain=(rain - rain.mean()) / rain.std())
    spec = modeling.ModelSpec(
        model=name, ecology="rain", classification="experience", priors="paper", holdout="heldout"
    )
    fit = modeling.fit_misclassification(records, spec)

    model, rows = fit.estimate.model, np.flatnonzero(records["heldout"])
    cells = model.cells_of(rows)
    chances = np.dstack([normalised(joint) for joint in sweep(fit.estimate.coefficients(), cells.seen)])
    truth = [model.records.states.index(name) for name in records["verified"].gather(rows)]
    of_truth = chances[:, truth, cells.cell_of_row]
    hit = np.random.default_rng(0).random(of_truth.shape) < of_truth
    wrong = (records["reported"] != records["verified"]).to_numpy()[rows]
    return fit, [np.median(hit[:, chosen].mean(axis=1)) for chosen in (slice(None), wrong, ~wrong)]


def folds(splits=2):
    """Each country is fitted as a study fits it. `pooled` borrows no record of a held-out observer."""
    records, forecasts = gulls(), []
    pooled = replace(GULL_STUDY, model="pooled", draws=1000, holdout="held")
    for split in range(int(splits)):
        fold_of = modeling.folds_by(records, "observer", seed=split)
        for fold, country in ((fold, country) for fold in range(5) for country in ("NO", "DK", "FI")):
            flagged = records.with_columns(held=fold_of == fold)
            own = flagged.filter(country=country)
            borrowed = modeling.lend(flagged.filter(pl.col("country") != country), pooled)
            fits = [
                modeling.fit_misclassification(own, pooled, borrowed=borrowed),
                modeling.fit_misclassification(own, replace(pooled, model="variable")),
            ]
            assert all(fit.summary["converged"] for fit in fits)
            both = pl.concat([fits[0].forecasts, fits[1].forecasts.filter(predictor="variable")])
            ids = own["gbif_id"].gather(both["row"])
            forecasts.append(both.with_columns(row=ids, scheme=pl.lit(f"split {split}"), country=pl.lit(country)))
    shown = ("scheme", "predictor", "records", "accuracy", "log_loss", "log_loss_gap", "log_loss_gap_se")
    print(modeling.score(*forecasts).select(shown).write_csv(float_precision=4))
    losses = pl.concat(forecasts).filter(pl.col("predictor").is_in(["pooled", "variable"]))
    print(sorted(losses.group_by("country", "predictor").agg((-pl.col("probability").log().mean()).round(4)).rows()))


def nuts(*models):
    records = gulls().filter(country="FI")
    print("| Model | Method | Largest gap in a mean, in sds | In an sd | In a confusion upper bound | In P(g = 1) |")
    for model in models or modeling.MODELS:
        spec = replace(GULL_STUDY, model=model, study_inclusion=False)
        fast = modeling.fit_misclassification(records, spec)
        slow = modeling.fit_misclassification(records, replace(spec, draws=8000), force_nuts=True)
        a, b = fast.parameters, slow.parameters
        uppers = [fit.confusion()["upper"] for fit in (fast, slow)]
        gaps = [
            (a["mean"] - b["mean"]) / b["sd"],
            a["sd"] / b["sd"] - 1,
            uppers[0] / uppers[1] - 1,
            (a["mean"] - b["mean"]).filter(a["process"] == "inclusion"),
        ]
        worst = (f"{gap.abs().max() or 0:.3f} |" for gap in gaps)
        print(f"| {model} | {fast.summary['method']} |", *worst, slow.summary["problem"] or "", flush=True)


if __name__ == "__main__":
    {"table": table, "folds": folds, "nuts": nuts}[sys.argv[1]](*sys.argv[2:])
