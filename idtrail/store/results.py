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

_OCCUPANCY: dict[str, dict[str, Any]] = {
    "occupancy": {
        "state": pl.String,
        "mean": pl.Float64,
        **_INTERVAL,
        **dict.fromkeys(("naive_share", "certain_share", "detection", "false_positive"), pl.Float64),
        **dict.fromkeys(("sites", "visits", "visits_with_nothing_else", "visits_to_rare_sites"), pl.Int64),
        **dict.fromkeys(("visits_with_an_unplaced_report", "visits_without_covariates"), pl.Int64),
        "has_site_effects": pl.Boolean,
        **dict.fromkeys(("check_p", "min_ess"), pl.Float64),
        **dict.fromkeys(("warnings", "problem"), pl.String),
    },
    "occupancy_parameters": {
        **dict.fromkeys(("state", "process", "term"), pl.String),
        **dict.fromkeys(("mean", "sd"), pl.Float64),
        **_INTERVAL,
    },
    "occupancy_sites": {
        "state": pl.String,
        "site": pl.Int64,
        "season": pl.Int32,
        **dict.fromkeys(("longitude", "latitude"), pl.Float64),
        **dict.fromkeys(("visits", "detections"), pl.Int64),
        "is_certain": pl.Boolean,
        **dict.fromkeys(("expected", "expected_lower", "expected_upper", "occupied", "priority"), pl.Float64),
    },
}

_MAP: dict[str, Any] = dict.fromkeys(("state", "design", "variant"), pl.String)
_BIAS: dict[str, dict[str, Any]] = {
    "bias_indices": {
        "covariate": pl.String,
        **dict.fromkeys(("bias_index", "chance", "ks", "gap"), pl.Float64),
        "sites": pl.Int64,
        "extent": pl.String,
    },
    "bias_curves": {"covariate": pl.String, **dict.fromkeys(("value", "sample", "reference"), pl.Float64)},
    "thinning_distances": {
        "km": pl.Float64,
        "sites": pl.Int64,
        **dict.fromkeys(("bias_index", "chance"), pl.Float64),
        "is_chosen": pl.Boolean,
    },
    "map_scores": {
        **_MAP,
        "is_recommended": pl.Boolean,
        **dict.fromkeys(("auc", "auc_se", "auc_gain", "auc_gain_se", "tss", "brier"), pl.Float64),
        "problem": pl.String,
    },
    "map_importance": {**_MAP, "covariate": pl.String, **dict.fromkeys(("importance", "importance_se"), pl.Float64)},
    "bias_maps": {
        **_MAP,
        **dict.fromkeys(("longitude", "latitude", "value", "difference"), pl.Float64),
        "is_extrapolated": pl.Boolean,
    },
}

_CITED = {"datasets": {"dataset_key": pl.String, "records": pl.Int64, "borrowed_records": pl.Int64}}
RESULTS: dict[Analysis, dict[str, dict[str, Any]]] = {
    "misclassification": _MISCLASSIFICATION | _CITED,
    "occupancy": _OCCUPANCY | _CITED,
    "bias": _BIAS | _CITED,
}
