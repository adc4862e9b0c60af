"""DuckDB connections, set up the same way everywhere."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources
from pathlib import Path

import duckdb

from idtrail.errors import WorkspaceError


@contextmanager
def connect(scratch: Path, memory_mb: int) -> Iterator[duckdb.DuckDBPyConnection]:
    """An in-memory connection in UTC that spills into `scratch` and downloads no extension."""
    config: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        "memory_limit": f"{memory_mb}MB",
        "preserve_insertion_order": False,
        "temp_directory": str(scratch / "spill"),
    }
    try:
        with duckdb.connect(config=config) as db:
            db.execute("set TimeZone = 'UTC'; set enable_progress_bar = false")
            yield db
    except (
        duckdb.IOException,
        duckdb.FatalException,
        duckdb.InvalidInputException,
        duckdb.TransactionException,
        duckdb.OutOfMemoryException,
    ) as error:
        cause = " ".join(str(error).split())
        advice = " If that file is damaged, delete it, and the next import or run makes it again." * (
            "current.duckdb" in cause
        )
        raise WorkspaceError(f"The workspace's files could not be read or written: {cause}{advice}") from error


def literal(text: str | Path, *, is_pattern: bool = False) -> str:
    """Text as an SQL string, for the places that take no parameter. File readers take patterns."""
    return "'" + (glob.escape(str(text)) if is_pattern else str(text)).replace("'", "''") + "'"


def packaged_sql(package: str, name: str) -> str:
    return resources.files(package).joinpath(f"{name}.sql").read_text(encoding="utf-8")
