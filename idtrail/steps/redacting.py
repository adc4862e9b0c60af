"""Redaction: the one way in which anything stored is rewritten. It is part of publishing.

What is to be done follows from the tombstones and the stored versions, and those batches are replaced last, in the
commit that brings the new database. So after a kill, the next publish finds the same work and finishes it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import polars as pl
from filelock import Timeout

from idtrail.database import packaged_sql
from idtrail.files import move_durably
from idtrail.progress import progress
from idtrail.store.erasure import Erasure
from idtrail.store.kind import Kind
from idtrail.store.kinds import KINDS, OBSERVATIONS, OCCURRENCES, REPORTS, TOMBSTONES
from idtrail.store.manifest import Manifest
from idtrail.store.obscuring import Obscuring
from idtrail.store.reading import reading
from idtrail.store.tombstones import Tombstones
from idtrail.store.transaction import Transaction
from idtrail.workspace import Workspace

_REPORT_NOTICE = "<!doctype html><title>idtrail</title><p>This page is out of date. Write it with: idtrail report\n"


@dataclass
class Redaction:
    # A pull that is under way reads the batches, so they cannot be replaced.
    is_put_off: bool = False
    erasure: Erasure | None = None
    has_rewritten: bool = False
    tombstones: int | None = None
    record_ids: set[str] = field(default_factory=set)

    def note(self, manifest: Manifest) -> None:
        """Call in the commit that takes in the rewritten batches."""
        manifest.is_redaction_put_off = self.is_put_off
        if self.erasure:
            manifest.cursors = self.erasure.of_cursors(manifest.cursors)
            manifest.applied_tombstones = self.tombstones or 0


def owes_erasure(manifest: Manifest) -> bool:
    return _tombstone_count(manifest) != manifest.applied_tombstones


@contextmanager
def redacting(staged: Transaction) -> Iterator[Redaction]:
    """Rewrite caches, fits and pins, and stage the batches. The caller holds the publish lock, and commits."""
    try:
        no_pull = staged.workspace.lock("pull").acquire(blocking=False)
    except Timeout:
        no_pull = None
    if no_pull is None:
        yield Redaction(is_put_off=True)
        return
    with no_pull:
        yield _redact(staged)


def follow_links(tombstones: Tombstones, workspace: Workspace, manifest: Manifest) -> None:
    """Add every stored id and pseudonym that the tombstones lead to."""
    known = None
    while known != len(tombstones):
        known = len(tombstones)
        for kind in (OBSERVATIONS, OCCURRENCES, REPORTS):
            for rows in stored_parts(workspace, manifest, kind, ("observation_id", "gbif_id", "record_id", "observer")):
                tombstones.learn(rows)
        if tombstones.has_open_names:
            _settle_names(tombstones, workspace, manifest)


def _settle_names(tombstones: Tombstones, workspace: Workspace, manifest: Manifest) -> None:
    """A name that GBIF has given an erased record is erased too, unless another account's records have it."""
    columns = {name: OCCURRENCES.columns[name] for name in ("observation_id", "observer")}
    copies = stored_parts(workspace, manifest, OCCURRENCES, list(columns))
    named = pl.concat(
        [pl.DataFrame(schema=columns), *(rows.filter(tombstones.is_open_name(rows["observer"])) for rows in copies)]
    )
    shared: set[int] = set()
    for rows in stored_parts(workspace, manifest, OBSERVATIONS, list(columns)):
        others = rows.filter(tombstones.is_anothers(rows["observer"]))
        shared.update(named.join(others, on="observation_id", how="semi")["observer"])
    tombstones.erase_open_names(but=shared)


def stored_parts(
    workspace: Workspace, manifest: Manifest, kind: Kind, columns: Sequence[str] | None = None
) -> Iterator[pl.DataFrame]:
    from idtrail.store.rewriting import parts

    for batch in manifest.batches:
        if batch.kind == kind.name:
            yield from parts(workspace.batches / batch.file, columns)


def _redact(staged: Transaction) -> Redaction:
    workspace, manifest, done = staged.workspace, staged.preview(), Redaction()
    with reading(workspace, manifest, staged.scratch) as db:
        db.execute(packaged_sql("idtrail.sql", "macros"))
        found = Obscuring.find(db, [region.place for region in workspace.settings.regions.values() if region.place])
    obscuring = found if len(found.public) else None
    if owes_erasure(manifest):
        tombstones = Tombstones(workspace, pl.concat(stored_parts(workspace, manifest, TOMBSTONES)))
        follow_links(tombstones, workspace, manifest)
        staged.add(TOMBSTONES, tombstones.take_new())
        done.erasure, done.record_ids = Erasure(tombstones), tombstones.record_ids
        done.tombstones = _tombstone_count(staged.preview())
        _erase_photos(workspace, manifest, done.erasure)
    if done.erasure or obscuring:
        done.has_rewritten = _rewrite_all(staged, manifest, done.erasure, obscuring)
    if done.erasure and done.has_rewritten and workspace.report_path.exists():
        for abandoned in workspace.report_path.parent.glob(".*.partial.*"):
            abandoned.unlink(missing_ok=True)
        workspace.report_path.write_text(_REPORT_NOTICE, encoding="utf-8")
    return done


def _rewrite_all(staged: Transaction, manifest: Manifest, erasure: Erasure | None, obscuring: Obscuring | None) -> bool:
    from idtrail.store.fit_folders import KeptSites, redact_fit
    from idtrail.store.rewriting import rewrite

    workspace, edits = staged.workspace, [edit for edit in (erasure, obscuring) if edit]
    fits = [path.parent for path in workspace.fits.glob("*/records.parquet")]
    fits += [path.parent for path in workspace.pins.glob("*/fits/*/records.parquet")]
    tables, draft = list(workspace.pins.glob("*/tables/*.parquet")), staged.scratch / "redacted.parquet"
    has_rewritten = False
    with progress("Redacting", len(fits) + len(tables) + len(manifest.batches), "files") as advance:
        for folder in fits:
            # A refit that is committed meanwhile may prune the folder.
            with workspace.lock("commit"):
                has_rewritten |= folder.exists() and redact_fit(folder, draft, erasure, obscuring)
            advance(1)
        for table in tables:
            kept_sites = KeptSites(list(table.parent.parent.glob("fits/*")))
            if rewrite(table, draft, [*edits, kept_sites]) is not None:
                move_durably(draft, table)
            advance(1)
        for batch in manifest.batches:
            path = staged.new_file(KINDS[batch.kind])
            if (rows := rewrite(workspace.batches / batch.file, path, edits)) is not None:
                staged.replace(batch, path, rows)
                has_rewritten = True
            advance(1)
    return has_rewritten


def _erase_photos(workspace: Workspace, manifest: Manifest, erasure: Erasure) -> None:
    from idtrail.ingest.vision.cache import FILE, photo_cache

    if (workspace.cache / FILE).exists():
        with photo_cache(workspace.cache) as cache:
            cache.remove(photos_of(workspace, manifest, erasure))


def photos_of(workspace: Workspace, manifest: Manifest, erasure: Erasure) -> set[int]:
    """The ids of the photos that any version of an erased record has."""
    ids = pl.col("photos").explode().struct["photo_id"].drop_nulls()
    return {
        photo_id
        for rows in stored_parts(workspace, manifest, OBSERVATIONS, ("observation_id", "photos"))
        for photo_id in rows.filter(erasure.is_theirs(rows)).select(ids).to_series()
    }


def _tombstone_count(manifest: Manifest) -> int:
    return sum(batch.rows for batch in manifest.batches if batch.kind == TOMBSTONES.name)
