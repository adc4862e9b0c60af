"""Staging rows beside the store, and committing them together with the cursors that account for them."""

import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from idtrail.files import move_durably
from idtrail.store.kind import Kind
from idtrail.store.kinds import KINDS
from idtrail.store.manifest import Batch, Manifest
from idtrail.workspace import Workspace

# Rows wait in memory until they fill a batch of about this size.
BATCH_BYTES = 48 << 20
ROW_GROUP_ROWS = 30_000


@contextmanager
def transaction(workspace: Workspace) -> Iterator[Transaction]:
    """Yield a transaction. Whatever it has not committed when the block ends is discarded."""
    with workspace.scratch() as scratch:
        yield Transaction(workspace, scratch)


class Transaction:
    def __init__(self, workspace: Workspace, scratch: Path) -> None:
        self.workspace = workspace
        self.scratch = scratch
        self._waiting: defaultdict[str, list[pl.DataFrame]] = defaultdict(list)
        self._staged: list[Batch] = []
        self._replaced: set[Batch] = set()

    def add(self, kind: Kind, rows: pl.DataFrame) -> None:
        if rows.is_empty():
            return
        waiting = self._waiting[kind.name]
        waiting.append(kind.conform(rows))
        if sum(frame.estimated_size() for frame in waiting) > BATCH_BYTES:
            self._write(kind)

    def new_file(self, kind: Kind) -> Path:
        """Where to write a batch that `add_file` is then told of."""
        return self.scratch / f"{kind.name}-{uuid.uuid4().hex[:12]}.parquet"

    def add_file(self, kind: Kind, path: Path, rows: int) -> None:
        if rows:
            self._staged.append(Batch(kind.name, path.name, rows))

    def replace(self, batch: Batch, path: Path, rows: int) -> None:
        """Put a file in the place of a batch that `preview` named, whether that is committed or staged."""
        self._replaced.add(batch)
        self._staged = [each for each in self._staged if each.file != Path(batch.file).name]
        self.add_file(KINDS[batch.kind], path, rows)

    def preview(self) -> Manifest:
        """The manifest as it would be after a commit now, with staged batches named by their whole path."""
        self._write_waiting()
        manifest = self.workspace.manifest()
        manifest.batches = self._kept(manifest)
        manifest.batches += [Batch(each.kind, str(self.scratch / each.file), each.rows) for each in self._staged]
        manifest.revision += self._has_news()
        return manifest

    @contextmanager
    def committing(self, *, is_news: bool = True) -> Iterator[Manifest]:
        """Commit the rows added so far, together with the edits that the block makes to the manifest."""
        self._write_waiting()
        with self.workspace.committing() as manifest:
            for batch in self._staged:
                move_durably(self.scratch / batch.file, self.workspace.batches / batch.file)
            manifest.batches = self._kept(manifest) + self._staged
            manifest.revision += is_news and self._has_news()
            self._staged = []
            yield manifest

    def _kept(self, manifest: Manifest) -> list[Batch]:
        return [batch for batch in manifest.batches if batch not in self._replaced]

    def _has_news(self) -> bool:
        return any(KINDS[batch.kind].is_linked for batch in self._staged)

    def _write_waiting(self) -> None:
        for name in list(self._waiting):
            self._write(KINDS[name])

    def _write(self, kind: Kind) -> None:
        rows = pl.concat(self._waiting.pop(kind.name))
        path = self.new_file(kind)
        with path.open("wb") as file:
            rows.write_parquet(file, compression_level=1, row_group_size=ROW_GROUP_ROWS)
        self.add_file(kind, path, len(rows))
