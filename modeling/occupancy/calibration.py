"""Calibrating a survey design: rival models on the same simulated replicates."""

import functools
import pickle
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from idtrail.digest import digest
from idtrail.errors import FitError, InputError
from idtrail.modeling.occupancy.fitting import is_flagged
from idtrail.modeling.occupancy.model import Model
from idtrail.modeling.occupancy.resimulation import resimulate
from idtrail.modeling.occupancy.results import OccupancyFit
from idtrail.modeling.occupancy.sampling import Estimate, estimate
from idtrail.modeling.occupancy.simulator import RATE, simulate_occupancy
from idtrail.modeling.occupancy.sites import sweep
from idtrail.modeling.occupancy.spec import OCC, OccupancySpec, Survey
from idtrail.modeling.occupancy.tables import parameter_table, rate_table
from idtrail.modeling.occupancy.verdicts import ESTIMATE, FIT, OccupancyCalibration
from idtrail.modeling.replicates import replicate_seed, run_replicates
from idtrail.modeling.spec import FEWEST_DRAWS

# The draws behind the rates and the predictive check. With so many, a 95% interval covers 94.5%.
_SITE_DRAWS = 400
_MOST_FITS = 1_000_000
# Rival models come one after another, and share their data.
_simulate = functools.lru_cache(1)(simulate_occupancy)


def calibrate_occupancy(
    folder: Path,
    executor: Executor,
    surveys: Sequence[Survey],
    models: Mapping[str, OccupancySpec],
    *,
    replicates: int = 100,
    interval: float = 0.95,
    check: bool = False,
    seed: int = 0,
) -> OccupancyCalibration:
    """Fit each of the named models to replicates of each survey, running whatever `folder` lacks.

    The study sets the models' seeds, and takes 1,000 draws of each fit. `check` also runs the predictive check.
    """
    cells = [asdict(survey) for survey in dict.fromkeys(surveys)]
    jobs = _jobs(cells, models, replicates, {"seed": seed, "interval": interval, "check": check})
    return OccupancyCalibration.of(run_replicates(fit_survey, jobs, folder, executor), interval)


def calibrate_fit(
    folder: Path,
    executor: Executor,
    fit: OccupancyFit,
    models: Mapping[str, OccupancySpec],
    *,
    replicates: int = 100,
    interval: float = 0.95,
    check: bool = False,
    seed: int = 0,
) -> OccupancyCalibration:
    """The same on a real survey's own sites and occasions. Each replicate's truth is one posterior draw of `fit`."""
    if problem := fit.summary["problem"]:
        raise FitError(f"The fit to simulate from did not converge. {problem}")
    source = replace(fit.estimate, values=fit.estimate.spaced(FEWEST_DRAWS))
    work = functools.update_wrapper(functools.partial(_refit, pickle.dumps(source)), _refit)
    identity = digest([source.model.table.columns, source.model.table.hash_rows().to_list(), asdict(source.model.spec)])
    jobs = _jobs([{"source": identity}], models, replicates, {"seed": seed, "interval": interval, "check": check})
    return OccupancyCalibration.of(run_replicates(work, jobs, folder, executor).drop("source"), interval)


def fit_survey(
    replicate: int, seed: int, model: str, spec: Any, interval: float, check: bool, **survey: Any
) -> pl.DataFrame:
    own_seed = survey_seed(Survey(**survey), replicate, seed)
    table, truth = _simulate(Survey(**survey), seed=own_seed)
    return _score(table, truth.parameters, OccupancySpec(**spec | {"seed": own_seed}), interval, check)


def survey_seed(survey: Survey, replicate: int, seed: int) -> int:
    """Surveys that differ only in how much is verified share their sites, so a curve is not lost in noise."""
    world = asdict(replace(survey, frac_verified=0, frac_confirmed=0))
    return replicate_seed(seed, replicate, int(digest(world), 16))


def _refit(
    pickled: bytes, replicate: int, seed: int, model: str, spec: Any, interval: float, check: bool, source: str
) -> pl.DataFrame:
    fitted: Estimate = pickle.loads(pickled)
    own_seed = replicate_seed(seed, replicate)
    rng = np.random.default_rng(own_seed)
    table, truth = resimulate(fitted.model, fitted.values[rng.integers(len(fitted.values))], rng)
    own = {"seed": own_seed, "three_state": fitted.model.occasions.is_three_state}
    return _score(table, truth, OccupancySpec(**spec | own), interval, check)


def _jobs(
    cells: list[dict[str, Any]], models: Mapping[str, OccupancySpec], replicates: int, shared: dict[str, Any]
) -> list[dict[str, Any]]:
    if not 0.5 <= (interval := shared["interval"]) < 1:
        raise InputError(f"The interval is {interval}. Give a probability from 0.5 to below 1, such as 0.95.")
    if not 0 < (fits := len(cells) * len(models) * replicates) <= _MOST_FITS:
        raise InputError(f"That is {fits:,} fits. A study takes from 1 to {_MOST_FITS:,}.")
    specs = {name: asdict(replace(spec, seed=0, draws=FEWEST_DRAWS)) for name, spec in models.items()}
    return [
        {**cell, "model": name, "replicate": replicate, "spec": spec, **shared}
        for replicate in range(replicates)
        for cell in cells
        for name, spec in specs.items()
    ]


def _score(table: pl.DataFrame, truth: pl.DataFrame, spec: OccupancySpec, interval: float, check: bool) -> pl.DataFrame:
    """A row for each true quantity that the model estimates, or one empty row if it cannot be fitted."""
    try:
        fitted = estimate(Model(table, spec))
    except FitError as error:
        return pl.DataFrame([dict.fromkeys((*ESTIMATE, *FIT)) | {"converged": False, "problem": str(error)}])
    swept = sweep(fitted, fitted.spaced(_SITE_DRAWS), check=check)
    estimates = {(row["process"], row["term"]): row for row in parameter_table(fitted, interval).to_dicts()}
    estimates |= {(RATE, row["quantity"]): row for row in rate_table(fitted, swept, interval).to_dicts()}
    of_fit = fitted.diagnostics.summary() | {
        "inference_seconds": fitted.inference_seconds,
        "check_p": swept.check_p,
        "check_flagged": is_flagged(swept.check_p),
    }
    # Another intercept means something else under each formula, so the mean rates are scored in its place.
    rows = [
        of_fit | estimates[key] | row
        for row in truth.to_dicts()
        if (key := (row["process"], row["term"])) in estimates and (key[1] != "Intercept" or key[0] == OCC)
    ]
    return pl.DataFrame([{name: row[name] for name in (*ESTIMATE, *FIT)} for row in rows])
