"""The tables in a fit's folder that the database shows."""

from typing import Any

import polars as pl

from idtrail.settings.studies import Analysis

_INTERVAL: dict[str, Any] = {"lower": pl.Float64, "upper": pl.Float64}
_STATES: dict[str, Any] = {"record_id": pl.String, "state": pl.String, "probability": pl.Float64}

_MISCLASSIFICATION: dict[str, dict[str, Any]] = {
    "parameters": {
        **dict.fromkeys(("process", "state", "label", "term"), pl.String),
        **dict.fromkeys(("mean", "sd"), pl.Float64),
        **_INTERVAL,
    },
    "confusion": {
        "experience": pl.Int32,
        "state": pl.String,
        "label": pl.String,
        "mean": pl.Float64,
        **_INTERVAL,
    },
    "states": _STATES,
    "second_opinions": _STATES,
    "datasets": {"dataset_key": pl.String, "records": pl.Int64, "borrowed_records": pl.Int64},
    "evaluation": {
        **dict.fromkeys(("predictor", "scheme"), pl.String),
        **dict.fromkeys(("records", "wrong_reports"), pl.Int64),
        **dict.fromkeys(("accuracy", "correction", "retention"), pl.Float64),
        **dict.fromkeys(("log_loss", "log_loss_gap", "log_loss_gap_se", "calibration_error"), pl.Float64),
    },
    "grid": {
        **dict.fromkeys(("longitude", "latitude"), pl.Float64),
        "state": pl.String,
        **dict.fromkeys(("mean", "lower", "upper", "naive_mean", "naive_lower", "naive_upper"), pl.Float64),
        "is_extrapolated": pl.Boolean,
    },
}

RESULTS: dict[Analysis, dict[str, dict[str, Any]]] = {"misclassification": _MISCLASSIFICATION}
