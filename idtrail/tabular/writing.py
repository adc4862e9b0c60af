"""Writing a table in the format that the file's ending names."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from idtrail.errors import InputError
from idtrail.files import replacing

ENDINGS = (".csv", ".tsv", ".parquet", ".json", ".xlsx", ".gpkg")


def write_table(
    table: pl.DataFrame | pl.LazyFrame,
    path: Path,
    *,
    name: str = "",
    crs: str | None = None,
    notes: Sequence[tuple[str, str]] = (),
) -> None:
    """Write a table whole or not at all.

    `name` is the sheet's or the layer's, and `notes` go into the formats that have room for them. With `crs`,
    a GeoPackage is in that coordinate system, and the other formats gain `x` and `y`.
    """
    ending, rows, name = check_ending(path), table.lazy(), name or path.stem
    if crs and ending != ".gpkg":
        from idtrail.tabular.geopackages import with_coordinates

        schema = with_coordinates(pl.DataFrame(schema=rows.collect_schema()), crs).schema
        rows = rows.map_batches(lambda batch: with_coordinates(batch, crs), schema=schema, streamable=True)
    if ending == ".xlsx":
        from idtrail.tabular import workbooks

        with workbooks.new_workbook(path) as workbook:
            workbooks.add_sheet(workbook, name, _flattened(rows).collect())
            if notes:
                workbooks.add_notes(workbook, notes)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        if ending == ".gpkg":
            from idtrail.tabular.geopackages import WGS_84, write_geopackage

            write_geopackage(_flattened(rows).collect(), partial, name, crs or WGS_84, notes)
        elif ending == ".parquet":
            rows.sink_parquet(partial)
        elif ending == ".json":
            rows.collect().write_json(partial)
        else:
            for_spreadsheets(rows).sink_csv(partial, separator="\t" if ending == ".tsv" else ",")


def check_ending(path: Path, rows: int = 0) -> str:
    """The ending, if it names a format, and that format has room for so many rows."""
    if (ending := path.suffix.lower()) not in ENDINGS:
        raise InputError(f"{path}: the ending picks the format, and must be one of {', '.join(ENDINGS)}.")
    if rows and ending == ".xlsx":
        from idtrail.tabular.workbooks import check_rows

        check_rows(rows)
    return ending


def for_spreadsheets[Table: (pl.DataFrame, pl.LazyFrame)](table: Table) -> Table:
    """The table with lists spelt out, and an apostrophe before text that a spreadsheet would run."""
    return _flattened(table).with_columns(pl.col(pl.String).str.replace(r"^([=+\-@\t\r])", "'${1}"))


def _flattened[Table: (pl.DataFrame, pl.LazyFrame)](table: Table) -> Table:
    return table.with_columns(
        pl.struct(value=name)
        .struct.json_encode()
        .str.slice(len('{"value":'))
        .str.head(-1)
        .replace("null", None)
        .alias(name)
        for name, dtype in table.collect_schema().items()
        if dtype.is_nested()
    )
