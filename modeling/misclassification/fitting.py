"""Fit a misclassification model to a table."""

import time
from dataclasses import asdict
from typing import Any

import polars as pl

from idtrail.modeling.columns import UNKNOWN
from idtrail.modeling.inference.cache import load_family
from idtrail.modeling.inference.posterior import sample_posterior
from idtrail.modeling.misclassification.estimate import Estimate
from idtrail.modeling.misclassification.model import FAMILY, Model
from idtrail.modeling.misclassification.pilot import after_pilot
from idtrail.modeling.misclassification.results import Fit
from idtrail.modeling.spec import ModelSpec
from idtrail.modeling.version import engine_version


def fit_misclassification(
    table: pl.DataFrame, spec: ModelSpec, *, borrowed: pl.DataFrame | None = None, force_nuts: bool = False
) -> Fit:
    """Fit `spec` to `table`, and to what `lend` made of other regions. The same inputs give the same fit.

    A fit that fails its diagnostics is still returned: see `summary["converged"]`. Raises
    `TooFewRecordsError` when there is too little to fit, and `InputError` or `FitError` otherwise.
    """
    return fit_model(Model(table, spec, borrowed), force_nuts=force_nuts)


def fit_model(model: Model, *, force_nuts: bool = False) -> Fit:
    spec = model.spec
    family, compile_seconds = load_family(FAMILY)
    started = time.process_time()
    model = after_pilot(model, family)
    alternatives = [model.alternative(family, included) for included in model.inclusion_patterns]
    posterior = sample_posterior(alternatives, spec.seed, draws=spec.draws, force_nuts=force_nuts)
    summary = {
        **posterior.diagnostics.summary(),
        "inference_seconds": time.process_time() - started,
        "compile_seconds": compile_seconds,
        **_describe(model),
        "seed": spec.seed,
        "spec": asdict(spec) | {"states": spec.states and list(spec.states)},
        "engine_version": engine_version(),
    }
    return Fit(Estimate(model, posterior), summary)


def compile_models() -> float:
    """Do the one-off compile now, if it is still to do, and return the seconds that it took."""
    return load_family(FAMILY)[1]


def _describe(model: Model) -> dict[str, Any]:
    records = model.records
    verified = records.state != UNKNOWN
    counted = {
        "records": records.is_own,
        "verified_records": verified,
        "held_out_records": records.held_out,
        "wrong_reports": verified & records.is_error[records.state, records.label],
        "records_with_votes": records.testimony.votes.any(axis=0),
        "records_with_scores": records.scores.pattern > 0,
        "records_missing_covariates": model.incomplete,
    }
    return {
        **{name: int(records.count[rows & records.is_own].sum()) for name, rows in counted.items()},
        "borrowed_records": int(records.count[~records.is_own].sum()),
        "dropped_terms": [name for design in model.designs.values() for name in design.dropped],
        "dispersion": model.dispersion,
        "spreads": model.spreads,
        "states": records.states,
        "labels": records.labels,
    }
