"""Refitting a study in a region when its fingerprint has changed."""

import difflib
import re
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, cast

import msgspec
import polars as pl
from msgspec.structs import asdict, replace

from idtrail import modeling
from idtrail.errors import FitError, InputError, SettingsError, TooFewRecordsError
from idtrail.files import move_durably
from idtrail.ingest.coverage import awaits_pull
from idtrail.ingest.layers import locate
from idtrail.progress import log
from idtrail.steps.fit_inputs import FitInputs, borrowed_counts, fit_inputs
from idtrail.steps.publishing import publish
from idtrail.steps.querying import query
from idtrail.store.history import FITS
from idtrail.store.manifest import Attempt
from idtrail.store.results import RESULTS
from idtrail.store.transaction import transaction
from idtrail.workspace import Workspace

# In standard deviations of what the other regions tell this one.
MAX_BORROWED_SHIFT = 0.25

type Status = Literal["fitted", "unchanged", "too few records", "waiting", "failed"]


@dataclass(frozen=True)
class Refit:
    study: str
    region: str
    status: Status
    detail: str = ""
    fit_id: str | None = None


def refit(workspace: Workspace | str | Path = ".") -> list[Refit]:
    """Link if need be, refit every region whose records or settings changed, and publish."""
    workspace = Workspace.open(workspace)
    publish(workspace)
    check_studies(workspace)
    results = [refit_region(workspace, study, region) for study, region in study_regions(workspace)]
    publish(workspace)
    return results


def study_regions(workspace: Workspace) -> list[tuple[str, str]]:
    return [(name, region) for name, study in workspace.settings.studies.items() for region in study.regions]


def check_studies(workspace: Workspace) -> None:
    """Refuse to fit with a raster that is not here, or a state that looks misspelt: both would pass unnoticed."""
    for name, study in workspace.settings.studies.items():
        for covariate in study.covariates:
            if not (layer := locate(workspace, covariate)).path.exists():
                raise SettingsError(
                    f"covariates.{covariate}: {layer.url} has not been downloaded yet. "
                    "Run without --no-pull, or set `raster` to a local GeoTIFF."
                )
        known = query(_KNOWN_NAMES, workspace, [name]).to_series().drop_nulls()
        for state in set(study.states).difference(known, study.inaturalist_ids):
            # A state may simply not have been seen yet. One that nearly matches a stored name is a slip.
            if close := difflib.get_close_matches(state, set(known).difference(study.states), n=1, cutoff=0.9):
                raise SettingsError(
                    f'studies.{name}.states: no stored record or taxon is named "{state}". Did you mean "{close[0]}"? '
                    "If not, run once without --no-pull, or give its id under inaturalist_ids."
                )


_KNOWN_NAMES = """
    select name from taxa
    union select unnest([reported_name, accepted_name, shown_name]) from verifications
    union select unnest([reported_label, verified_state]) from study_records where study = ?
"""


def refit_region(workspace: Workspace, name: str, region: str) -> Refit:
    """Fit one region from the published tables, unless that exact fit was tried before. It is not yet published."""
    if awaits_pull(workspace, name, region):
        return Refit(name, region, "waiting", "it has not been pulled in full yet")
    with workspace.lock("refit"):
        inputs = fit_inputs(workspace, name, region)
        borrowed = borrowed_counts(workspace, name, region, inputs.spec)
        attempt = Attempt(name, region, inputs.fingerprint)
        last = next((each for each in workspace.manifest().attempts if each.is_of(attempt)), None)
        if last and last.fingerprint == attempt.fingerprint and not _has_moved(workspace, last, borrowed, inputs):
            return _outcome(last, "unchanged")
        log.info("Fitting %s in %s: %s records", name, region, f"{len(inputs.records):,}")
        return _outcome(_fit(workspace, attempt, inputs, borrowed), "fitted")


