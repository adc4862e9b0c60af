"""Reading stored facts with DuckDB: every version of a kind, or each key's newest."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from idtrail.database import connect, literal
from idtrail.store.kind import Kind
from idtrail.store.kinds import KINDS
from idtrail.store.manifest import Manifest
from idtrail.workspace import Workspace

_SQL_TYPES: dict[Any, str] = {
    pl.Binary: "blob",
    pl.Boolean: "boolean",
    pl.Date: "date",
    pl.Datetime: "timestamptz",
    pl.Float64: "double",
    pl.Int32: "integer",
    pl.Int64: "bigint",
    pl.String: "varchar",
    pl.UInt64: "ubigint",
}
# DuckDB spills to disk past its limit. It gets the least that keeps a store of that size quick.
MIN_MEMORY_MB, MAX_MEMORY_MB, MEMORY_MB_PER_MILLION_ROWS = 550, 2_800, 500


@contextmanager
def reading(workspace: Workspace, manifest: Manifest, scratch: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection with a view `stored_<kind>` of every version of each kind."""
    rows = sum(batch.rows for batch in manifest.batches if batch.kind in ("observations", "occurrences"))
    memory = min(max(rows * MEMORY_MB_PER_MILLION_ROWS // 1_000_000, MIN_MEMORY_MB), MAX_MEMORY_MB)
    with connect(scratch, memory_mb=memory) as db:
        define_views(db, workspace, manifest)
        yield db


def define_views(
    db: duckdb.DuckDBPyConnection, workspace: Workspace, manifest: Manifest, kinds: Iterable[Kind] = KINDS.values()
) -> None:
    for kind in kinds:
        files = [workspace.batches / batch.file for batch in manifest.batches if batch.kind == kind.name]
        db.execute(f"create or replace temp view stored_{kind.name} as from {scan(files, kind.columns)}")


def read_stored(workspace: Workspace, kind: Kind) -> pl.LazyFrame:
    """Every stored version of a small kind, with no connection."""
    # Under the lock, since compaction may be removing batches.
    with workspace.lock("commit"):
        batches = [batch for batch in workspace.manifest().batches if batch.kind == kind.name]
        files = [(workspace.batches / batch.file).read_bytes() for batch in batches]
    return pl.concat([pl.LazyFrame(schema=kind.columns), *map(pl.scan_parquet, files)])


def scan(files: Iterable[Path], columns: dict[str, Any]) -> str:
    """SQL for the rows of some Parquet files. With no files, it is an empty table with these columns."""
    if paths := ", ".join(literal(file, is_pattern=True) for file in files):
        return f"read_parquet([{paths}], hive_partitioning = false)"
    return empty(columns)


def empty(columns: dict[str, Any]) -> str:
    """SQL for a table with these Polars columns and no rows."""
    nulls = ", ".join(f'null::{sql_type(dtype)} as "{name}"' for name, dtype in columns.items())
    return f"(select {nulls} where false)"


def newest(kind: Kind, versions: str | None = None, of_each: Sequence[str] = ()) -> str:
    """SQL for each key's newest version: by the kind's order, and then by the greatest content hash.

    `of_each` names more columns than the key, to get the newest among the versions that agree in them all.
    """
    versions = versions or f"stored_{kind.name}"
    key = ", ".join(kind.key)
    own_key = ", ".join(f'v."{name}"' for name in of_each or kind.key)
    same_key = " and ".join(f"v.{name} is not distinct from repeated.{name}" for name in kind.key)
    # Most keys have one version. Only the others are sorted and hashed.
    return f"""(
        with repeated as materialized (select {key} from {versions} group by all having count(*) > 1)
        select * from {versions} v anti join repeated on {same_key}
        union all
        select * from {versions} v semi join repeated on {same_key}
        qualify row_number() over (partition by {own_key} order by {order(kind)}) = 1
    )"""


def order(kind: Kind) -> str:
    content = ", ".join(kind.hash_as.get(name, f'"{name}"') for name in kind.content)
    return f"{kind.newest_first}, md5(row({content})::varchar) desc"


def sql_type(dtype: Any) -> str:
    if isinstance(dtype, pl.List):
        return f"{sql_type(dtype.inner)}[]"
    if isinstance(dtype, pl.Struct):
        return f"struct({', '.join(f'{field.name} {sql_type(field.dtype)}' for field in dtype.fields)})"
    return _SQL_TYPES[dtype.base_type()]
