"""Running this package's queries on the published tables."""

from typing import cast

import duckdb
import polars as pl

from idtrail.database import packaged_sql

type Database = duckdb.DuckDBPyConnection


def ask(db: Database, name: str, **params: object) -> pl.DataFrame:
    """The rows of `queries/NAME.sql`."""
    return rows(db, packaged_sql("idtrail.reporting", f"queries/{name}"), **params)


def define(db: Database, name: str) -> None:
    """Keep the rows of `queries/NAME.sql` as a temporary table of that name, for other queries to read."""
    db.execute(f"create temp table if not exists {name} as {packaged_sql('idtrail.reporting', f'queries/{name}')}")


def rows(db: Database, sql: str, **params: object) -> pl.DataFrame:
    return cast("pl.DataFrame", db.sql(sql, params=params or None).pl())


def link(record: str) -> str:
    """SQL for the address of the page of a row of `verifications`."""
    return (
        f"coalesce('https://www.inaturalist.org/observations/' || {record}.observation_id, "
        f"'https://www.gbif.org/occurrence/' || {record}.gbif_id)"
    )
