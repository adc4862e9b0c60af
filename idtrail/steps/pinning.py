"""Keeping the published state under a name."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from idtrail.database import literal
from idtrail.errors import InputError
from idtrail.files import move_durably
from idtrail.progress import progress
from idtrail.sql.descriptions import tables
from idtrail.steps.citing import cite
from idtrail.steps.querying import published_database
from idtrail.store.fit_folders import read_document
from idtrail.store.pins import PIN_FILE, Pin, pin_folder
from idtrail.workspace import Workspace


def pin(name: str, workspace: Workspace | str | Path = ".") -> Pin:
    """Keep the published tables, fits, settings and citation in `pins/<name>/`. It appears whole or not at all."""
    workspace = Workspace.open(workspace)
    folder = pin_folder(workspace, name)
    with workspace.scratch() as scratch:
        draft = scratch / "pin"
        while True:
            _refuse_if_taken(folder)
            cite(workspace, draft)
            with workspace.lock("publish"):
                # If a refresh came in between, the citation is of another state.
                if (snapshot_id := read_document(draft, "manifest")["snapshot"]) == workspace.manifest().database_id:
                    made = Pin(
                        name, datetime.now(UTC), snapshot_id, workspace.settings.simulated, _fill(workspace, draft)
                    )
                    (draft / PIN_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(made)))
                    _refuse_if_taken(folder)
                    move_durably(draft, folder)
                    return made


def _refuse_if_taken(folder: Path) -> None:
    if folder.exists():
        raise InputError(f'There is already a pin "{folder.name}". Choose another name, or delete {folder}.')


def _fill(workspace: Workspace, draft: Path) -> list[str]:
    """Copy the settings, tables and published fits, and return the fits' ids."""
    shutil.copyfile(workspace.settings_path, draft / workspace.settings_path.name)
    (draft / "tables").mkdir()
    with published_database(workspace) as db, progress("Pinning", len(tables()), "tables") as advance:
        for name in tables():
            db.execute(f"copy {name} to {literal(draft / 'tables' / f'{name}.parquet')} (compression zstd)")
            advance(1)
        published = db.sql("select fit_id from fits where is_published order by study, region").fetchall()
    for (fit_id,) in published:
        shutil.copytree(workspace.fits / fit_id, draft / "fits" / fit_id)
    return [fit_id for (fit_id,) in published]
