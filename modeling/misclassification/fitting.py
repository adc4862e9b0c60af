"""Fit a misclassification model to a table."""

import time
from dataclasses import asdict
from typing import Any

import polars as pl

from idtrail.modeling.inference.cache import load_family
from idtrail.modeling.inference.posterior import sample_posterior
from idtrail.modeling.misclassification.model import FAMILY, Model
from idtrail.modeling.misclassification.records import UNKNOWN
from idtrail.modeling.misclassification.results import Fit
from idtrail.modeling.spec import ModelSpec
from idtrail.modeling.version import engine_version


def fit_misclassification(table: pl.DataFrame, spec: ModelSpec, *, force_nuts: bool = False) -> Fit:
    """Fit `spec` to `table`. The same table and seed give the same fit.

    A fit that fails its diagnostics is still returned: see `summary["converged"]`. Raises
    `TooFewRecordsError` when there is too little to fit, and `InputError` or `FitError` otherwise.
    """
    model = Model(table, spec)
    family, compile_seconds = load_family(FAMILY)
    started = time.process_time()
    alternatives = [model.alternative(family, included) for included in model.inclusion_patterns]
    posterior = sample_posterior(alternatives, spec.seed, force_nuts=force_nuts)
    summary = {
        **posterior.diagnostics.summary(),
        "inference_seconds": time.process_time() - started,
        "compile_seconds": compile_seconds,
        **_describe(model),
        "seed": spec.seed,
        "spec": asdict(spec) | {"states": spec.states and list(spec.states)},
        "engine_version": engine_version(),
    }
    return Fit(model, posterior, summary)


def compile_models() -> float:
    """Do the one-off compile now, if it is still to do, and return the seconds that it took."""
    return load_family(FAMILY)[1]


def _describe(model: Model) -> dict[str, Any]:
    records = model.records
    verified = records.state != UNKNOWN
    counted = {
        "records": slice(None),
        "verified_records": verified,
        "held_out_records": records.held_out,
        "wrong_reports": verified & records.is_error[records.state, records.label],
        "records_missing_covariates": model.incomplete,
    }
    return {
        **{name: int(records.count[rows].sum()) for name, rows in counted.items()},
        "dropped_terms": [name for design in model.designs.values() for name in design.dropped],
        "states": records.states,
        "labels": records.labels,
    }
