"""Building the database aside, and swapping it in whole."""

import shutil
import uuid
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import polars as pl

from idtrail.database import connect, literal
from idtrail.digest import digest
from idtrail.errors import IdtrailError
from idtrail.files import move_durably
from idtrail.progress import log, progress
from idtrail.sql import Build, sql_version, step_count
from idtrail.steps.link_inputs import LinkInputs, input_files
from idtrail.steps.redacting import Redaction, owes_erasure, redacting
from idtrail.steps.status import RegionStatus, read_status, status_table, why_stale
from idtrail.store.compaction import compact
from idtrail.store.kinds import CHANGES
from idtrail.store.manifest import Attempt, Manifest
from idtrail.store.reading import MIN_MEMORY_MB, reading
from idtrail.store.transaction import Transaction, transaction
from idtrail.workspace import Workspace


def publish(workspace: Workspace | str | Path = ".") -> bool:
    """Bring the database up to date with the stored facts, settings and fits. Return whether it was rebuilt."""
    workspace = Workspace.open(workspace)
    input_files(workspace)
    with transaction(workspace) as staged:
        return commit_and_publish(staged)


def publish_status(workspace: Workspace, status: list[RegionStatus]) -> bool:
    """Put this status, and any new fits, in the database that there is. Nothing is linked."""
    if not workspace.own_database_path.exists():
        return False
    with transaction(workspace) as staged:
        return commit_and_publish(staged, status)


def commit_and_publish(staged: Transaction, final_status: list[RegionStatus] | None = None) -> bool:
    """Commit staged rows together with a database that shows them. If building fails, nothing changes.

    Returns whether more than the status changed. Only a run's final status is worth a new database by itself.
    """
    workspace = staged.workspace
    with workspace.lock("publish"):
        _finish_swap(workspace)
        workspace.sweep()
        with ExitStack() as stack:
            is_due = final_status is None and _may_need_redaction(workspace, staged.preview())
            redaction = stack.enter_context(redacting(staged)) if is_due else None
            has_news = _build_and_commit(staged, final_status, redaction)
        if has_news or final_status:
            compact(workspace)
    if redaction and redaction.has_rewritten and workspace.report_path.exists():
        _write_report_again(workspace)
    return has_news


def _may_need_redaction(workspace: Workspace, manifest: Manifest) -> bool:
    is_new = _link_fingerprint(workspace, manifest.revision) != manifest.linked_from
    return is_new or manifest.is_redaction_put_off or owes_erasure(manifest)


def _write_report_again(workspace: Workspace) -> None:
    # The report publishes first, so it cannot be imported before this module is.
    from idtrail.steps.outputs import report

    try:
        report(workspace)
    except IdtrailError as error:
        log.warning("The report could not be written again. %s", error)


def _build_and_commit(
    staged: Transaction, final_status: list[RegionStatus] | None, redaction: Redaction | None
) -> bool:
    workspace = staged.workspace
    manifest = staged.preview()
    has_database = workspace.own_database_path.exists()
    linked_from = _link_fingerprint(workspace, manifest.revision) if final_status is None else manifest.linked_from
    # A database keeps deleted rows in its free blocks, so after a redaction it is built from nothing.
    is_redacted = bool(redaction and (redaction.has_rewritten or redaction.erasure))
    must_link = not has_database or linked_from != manifest.linked_from or is_redacted
    published = published_fits(workspace, manifest)
    status = final_status or read_status(workspace)
    fit_rows = sum(batch.rows for batch in manifest.batches if batch.kind == "fits")
    fitted_from = digest([list(published.items()), fit_rows])
    has_news = must_link or fitted_from != manifest.fitted_from
    if not has_news and not final_status:
        return False

    built, database_id = staged.scratch / "built.duckdb", uuid.uuid4().hex
    if not must_link:
        shutil.copyfile(workspace.own_database_path, built)
    with reading(workspace, manifest, staged.scratch) as db:
        build, inputs = Build(db, built), LinkInputs(workspace, db, staged.scratch)
        erased = redaction.record_ids if redaction else ()
        inputs.define("erased_records", [(each,) for each in erased], record_id=pl.String)
        changes = _link(build, inputs, db, staged, manifest) if must_link else 0
        inputs.define("region_status", status_table(status).with_columns(snapshot_id=pl.lit(database_id)))
        if has_news:
            inputs.define_fits(published)
            build.run("fits", lambda _: None)
        build.run("status", lambda _: None)
        build.close()

    move_durably(built, _pending(workspace, database_id))
    try:
        # Copied now, so that a full disk is met before anything has changed.
        copy = Path(shutil.copy2(_pending(workspace, database_id), staged.scratch / "copy.duckdb"))
        with staged.committing() as latest:
            latest.database_id, latest.linked_from, latest.fitted_from = (
                database_id,
                linked_from,
                fitted_from,
            )
            latest.refreshes += bool(changes)
            if redaction:
                redaction.note(latest)
    except BaseException:
        _finish_swap(workspace)
        raise
    _finish_swap(workspace, copy)
    return has_news


