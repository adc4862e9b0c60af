"""What people ask of a workspace: a review queue, an export, the report and a citation."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from idtrail.errors import InputError, SettingsError
from idtrail.files import replacing
from idtrail.ingest.own_tables.name_lists import read_local_names
from idtrail.progress import log
from idtrail.reporting.database import Database
from idtrail.reporting.policy import Policy
from idtrail.reporting.privacy import unmet_names
from idtrail.settings.section import suggest
from idtrail.steps import status_text
from idtrail.steps.link_inputs import sensitive_list
from idtrail.steps.publishing import publish
from idtrail.steps.querying import published_database
from idtrail.steps.status import read_status
from idtrail.workspace import Workspace

if TYPE_CHECKING:
    from idtrail.reporting.exports import Exported

CHANGES_SINCE = timedelta(days=7)
NAMES_SHOWN = 5


def review(
    out: str | Path | None = None,
    workspace: Workspace | str | Path = ".",
    *,
    size: int = 50,
    audit_share: float = 0.1,
    region: str | None = None,
    study: str | None = None,
    taxon: str | None = None,
    seed: int | None = None,
) -> pl.DataFrame:
    """The records most worth an expert's time, which are also written to a new workbook if `out` names one.

    The audit is a fresh draw after each import of verdicts, unless `seed` fixes it.
    """
    from idtrail.reporting.queue import review_queue
    from idtrail.reporting.review_workbook import write_review_workbook

    path = None if out is None else Path(out)
    if path and path.suffix.lower() != ".xlsx":
        raise InputError(f"{path}: the queue is a workbook, so its name must end in .xlsx.")
    if path and path.exists():
        raise InputError(f"{path} already exists, and may hold verdicts. Import or remove it, or name another file.")
    with up_to_date(workspace, study, region) as (opened, db):
        if seed is None:
            [(seed,)] = db.sql("select count(*) from sources where format = 'verdicts'").fetchall()
        queue = review_queue(db, size=size, audit_share=audit_share, seed=seed, region=region, study=study, taxon=taxon)
    if path and queue.is_empty():
        among = " among those asked for" * any((region, study, taxon))
        raise InputError(
            f"No record{among} is unverified, disputed or thinly supported, so there is nothing to review."
        )
    if path:
        write_review_workbook(queue, path, is_simulated=opened.settings.simulated)
    return queue


def export(
    table: str,
    out: str | Path,
    workspace: Workspace | str | Path = ".",
    *,
    study: str | None = None,
    region: str | None = None,
    licences: Sequence[str] = (),
    photo_licences: Sequence[str] = (),
    crs: str | None = None,
    internal: bool = False,
) -> "Exported":  # noqa: UP037  Unquoted, it breaks `inspect.signature`.
    """Write a table in the format that `out` ends in. Unless it is `internal`, it is fit to send outside."""
    from idtrail.reporting.exports import Selection, export_table

    with up_to_date(workspace, study, None if region == "all" else region) as (opened, db), opened.scratch() as scratch:
        wanted, policy = Selection(study, region, licences, photo_licences), policy_of(opened)
        exported = export_table(db, table, Path(out), policy, wanted, crs=crs, is_internal=internal, scratch=scratch)
        if not internal and (warning := _unmet_warning(opened, db)):
            exported.warnings.append(warning)
        return exported


def report(workspace: Workspace | str | Path = ".", *, since: datetime | None = None) -> Path:
    """Write the workspace's page, with what has changed `since`: by default, in the last seven days."""
    from idtrail.reporting.report.page import render_page

    with up_to_date(workspace) as (opened, db):
        if warning := _unmet_warning(opened, db):
            log.warning("%s", warning)
        status = read_status(opened)
        page = render_page(
            db,
            policy_of(opened),
            since=since or datetime.now(UTC) - CHANGES_SINCE,
            headline=status_text.headline(status),
            status=[dict(zip(status_text.HEADINGS, status_text.cells(row), strict=True)) for row in status],
        )
    path = opened.report_path
    path.parent.mkdir(exist_ok=True)
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8")
    return path


@contextmanager
def up_to_date(
    workspace: Workspace | str | Path, study: str | None = None, region: str | None = None
) -> Iterator[tuple[Workspace, Database]]:
    """The published tables, linked again first if the settings have changed: the sensitive list may have grown."""
    opened = Workspace.open(workspace)
    for kind, name, known in (("study", study, opened.settings.studies), ("region", region, opened.settings.regions)):
        if name is not None and name not in known:
            raise InputError(f'There is no {kind} "{name}" ({suggest(name, known)})')
    if opened.own_database_path.exists():
        publish(opened)
    with published_database(opened) as db:
        yield opened, db


def policy_of(workspace: Workspace) -> Policy:
    settings, local_names = workspace.settings, {}
    if settings.local_names:
        if not (path := workspace.root / settings.local_names).is_file():
            raise SettingsError(f"local_names: there is no file {path}.")
        local_names = read_local_names(path)
    reach_km = {name: study.grid_reach_km for name, study in settings.studies.items()}
    return Policy(settings.simulated, settings.privacy.grid_degrees, reach_km, local_names)


def _unmet_warning(workspace: Workspace, db: Database) -> str | None:
    if not (unmet := unmet_names(db, sensitive_list(workspace))):
        return None
    return (
        f"No stored taxon goes by {len(unmet):,} of the sensitive names, which may protect nothing: "
        f"{', '.join(unmet[:NAMES_SHOWN])}{', ...' * (len(unmet) > NAMES_SHOWN)}. "
        "Check that each is the scientific name that iNaturalist or GBIF uses."
    )
