"""The tables of a fit."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from idtrail.errors import InputError
from idtrail.modeling.columns import require_column
from idtrail.modeling.distinct import distinct_columns
from idtrail.modeling.formula import parse_formula
from idtrail.modeling.inference.density import Floats
from idtrail.modeling.occupancy.arrays import BATCH_NUMBERS, expit
from idtrail.modeling.occupancy.model import GAP, Model
from idtrail.modeling.occupancy.sampling import Estimate
from idtrail.modeling.occupancy.sites import Sweep, site_values, typical_logits
from idtrail.modeling.occupancy.spec import CERT, DET, FP, OCC, VER
from idtrail.modeling.outputs import describe


def parameter_places(model: Model) -> Iterator[tuple[str, str, int]]:
    """Each parameter's process and term, and its place among the reported coefficients and then the values."""
    start, first_value = 0, len(model.report)
    for process, predictor in model.predictors.items():
        yield from ((process, name, start + at) for at, name in enumerate(predictor.names))
        start += len(predictor.names)
        for owner, name in model.positives:
            if owner == process and name != GAP:
                yield process, name, first_value + model.place(process, name)
        if process == DET:
            for at, name in enumerate(model.recorders):
                yield DET, f"recorder[{name}]", first_value + model.first_recorder + at


def parameter_draws(model: Model, values: Floats) -> Floats:
    return model.quantities(values)[:, [place for *_, place in parameter_places(model)]]


def parameter_table(estimate: Estimate, interval: float = 0.95) -> pl.DataFrame:
    processes, terms, places = map(list, zip(*parameter_places(estimate.model), strict=True))
    statistics = _statistics(parameter_draws(estimate.model, estimate.values), interval)
    diagnostics = {"ess": estimate.diagnostics.ess[places], "rhat": estimate.diagnostics.rhat[places]}
    return pl.DataFrame({"process": processes, "term": terms} | statistics | diagnostics, nan_to_null=True)


def rate_table(estimate: Estimate, swept: Sweep, interval: float = 0.95) -> pl.DataFrame:
    model, values, occasions = estimate.model, swept.values, estimate.model.occasions
    draws = dict(swept.rates)
    if FP not in model.uses:
        del draws["false_positive"], draws["detections_at_empty_sites"]
    detected = occasions.count * (occasions.detected > 0)
    for name, process, weight in (("verified_detection", VER, occasions.count), ("certainty", CERT, detected)):
        if process in model.uses and weight[rows := model.uses[process]].any():
            shares = np.bincount(model.row[process], weight[rows]) / weight[rows].sum()
            used = np.flatnonzero(shares)
            batches = np.array_split(used, 1 + len(used) * len(values) // BATCH_NUMBERS)
            draws[name] = np.sum(
                [
                    expit(typical_logits(model, values, model.tallies.design[batch])) @ shares[batch]
                    for batch in batches
                ],
                axis=0,
            )
    for name, process in (("detection_at_mean", DET), ("false_positive_at_mean", FP)):
        if process in model.picks:
            draws[name] = expit(values[:, : model.first_recorder] @ model.picks[process][0])
    if FP in model.picks:
        draws[GAP] = values[:, model.place(FP, GAP)]
    counted = {"naive_share": occasions.detected > 0, "certain_share": occasions.is_certain}
    seen = [(occasions.by_site(rows) > 0).sum() / model.is_surveyed.sum() for rows in counted.values()]
    estimated = pl.DataFrame({"quantity": list(draws)} | _statistics(np.array(list(draws.values())).T, interval))
    return pl.concat([pl.DataFrame({"quantity": list(counted), "mean": seen}), estimated], how="diagonal")


def site_table(estimate: Estimate, swept: Sweep) -> pl.DataFrame:
    model, occasions = estimate.model, estimate.model.occasions
    prior = _predicted(estimate, OCC, model.x, 0.95)
    # Rounding must not leave a proven site a hair short of 1.
    occupied = np.where(model.is_surveyed, swept.probability, prior["mean"]).clip(model.tallies.is_certain, 1)
    return occasions.site_names.with_columns(
        occasions=occasions.by_site().astype(np.int64),
        detections=occasions.by_site(occasions.detected > 0).astype(np.int64),
        certain_detections=occasions.by_site(occasions.is_certain).astype(np.int64),
        psi=prior["mean"],
        psi_lower=prior["lower"],
        psi_upper=prior["upper"],
        occupied=occupied,
        priority=occupied * (1 - occupied),
    )


def prediction_table(estimate: Estimate, table: pl.DataFrame, process: str, interval: float) -> pl.DataFrame:
    model = estimate.model
    if process not in model.predictors:
        raise InputError(f'This fit has no process "{process}". Choose from: {", ".join(model.predictors)}.')
    require_covariates(table, model.spec.formulas[process])
    if table.is_empty():
        return pl.DataFrame(schema=dict.fromkeys(("mean", "lower", "upper"), pl.Float64))
    return pl.DataFrame(_predicted(estimate, process, model.predictors[process].matrix(table), interval))


def require_covariates(table: pl.DataFrame, text: str) -> None:
    formula = parse_formula(text, needs_intercept=False)
    for name in formula.columns:
        require_column(table, name, f'the formula "{formula.text}"')


def _predicted(estimate: Estimate, process: str, matrix: Floats, interval: float) -> dict[str, Floats]:
    model = estimate.model
    distinct, index = distinct_columns(matrix)
    coefficients = site_values(estimate)[:, : model.first_recorder] @ model.picks[process].T
    batches = np.array_split(distinct.T, 1 + distinct.shape[1] * len(coefficients) // BATCH_NUMBERS)
    parts = [describe(expit(batch @ coefficients.T).T, interval) for batch in batches]
    return {name: np.concatenate([part[name] for part in parts])[index] for name in parts[0]}


def _statistics(draws: Floats, interval: float) -> dict[str, Floats]:
    described = describe(draws, interval)
    return {"mean": described.pop("mean"), "sd": draws.std(axis=0, ddof=1), **described}
