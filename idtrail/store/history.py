"""The kinds of fact that record what idtrail itself has done."""

import polars as pl

from idtrail.store.kind import TIME, Kind

FITS = Kind(
    "fits",
    columns={
        "fit_id": pl.String,
        "study": pl.String,
        "region": pl.String,
        "analysis": pl.String,
        "model": pl.String,
        "fitted_at": TIME,
        "fingerprint": pl.String,
        "reason": pl.String,
        "is_retry": pl.Boolean,
        "converged": pl.Boolean,
        "problem": pl.String,
        "method": pl.String,
        "records": pl.Int64,
        "verified_records": pl.Int64,
        "wrong_reports": pl.Int64,
        "borrowed_records": pl.Int64,
        **dict.fromkeys(("error_rate", "error_rate_lower", "error_rate_upper"), pl.Float64),
        "min_ess": pl.Float64,
        "max_rhat": pl.Float64,
        "pareto_k": pl.Float64,
        "divergences": pl.Int64,
        "log_loss_gain": pl.Float64,
        "log_loss_gain_se": pl.Float64,
        "compile_seconds": pl.Float64,
        "inference_seconds": pl.Float64,
        "seed": pl.Int64,
    },
    is_linked=False,
)

HISTORY = (FITS,)
