"""Merging small batches, so that years of nightly pulls leave few files. No version of a record is lost."""

import math
from collections import defaultdict
from contextlib import suppress

from filelock import Timeout

from idtrail.database import literal
from idtrail.store.kind import Kind
from idtrail.store.kinds import KINDS
from idtrail.store.manifest import Batch
from idtrail.store.reading import newest, reading, scan
from idtrail.store.transaction import ROW_GROUP_ROWS, transaction
from idtrail.workspace import Workspace

# Batches of about the same size merge once there are this many, so a row is rewritten only a few times.
FAN_IN = 8
SMALL_ROWS = 5_000
# A batch of this many rows is left alone.
FULL_ROWS = 2_000_000


def compact(workspace: Workspace) -> None:
    """Merge what is due. The caller holds the publish lock; a pull that is under way puts this off."""
    if not _due(workspace.manifest().batches):
        return
    with suppress(Timeout), workspace.lock("pull").acquire(blocking=False):
        while groups := _due(workspace.manifest().batches):
            _merge(workspace, groups)


def _due(batches: list[Batch]) -> list[list[Batch]]:
    tiers: dict[tuple[str, int], list[Batch]] = defaultdict(list)
    for batch in batches:
        if batch.rows < FULL_ROWS:
            tiers[batch.kind, int(math.log(max(batch.rows / SMALL_ROWS, 1), FAN_IN))].append(batch)
    return [group[: 8 * FAN_IN] for group in tiers.values() if len(group) >= FAN_IN]


def _merge(workspace: Workspace, groups: list[list[Batch]]) -> None:
    manifest = workspace.manifest()
    with transaction(workspace) as staged, reading(workspace, manifest, staged.scratch) as db:
        for group in groups:
            kind = KINDS[group[0].kind]
            path = staged.new_file(kind)
            rows = _needed(kind, scan([workspace.batches / batch.file for batch in group], kind.columns))
            [(count,)] = db.execute(
                f"copy ({rows}) to {literal(path)} (format parquet, compression zstd, row_group_size {ROW_GROUP_ROWS})"
            ).fetchall()
            staged.add_file(kind, path, count)
        merged = {batch for group in groups for batch in group}
        with staged.committing(is_news=False) as manifest:
            manifest.batches = [batch for batch in manifest.batches if batch not in merged]


def _needed(kind: Kind, rows: str) -> str:
    """SQL for the rows to keep. Of identical copies of a version, the one that would win stands for all."""
    if not kind.key:
        return f"from {rows}"
    if not kind.keeps_versions:
        return f"from {newest(kind, rows)}"
    same = [name for name in kind.columns if name == "is_imported" or name in set(kind.content) - set(kind.restamped)]
    return f"from {newest(kind, rows, of_each=same)}"
