"""Refitting a study in a region when its fingerprint has changed."""

import difflib
import re
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, cast

import msgspec
import polars as pl
import xxhash
from msgspec.structs import asdict, replace

from idtrail import modeling
from idtrail.digest import digest
from idtrail.errors import FitError, InputError, SettingsError, TooFewRecordsError
from idtrail.files import move_durably
from idtrail.ingest.coverage import awaits_pull
from idtrail.ingest.layers import locate
from idtrail.progress import log
from idtrail.settings import Study
from idtrail.steps.publishing import publish
from idtrail.steps.querying import query
from idtrail.store.kinds import FITS
from idtrail.store.manifest import Attempt
from idtrail.store.results import RESULTS
from idtrail.store.transaction import transaction
from idtrail.workspace import Workspace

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
    study = workspace.settings.studies[name]
    with workspace.lock("refit"):
        records = fit_input(workspace, name, region)
        spec = modeling.ModelSpec(
            model=study.model,
            ecology=" + ".join(study.covariates),
            classification="experience",
            priors=study.priors,
            seed=study.seed,
            states=sorted(study.states),
            study_inclusion=True,
        )
        inputs = {
            "records": xxhash.xxh3_128_hexdigest(records.write_csv().encode()),
            "model": spec,
            "experience_cap": study.experience_cap,
            "engine": modeling.engine_version(),
        }
        fingerprint = digest(inputs)
        for attempt in workspace.manifest().attempts:
            if (attempt.study, attempt.region, attempt.fingerprint) == (name, region, fingerprint):
                return _outcome(attempt, "unchanged")
        log.info("Fitting %s in %s: %s records", name, region, f"{len(records):,}")
        return _outcome(_fit(workspace, Attempt(name, region, fingerprint), records, spec, inputs), "fitted")


def fit_input(workspace: Workspace, name: str, region: str) -> pl.DataFrame:
    """The table that a study's model is fitted to in a region. A covariate that is not usable is null."""
    covariates = workspace.settings.studies[name].covariates
    columns = "".join(f', c{n}.value as "{covariate}"' for n, covariate in enumerate(covariates))
    joins = "".join(
        f" left join (from covariates where is_usable and covariate = ?) as c{n} using (record_id)"
        for n in range(len(covariates))
    )
    return query(
        f"""
        select record_id, reported_label as reported, verified_state as verified, experience {columns}
        from study_records {joins}
        where study = ? and region = ? and left_out is null
        order by record_id
        """,
        workspace,
        [*covariates, name, region],
    )


def _fit(
    workspace: Workspace,
    attempt: Attempt,
    records: pl.DataFrame,
    spec: "modeling.ModelSpec",
    inputs: dict[str, Any],
) -> Attempt:
    with transaction(workspace) as staged:
        folder = staged.scratch / "fit"
        try:
            if records.is_empty():
                raise TooFewRecordsError(
                    "It has no records to fit. The table study_records says why any were left out."
                )
            fit = modeling.fit_misclassification(records, spec)
        except (FitError, InputError) as error:
            attempt = replace(attempt, problem=str(error), failed=not isinstance(error, TooFewRecordsError))
        else:
            now = datetime.now(UTC)
            slug = re.sub(r"\W+", "_", f"{attempt.study}_{attempt.region}", flags=re.ASCII)[:60]
            fit_id = f"{slug}-{now:%Y%m%d}-{uuid.uuid4().hex[:12]}"
            attempt = replace(
                attempt, fit_id=fit_id, problem=fit.summary["problem"], failed=not fit.summary["converged"]
            )
            _write(fit, folder, records, workspace.settings.studies[attempt.study])
            (folder / "inputs.json").write_bytes(msgspec.json.format(msgspec.json.encode(inputs | asdict(attempt))))
            row = fit.summary | asdict(attempt) | {"model": spec.model, "fitted_at": now}
            staged.add(FITS, pl.DataFrame([{column: row.get(column) for column in FITS.columns}], FITS.columns))

        with staged.committing() as manifest:
            manifest.attempts = [other for other in manifest.attempts if not other.is_of(attempt)] + [attempt]
            if attempt.fit_id:
                move_durably(folder, workspace.fits / attempt.fit_id)
                manifest.fits = _without_old([*manifest.fits, attempt], attempt, workspace.settings.keep_fits)
    return attempt


def _write(fit: "modeling.Fit", folder: Path, records: pl.DataFrame, study: Study) -> None:
    fit.write(folder)
    levels = pl.DataFrame(
        {"experience": range(1, min(study.experience_cap, cast("int", records["experience"].max() or 1)) + 1)}
    )
    states = fit.predictions.with_columns(record_id=records["record_id"].gather(fit.predictions["row"]))
    for name, table in (("confusion", fit.confusion(levels)), ("states", states)):
        table.select(list(RESULTS[name])).cast(pl.Schema(RESULTS[name])).write_parquet(folder / f"{name}.parquet")
    records.write_parquet(folder / "records.parquet")


def _without_old(fits: list[Attempt], latest: Attempt, keep: int) -> list[Attempt]:
    """Drop a region's oldest folders. The last two good fits stay, since either may be the published one."""
    own = [fit for fit in fits if fit.is_of(latest)]
    kept = {*own[-keep:], *[fit for fit in own if not fit.failed][-2:]}
    return [fit for fit in fits if fit in kept or not fit.is_of(latest)]


def _outcome(attempt: Attempt, success: Status) -> Refit:
    status: Status = "failed" if attempt.failed else success if attempt.fit_id else "too few records"
    return Refit(attempt.study, attempt.region, status, attempt.problem or "", attempt.fit_id)