def published_fits(workspace: Workspace, manifest: Manifest) -> dict[Attempt, str | None]:
    """The latest good fit of each study, region and analysis that the settings still name, and why it is stale."""
    studies, journal = workspace.settings.studies, workspace.journal()
    return {
        fit: why_stale(journal.of(study, region), analysis)
        for (study, region, analysis), fit in manifest.good_fits().items()
        if study in studies and region in studies[study].regions and analysis in studies[study].analyses
    }


def _link(
    build: Build, inputs: LinkInputs, db: duckdb.DuckDBPyConnection, staged: Transaction, manifest: Manifest
) -> int:
    """Link the records, stage what changed since the last database, and return how many changes there are."""
    previous = staged.workspace.own_database_path
    refresh = [(manifest.refreshes + 1, datetime.now(UTC))]
    if previous.exists():
        build.compare_with(previous)
    elif manifest.refreshes:
        refresh = []  # With the last database lost, nothing can be said of what changed.
    inputs.define("this_refresh", refresh, refresh=pl.Int32, refreshed_at=CHANGES.columns["refreshed_at"])
    inputs.define_settings()
    with progress("Linking", step_count("records", "studies"), "steps") as advance:
        build.run("records", advance)
        inputs.define_geography()
        build.run("studies", advance)
    path = staged.new_file(CHANGES)
    [(changes,)] = db.execute(f"copy new_changes to {literal(path)} (format parquet, compression zstd)").fetchall()
    staged.add_file(CHANGES, path, changes)
    return int(changes)


def _link_fingerprint(workspace: Workspace, revision: int) -> str:
    files = {
        name: path.exists() and (path.stat().st_size, path.stat().st_mtime_ns)
        for name, path in input_files(workspace).items()
    }
    settings = workspace.settings.model_dump(mode="json", include={"regions", "covariates", "studies", "privacy"})
    return digest([revision, settings, files, sql_version()])


def _pending(workspace: Workspace, database_id: str | None) -> Path:
    return workspace.own_database_path.with_name(f"{database_id}.pending")


def _finish_swap(workspace: Workspace, copy: Path | None = None) -> None:
    """Put the committed database in place, for idtrail and for analysts. This also completes a killed swap."""
    own, theirs = workspace.own_database_path, workspace.database_path
    if (committed := _pending(workspace, workspace.manifest().database_id)).exists():
        committed.replace(own)
    for abandoned in own.parent.glob("*.pending"):
        abandoned.unlink()
    if not own.exists():
        return
    _block_write_ahead_log(theirs)
    if copy:
        move_durably(copy, theirs)
    elif not theirs.exists() or _stamp(theirs) != _stamp(own):
        with workspace.scratch() as scratch, connect(scratch, MIN_MEMORY_MB) as db:
            # One that does not open must not replace the analysts'.
            db.execute(f"attach {literal(own)} (read_only)")
            move_durably(Path(shutil.copy2(own, scratch)), theirs)


def _stamp(path: Path) -> tuple[int, int]:
    return path.stat().st_size, path.stat().st_mtime_ns


def _block_write_ahead_log(database: Path) -> None:
    """Stop an analyst's writes from being replayed into a later database.

    DuckDB replays whatever log lies beside a database, even one written against the file that was there
    before. With a dangling link in its place, no log can be written, and the analyst's write fails instead.
    """
    log = database.with_name(f"{database.name}.wal")
    if not log.is_symlink():
        log.unlink(missing_ok=True)
        log.symlink_to("read-only/attach-this-database-to-one-of-your-own")
