"""Passing a Parquet file through an edit, a part at a time. A file that the edit would not change is left alone."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

import polars as pl
import pyarrow.parquet as pq

from idtrail.store.transaction import ROW_GROUP_ROWS


class Edit(Protocol):
    @property
    def reads(self) -> Sequence[str]:
        """The columns from which it can tell whether it would change a table."""

    def __call__(self, rows: pl.DataFrame) -> pl.DataFrame: ...


def rewrite(source: Path, target: Path, edits: Sequence[Edit]) -> int | None:
    """Return how many rows `target` was given, or None if there was nothing to change and it was not written."""
    needed = [edit for edit in edits if any(not edit(rows).equals(rows) for rows in parts(source, edit.reads))]
    if not needed:
        return None
    # As Polars has it, in which any column may be null.
    schema, count = pl.DataFrame(pq.read_schema(source).empty_table()).to_arrow().schema, 0
    with pq.ParquetWriter(target, schema, compression="zstd") as writer:
        for rows in parts(source):
            for edit in needed:
                rows = edit(rows)
            if len(rows):
                writer.write_table(rows.to_arrow())
            count += len(rows)
    return count


def parts(path: Path, columns: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
    """A file's rows, with those of the columns that it has. If it has none of them, there are no rows."""
    with pq.ParquetFile(path) as file:
        if names := [name for name in file.schema_arrow.names if columns is None or name in columns]:
            yield from map(pl.DataFrame, file.iter_batches(ROW_GROUP_ROWS, columns=names))
