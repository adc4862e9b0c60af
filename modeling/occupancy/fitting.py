"""Fit an occupancy model to a table."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl

from idtrail.modeling.columns import find_column
from idtrail.modeling.inference.cache import load_family
from idtrail.modeling.occupancy.model import FAMILY, GAP, Model
from idtrail.modeling.occupancy.results import OccupancyFit
from idtrail.modeling.occupancy.sampling import Estimate, estimate
from idtrail.modeling.occupancy.sites import site_values, sweep
from idtrail.modeling.occupancy.spec import FP, OCCASION, OccupancySpec
from idtrail.modeling.version import engine_version

# The predictive check's p is nearly uniform under a true model, so crywolf's 0.1 and 0.9 flag one in seven.
_CHECK_BOUNDS = (0.025, 0.975)
# On the logit scale. Rates this close cannot sort the sites.
_NARROW_GAP = 0.25


def fit_occupancy(table: pl.DataFrame, spec: OccupancySpec, *, force_nuts: bool = False) -> OccupancyFit:
    """Fit `spec` to a table with a row for each occasion. The same inputs give the same fit.

    A fit that fails its diagnostics is still returned: see `summary["converged"]`. Raises
    `TooFewRecordsError` when there is too little to fit, and `InputError` or `FitError` otherwise.
    """
    model, compile_seconds = Model(table, spec), compile_occupancy()
    result = estimate(model, force_nuts=force_nuts)
    swept = sweep(result, site_values(result))
    summary = {
        **result.diagnostics.summary(),
        "inference_seconds": result.inference_seconds,
        "compile_seconds": compile_seconds,
        **_describe(result.model),
        "check_p": swept.check_p,
        "check_flagged": is_flagged(swept.check_p),
        "warnings": list(_warnings(result, swept.check_p)),
        "seed": spec.seed,
        "spec": asdict(spec),
        "engine_version": engine_version(),
    }
    return OccupancyFit(result, swept, summary)


def compile_occupancy() -> float:
    """Do the one-off compile now, if it is still to do, and return the seconds that it took."""
    return load_family(FAMILY)[1]


def is_flagged(check_p: float | None) -> bool | None:
    return None if check_p is None else not _CHECK_BOUNDS[0] <= check_p <= _CHECK_BOUNDS[1]


def _describe(model: Model) -> dict[str, Any]:
    occasions = model.occasions
    designs = {
        "confirmation": model.is_confirmation,
        "three-state": occasions.is_three_state,
        "multiple-methods": occasions.is_verified.any(),
    }
    counted: dict[str, Any] = {
        "occasions": True,
        "detections": occasions.detected > 0,
        "certain_detections": occasions.is_certain,
        "verified_occasions": occasions.is_verified,
        "checked_occasions": occasions.is_checked,
    }
    unused = [text for process, text in model.spec.formulas.items() if process not in model.predictors and text != "1"]
    return {
        "design": next((name for name, applies in designs.items() if applies), "unverified"),
        "sites": int(model.is_surveyed.sum()),
        "sites_without_occasions": int((~model.is_surveyed).sum()),
        "certain_sites": int((occasions.by_site(occasions.is_certain) > 0).sum()),
        **{name: int((occasions.count * rows).sum()) for name, rows in counted.items()},
        "rows_without_result": int((~occasions.is_kept).sum()),
        "sites_missing_covariates": model.sites_lacking,
        "occasions_missing_covariates": model.occasions_lacking,
        "recorders": len(model.recorders),
        "dropped_terms": [name for each in model.predictors.values() for name in each.design.dropped] + unused,
    }


def _warnings(result: Estimate, check_p: float | None) -> Iterator[str]:
    model = result.model
    if repeated := _repeated_occasions(model):
        yield (
            f"{repeated:,} rows have the site, method and occasion of another, and each was fitted as an occasion. "
            "If they are of different seasons, name that column: a site's state may change between them."
        )
    if FP in model.picks and not model.tallies.is_certain.any():
        yield (
            "No site is known for certain to be occupied. The fit assumes that the sites with more detections are the "
            "occupied ones, and that the formulas explain all other differences in rate. A lookalike that is common at "
            "some sites would pass for the species, and these data cannot show it."
        )
        if result.diagnostics.problem:
            yield "Such data often fit two ways of sorting the sites about as well. Verifying a few would decide."
        if model.occasions.by_site().max() < 3:
            yield "No site has three occasions, which are needed to tell the two rates apart. The priors decide."
    if FP in model.picks and np.quantile(result.values[:, model.place(FP, GAP)], 0.025) < _NARROW_GAP:
        yield "Detection may be hardly likelier than a false positive, so the histories say little about occupancy."
    if check_p is not None and is_flagged(check_p):
        yield (
            f"Sites differ in their detections more than the model allows (p = {check_p:.3f}), which can bias "
            "occupancy. Try covariates of false positives or detection, or a site effect."
            if check_p < _CHECK_BOUNDS[0]
            else f"Sites differ in their detections less than the model expects (p = {check_p:.3f})."
        )


def _repeated_occasions(model: Model) -> int:
    occasions, numbers = model.occasions, find_column(model.table, OCCASION)
    if numbers is None or numbers.dtype.is_nested():
        return 0
    keys = {"site": occasions.site, "verified": occasions.is_verified, "recorder": occasions.recorder}
    rows = pl.DataFrame(keys).with_columns(numbers.filter(occasions.is_kept)).drop_nulls(numbers.name)
    return rows.height - rows.n_unique()
