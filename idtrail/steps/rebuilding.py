"""Fitting a pin's fits again from what their folders hold, and comparing the results."""

from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Literal

import polars as pl

from idtrail import modeling
from idtrail.errors import FitError, InputError
from idtrail.progress import progress
from idtrail.settings.studies import Analysis
from idtrail.steps.analyses import JOBS
from idtrail.steps.analyses.job import Fitted
from idtrail.steps.refitting import workers_of
from idtrail.store.fit_folders import REDACTED, read_document, read_table
from idtrail.store.pins import find_pin, pin_folder
from idtrail.workspace import Workspace

type Verdict = Literal["identical", "agrees", "differs"]

# Among a thousand estimates, chance alone puts two runs this far apart in fewer than one fit in a thousand.
STANDARD_ERRORS = 5
# Probabilities come with no error of their own, so theirs is taken to be the largest that a probability can have.
_LARGEST_SD = 0.5
# The tables that are compared, each with its key and its estimate.
_COMPARED = {
    "parameters": (("process", "state", "label", "term"), "mean"),
    "confusion": (("experience", "state", "label"), "mean"),
    "states": (("record_id", "state"), "probability"),
    "grid": (("longitude", "latitude", "state"), "mean"),
    "occupancy": (("state",), "mean"),
    "occupancy_sites": (("state", "site", "season"), "occupied"),
    "bias_indices": (("covariate",), "bias_index"),
    "bias_maps": (("state", "design", "variant", "longitude", "latitude"), "value"),
}


@dataclass(frozen=True)
class Rebuilt:
    study: str
    region: str
    analysis: Analysis
    fit_id: str
    # "agrees" is within Monte Carlo error.
    verdict: Verdict
    detail: str
    # What has changed since the fit was made.
    causes: list[str]


def rebuild(name: str, workspace: Workspace | str | Path = ".") -> list[Rebuilt]:
    """Fit each of a pin's fits again. Nothing is stored."""
    workspace = Workspace.open(workspace)
    fit_ids, home = find_pin(workspace, name).fit_ids, pin_folder(workspace, name)
    if not fit_ids:
        raise InputError(f'The pin "{name}" holds tables only: no fit was published when it was made.')
    results = []
    with workers_of(workspace) as workers, progress("Rebuilding", len(fit_ids), "fits") as advance:
        for fit_id in fit_ids:
            folder = home / "fits" / fit_id
            inputs = read_document(folder, "inputs")
            try:
                job = JOBS[inputs["analysis"]].from_folder(folder)
                fitted = workers.call(job, 60 * workspace.settings.operations.fit_minutes)
                verdict, detail = compare(folder, fitted)
            except FitError as error:
                verdict, detail = "differs", f"It could not be fitted again. {error}"
            results.append(
                Rebuilt(
                    inputs["study"],
                    inputs["region"],
                    inputs["analysis"],
                    fit_id,
                    verdict,
                    detail,
                    _causes(home, folder),
                )
            )
            advance(1)
    return results


def compare(folder: Path, fitted: Fitted) -> tuple[Verdict, str]:
    files = {name: fitted.files[f"{name}.parquet"] for name in _COMPARED if f"{name}.parquet" in fitted.files}
    pairs = {name: (read_table(folder, name), pl.read_parquet(content)) for name, content in files.items()}
    if all(old.equals(new) for old, new in pairs.values()):
        return "identical", ""
    if not fitted.figures.get("min_ess"):
        return "differs", "Its results are not the same, and it has no Monte Carlo error."
    least_ess = min(read_document(folder, "summary")["min_ess"], fitted.figures["min_ess"])
    gaps = {}
    for name, (old, new) in pairs.items():
        key, estimate = _COMPARED[name]
        both = old.join(new, on=key, nulls_equal=True)
        if not len(old) == len(new) == len(both):
            return "differs", f"Its table {name} has other rows than before."
        variance = 2 * _LARGEST_SD**2 / least_ess
        own = pl.col("sd") ** 2 / pl.col("ess") + pl.col("sd_right") ** 2 / pl.col("ess_right")
        error = (own.fill_null(variance) if "sd" in old else pl.lit(variance)).sqrt()
        gap = (pl.col(estimate) - pl.col(f"{estimate}_right")).abs() / error
        gaps[name] = both.select(gap.fill_nan(0).max()).item() or 0
    worst = max(gaps, key=gaps.__getitem__)
    detail = f"The largest gap, in {worst}, is {gaps[worst]:.1f} Monte Carlo standard errors."
    return "agrees" if gaps[worst] <= STANDARD_ERRORS else "differs", detail


def _causes(home: Path, folder: Path) -> list[str]:
    causes = []
    if (folder / REDACTED).exists():
        causes.append("some of its records have been erased or obscured")
    if read_document(folder, "summary")["engine_version"] != modeling.engine_version():
        causes.append("the modelling code or a numerical library has changed")
    pinned = read_document(home, "manifest")["versions"]
    return causes + [
        f"{name} was {then} and is {now}" for name, then in pinned.items() if (now := _version(name)) != then
    ]


def _version(name: str) -> str:
    try:
        return version(name)
    except PackageNotFoundError:
        return "not installed"