def _has_moved(workspace: Workspace, last: Attempt, borrowed: pl.DataFrame | None, inputs: FitInputs) -> bool:
    """Other regions change every night. Only a change that would show in this one's estimates calls for a refit."""
    if borrowed is None or last.fit_id is None:
        return False
    before = pl.read_parquet((workspace.fits / last.fit_id / "borrowed.parquet").read_bytes())
    return not before.equals(borrowed) and modeling.borrowed_shift(before, borrowed, inputs.spec) > MAX_BORROWED_SHIFT


def _fit(workspace: Workspace, attempt: Attempt, inputs: FitInputs, borrowed: pl.DataFrame | None) -> Attempt:
    with transaction(workspace) as staged:
        folder = staged.scratch / "fit"
        try:
            if inputs.records.is_empty():
                raise TooFewRecordsError(
                    "It has no records to fit. The table study_records says why any were left out."
                )
            fit = modeling.fit_misclassification(inputs.records, inputs.spec, borrowed=borrowed)
            _write(fit, folder, inputs, borrowed)
        except (FitError, InputError) as error:
            attempt = replace(attempt, problem=str(error), failed=not isinstance(error, TooFewRecordsError))
        else:
            now = datetime.now(UTC)
            slug = re.sub(r"\W+", "_", f"{attempt.study}_{attempt.region}", flags=re.ASCII)[:60]
            fit_id = f"{slug}-{now:%Y%m%d}-{uuid.uuid4().hex[:12]}"
            attempt = replace(
                attempt, fit_id=fit_id, problem=fit.summary["problem"], failed=not fit.summary["converged"]
            )
            made_from = msgspec.json.encode(inputs.description | asdict(attempt))
            (folder / "inputs.json").write_bytes(msgspec.json.format(made_from))
            row = fit.summary | asdict(attempt) | {"model": inputs.spec.model, "fitted_at": now}
            staged.add(FITS, pl.DataFrame([{column: row.get(column) for column in FITS.columns}], FITS.columns))

        with staged.committing() as manifest:
            manifest.attempts = [other for other in manifest.attempts if not other.is_of(attempt)] + [attempt]
            if attempt.fit_id:
                move_durably(folder, workspace.fits / attempt.fit_id)
                manifest.fits = _without_old([*manifest.fits, attempt], attempt, workspace.settings.keep_fits)
    return attempt


def _write(fit: "modeling.Fit", folder: Path, inputs: FitInputs, borrowed: pl.DataFrame | None) -> None:
    fit.write(folder)
    records = inputs.records
    most = min(inputs.experience_cap, cast("int", records["experience"].max() or 1))
    results = {
        "confusion": fit.confusion(pl.DataFrame({"experience": range(1, most + 1)})),
        "states": fit.predictions.with_columns(record_id=records["record_id"].gather(fit.predictions["row"])),
        "grid": pl.DataFrame(schema=RESULTS["grid"]),
    }
    if len(inputs.grid):
        shares = modeling.predict_shares(fit, inputs.grid)
        results["grid"] = shares.hstack(inputs.grid.select("longitude", "latitude")[shares["row"]])
    tables = {name: table.select(list(RESULTS[name])).cast(pl.Schema(RESULTS[name])) for name, table in results.items()}
    for name, table in (tables | {"records": records, "borrowed": borrowed}).items():
        if table is not None:
            table.write_parquet(folder / f"{name}.parquet")


def _without_old(fits: list[Attempt], latest: Attempt, keep: int) -> list[Attempt]:
    """Drop a region's oldest folders. The last two good fits stay, since either may be the published one."""
    own = [fit for fit in fits if fit.is_of(latest)]
    kept = {*own[-keep:], *[fit for fit in own if not fit.failed][-2:]}
    return [fit for fit in fits if fit in kept or not fit.is_of(latest)]


def _outcome(attempt: Attempt, success: Status) -> Refit:
    status: Status = "failed" if attempt.failed else success if attempt.fit_id else "too few records"
    return Refit(attempt.study, attempt.region, status, attempt.problem or "", attempt.fit_id)
