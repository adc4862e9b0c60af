"""The paper's simulation study: every model on the same replicates of every regime."""

import itertools
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from idtrail.errors import FitError
from idtrail.modeling.misclassification.fitting import fit_misclassification
from idtrail.modeling.misclassification.forecasts import BELIEVE
from idtrail.modeling.misclassification.simulator import LABELS, STATES, simulate_records
from idtrail.modeling.replicates import recovery, replicate_seed, run_replicates
from idtrail.modeling.spec import FEWEST_DRAWS, PAPER_MODELS, POOLED, REGIMES, ModelSpec

CELL = ("regime", "boost", "model")
RATES = ("accuracy", "correction", "retention")
_SCORES = (*RATES, *(f"sampled_{rate}" for rate in RATES), "log_loss")
_PARAMETER = ("process", "state", "label", "term")


@dataclass(frozen=True)
class Calibration:
    """Summaries leave out the fits that failed or did not converge, and count them."""

    replicates: pl.DataFrame  # A row for each fit and parameter

    @property
    def fits(self) -> pl.DataFrame:
        """A row for each fit, with its scores on the held-out records."""
        per_parameter = (*_PARAMETER, "truth", "mean", "lower", "upper")
        return self.replicates.drop(per_parameter).unique([*CELL, "replicate"], maintain_order=True)

    @property
    def scores(self) -> pl.DataFrame:
        good = pl.col(*_SCORES, "believed_accuracy", "inclusion").filter("converged")
        return self.fits.group_by(CELL, maintain_order=True).agg(
            pl.len().alias("fits"),
            (~pl.col("converged")).sum().alias("unconverged"),
            good.mean(),
            (good.std() / good.count().sqrt()).name.suffix("_se"),
        )

    @property
    def parameters(self) -> pl.DataFrame:
        """Bias and the coverage of 95% intervals, with Monte Carlo errors, for each true parameter that is fitted."""
        return (
            self.replicates.filter("converged", pl.col("mean").is_not_null())
            .group_by(*CELL, *_PARAMETER, "truth", maintain_order=True)
            .agg(**recovery())
        )


def calibrate(
    folder: Path,
    executor: Executor,
    *,
    models: Sequence[str] = PAPER_MODELS,
    regimes: Sequence[str] = REGIMES,
    boosts: Sequence[float] = (0, 6),
    replicates: int = 200,
    records: int = 1000,
    priors: str = "paper",
    seed: int = 0,
) -> Calibration:
    """Run whatever `folder` lacks of the study. The defaults are the paper's 7,200 fits."""
    shared = {"records": records, "priors": priors, "seed": seed}
    design = itertools.product(range(replicates), *map(dict.fromkeys, (regimes, map(float, boosts), models)))
    jobs = [dict(zip(("replicate", *CELL), values, strict=True)) | shared for values in design]
    table = run_replicates(fit_replicate, jobs, folder, executor)
    # A column that is empty in every fit comes back without a type.
    return Calibration(table.cast(dict.fromkeys((*_SCORES, "inclusion", "mean", "lower", "upper"), pl.Float64)))


def fit_replicate(**job: Any) -> pl.DataFrame:
    """One fit's scores, beside each true parameter and its estimate."""
    table, spec, truth = replicate_problem(**job)
    try:
        fit = fit_misclassification(table, spec)
    except FitError as error:
        unknown = (*_SCORES, "believed_accuracy", "inclusion", "mean", "lower", "upper")
        return truth.with_columns(converged=False, problem=pl.lit(str(error)), **dict.fromkeys(unknown))
    values = {
        **{name: fit.summary[name] for name in ("converged", "problem", "method", "min_ess", "inference_seconds")},
        **{name: fit.evaluation[name].first() for name in _SCORES},
        "believed_accuracy": fit.evaluation.filter(predictor=BELIEVE)["accuracy"].item(),
        "inclusion": fit.parameters.filter(process="inclusion")["mean"].first(),
    }
    estimates = fit.parameters.select(*_PARAMETER, "mean", "lower", "upper")
    joined = truth.join(estimates, on=_PARAMETER, how="left", nulls_equal=True, maintain_order="left")
    return joined.with_columns(pl.lit(value).alias(name) for name, value in values.items())


def replicate_problem(
    replicate: int, regime: str, boost: float, model: str, records: int, priors: str, seed: int
) -> tuple[pl.DataFrame, ModelSpec, pl.DataFrame]:
    """The records, what to fit, and the truth. The records depend on neither the model nor the other jobs."""
    own_seed = replicate_seed(seed, replicate)
    table, truth = simulate_records(regime, boost, records=records, seed=own_seed, covariate_seed=seed)
    # Rows that count for nothing keep a label in the model when no record happens to have it.
    table = pl.concat([table.with_columns(n=1), pl.DataFrame({"reported": LABELS, "n": 0})], how="diagonal_relaxed")
    spec = ModelSpec(
        model=model,
        ecology="x1 + x2",
        classification="z",
        priors="default" if model == POOLED else priors,
        seed=own_seed,
        draws=FEWEST_DRAWS,
        count="n",
        holdout="heldout",
        states=STATES,
    )
    return table, spec, truth
