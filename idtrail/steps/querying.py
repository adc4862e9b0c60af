"""Querying the published tables through idtrail's own copy, which no analyst's connection can lock."""

import glob
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, cast

import duckdb

from idtrail.database import connect, literal
from idtrail.errors import InputError, WorkspaceError
from idtrail.store.pins import find_pin, pin_folder
from idtrail.workspace import Workspace

if TYPE_CHECKING:
    import polars as pl

MEMORY_MB = 4_000


def query(
    sql: str, workspace: Workspace | str | Path = ".", params: Sequence[object] = (), *, pin: str | None = None
) -> "pl.DataFrame":  # noqa: UP037  Unquoted, it breaks `inspect.signature`.
    """Run a query on the published tables, or on a pin's. `params` fill its `?` marks."""
    with published_database(workspace, pin) as db:
        return cast("pl.DataFrame", rows_of(db, sql, params).pl())


def rows_of(db: duckdb.DuckDBPyConnection, sql: str, params: Sequence[object] = ()) -> duckdb.DuckDBPyRelation:
    rows = db.sql(sql, params=list(params) or None)
    if rows is None:
        raise InputError("The statement gives no rows. Write a query, such as: select * from verifications limit 5")
    return rows


@contextmanager
def published_database(
    workspace: Workspace | str | Path, pin: str | None = None
) -> Iterator[duckdb.DuckDBPyConnection]:
    """A read-only connection. Faults in the SQL that the block runs become an `InputError`."""
    workspace = Workspace.open(workspace)
    if pin is not None:
        find_pin(workspace, pin)
    elif not workspace.own_database_path.exists():
        raise WorkspaceError(f"{workspace.root} has no database yet. Use `idtrail run` or `idtrail import` first.")
    with tempfile.TemporaryDirectory() as scratch, connect(Path(scratch), MEMORY_MB) as db:
        if pin is None:
            db.execute(f"attach {literal(workspace.own_database_path)} as idtrail (read_only); use idtrail")
        else:
            for table in (pin_folder(workspace, pin) / "tables").glob("*.parquet"):
                db.read_parquet(glob.escape(str(table)), hive_partitioning=False).create_view(table.stem)
        db.execute("set preserve_insertion_order = true")
        try:
            yield db
        except duckdb.Error as error:
            raise InputError(str(error)) from error
