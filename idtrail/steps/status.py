"""How each region stands now. It is read from small files, with no database, server or lock to wait for."""

import fcntl
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import msgspec

from idtrail.settings.studies import MAIN, Analysis
from idtrail.store.journal import Journal, RegionNotes
from idtrail.store.manifest import Attempt, Manifest
from idtrail.workspace import Workspace

if TYPE_CHECKING:
    import polars as pl

_UNFITTED = {
    "too few records": "There are too few records to refit. {}",
    "waiting": "The refit is waiting: {}.",
    "paused": "Refits are paused: {}.",
    "failed": "The refit failed. {}",
}


class RegionStatus(msgspec.Struct, frozen=True, kw_only=True):
    """A row of the table `status`, where each column is described."""

    study: str
    region: str
    as_of: datetime
    is_simulated: bool
    is_ok: bool
    problem: str | None
    pulled_at: datetime | None
    rows_expected: int | None
    rows_received: int | None
    refit: str | None
    refit_reason: str | None
    other_analyses: str | None
    checked_at: datetime | None
    fit_id: str | None = None
    fitted_at: datetime | None = None
    is_stale: bool
    stale_reason: str | None
    records: int | None = None
    verified_records: int | None = None
    wrong_reports: int | None = None
    method: str | None = None
    min_ess: float | None = None
    max_rhat: float | None = None
    pareto_k: float | None = None
    divergences: int | None = None
    log_loss_gain: float | None = None
    last_run: str | None
    last_run_at: datetime | None
    running_since: datetime | None
    snapshot_id: str | None

    @property
    def data_age_hours(self) -> float | None:
        return (self.as_of - self.pulled_at) / timedelta(hours=1) if self.pulled_at else None

    def plain(self) -> dict[str, Any]:
        """The columns and the data's age, as JSON's types."""
        return {**msgspec.to_builtins(self), "data_age_hours": self.data_age_hours}


def read_status(workspace: Workspace | str | Path = ".", journal: Journal | None = None) -> list[RegionStatus]:
    """A row for each study and region."""
    workspace = Workspace.open(workspace)
    journal = journal or _live_journal(workspace)
    manifest, now = workspace.manifest(), datetime.now(UTC)
    return [_row(workspace, journal, manifest, *key, now) for key in workspace.study_regions()]


def status_table(rows: list[RegionStatus]) -> pl.DataFrame:
    import polars as pl

    from idtrail.store.kind import TIME

    types = {field.name: (*get_args(field.type), field.type)[0] for field in msgspec.structs.fields(RegionStatus)}
    schema = {name: TIME if kind is datetime else kind for name, kind in types.items()}
    return pl.DataFrame([msgspec.structs.astuple(row) for row in rows], schema, orient="row")


def why_stale(notes: RegionNotes, analysis: Analysis) -> str | None:
    """Why a region's published fit is no longer being kept up to date, if it is not."""
    refit = notes.refits.get(analysis)
    unfitted = _UNFITTED[refit.status].format(refit.detail) if refit and refit.status in _UNFITTED else None
    return notes.pull_problem or unfitted


def _live_journal(workspace: Workspace) -> Journal:
    """A run that began and no longer holds its lock was killed. Looking needs no right to write."""
    with suppress(FileNotFoundError), Path(workspace.lock("run").lock_file).open("rb") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return workspace.journal()
        (journal := workspace.journal()).note_kill()
        return journal
    return workspace.journal()


def _row(
    workspace: Workspace, journal: Journal, manifest: Manifest, study: str, region: str, now: datetime
) -> RegionStatus:
    notes, run = journal.of(study, region), journal.last_run
    good, analyses = manifest.good_fits(), workspace.settings.studies[study].analyses
    refit, fit = notes.refits.get(MAIN), good.get((study, region, MAIN))
    latest = [notes.refits[each] for each in analyses if each in notes.refits]
    # Too few records for a first fit is a finding. For a later one, it is a loss.
    setbacks = [
        f"{each.analysis.capitalize()}: " * (each.analysis != MAIN) + _UNFITTED[each.status].format(each.detail)
        for each in latest
        if each.status == "failed" or (each.status == "too few records" and (study, region, each.analysis) in good)
    ]
    if "occupancy" in analyses and (occupancy := good.get((study, region, "occupancy"))):
        failure = _summary(workspace, occupancy)["failure"]
        setbacks += [f"Occupancy has no estimate of {failure}"] if failure else []
    stale_reason = why_stale(notes, MAIN) if fit else None
    setback = notes.pull_problem or " ".join(setbacks)
    problem = setback or (run and run.problem) or _neglect(notes, now, workspace.settings.operations.overdue_hours)
    return RegionStatus(
        study=study,
        region=region,
        as_of=now,
        is_simulated=workspace.settings.simulated,
        is_ok=not problem,
        problem=problem,
        pulled_at=notes.pulled_at,
        rows_expected=notes.rows_expected,
        rows_received=notes.rows_received,
        refit=refit.status if refit else None,
        refit_reason=refit.detail or None if refit else None,
        other_analyses="; ".join(f"{each.analysis}: {each.status}" for each in latest if each is not refit) or None,
        checked_at=notes.checked_at,
        is_stale=bool(stale_reason),
        stale_reason=stale_reason,
        last_run=run.outcome if run else None,
        last_run_at=run.started_at if run else None,
        running_since=journal.running_since,
        snapshot_id=manifest.database_id,
        **(_figures(workspace, fit) if fit else {}),
    )


def _neglect(notes: RegionNotes, now: datetime, overdue_hours: float) -> str | None:
    if notes.checked_at is None:
        return "No run has dealt with it yet."
    for what, time in (("pulled in full", notes.pulled_at), ("checked for a refit", notes.checked_at)):
        if time and (hours := (now - time) / timedelta(hours=1)) > overdue_hours:
            return f"It is overdue: it was last {what} {hours:.0f} hours ago."
    if notes.waiting_since and (hours := (now - notes.waiting_since) / timedelta(hours=1)) > overdue_hours:
        return f"It is overdue: it has waited {hours:.0f} hours for a pull to finish."
    return None


def _summary(workspace: Workspace, fit: Attempt) -> Any:
    return msgspec.json.decode((workspace.fits / str(fit.fit_id) / "summary.json").read_bytes())


def _figures(workspace: Workspace, fit: Attempt) -> dict[str, Any]:
    summary = _summary(workspace, fit)
    names = "records verified_records wrong_reports method min_ess max_rhat pareto_k divergences log_loss_gain"
    return {"fit_id": fit.fit_id, "fitted_at": fit.made_at} | {name: summary[name] for name in names.split()}
