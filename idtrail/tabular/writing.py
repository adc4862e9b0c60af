"""Writing a table in the format that the file's ending names."""

from collections.abc import Callable
from pathlib import Path

import polars as pl

from idtrail.errors import InputError
from idtrail.files import replacing


def write_table(table: pl.DataFrame, path: Path) -> None:
    """Write a table whole or not at all."""
    writers: dict[str, Callable[[Path], object]] = {
        ".csv": lambda to: for_spreadsheets(table).write_csv(to),
        ".tsv": lambda to: for_spreadsheets(table).write_csv(to, separator="\t"),
        ".parquet": table.write_parquet,
        ".json": table.write_json,
    }
    write = writers.get(path.suffix.lower())
    if write is None:
        raise InputError(f"{path}: the ending picks the format, and must be one of {', '.join(writers)}.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        write(partial)


def for_spreadsheets(table: pl.DataFrame) -> pl.DataFrame:
    """The table with lists spelt out, and an apostrophe before text that a spreadsheet would run."""
    flat = table.with_columns(
        pl.struct(value=name)
        .struct.json_encode()
        .str.slice(len('{"value":'))
        .str.head(-1)
        .replace("null", None)
        .alias(name)
        for name, dtype in table.schema.items()
        if dtype.is_nested()
    )
    return flat.with_columns(pl.col(pl.String).str.replace(r"^([=+\-@\t\r])", "'${1}"))
