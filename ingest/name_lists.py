"""A centre's lists of names: its sensitive species, and what species are called in its language."""

from pathlib import Path

import polars as pl

from idtrail.errors import SettingsError
from idtrail.ingest.own_tables import listed, taxon_name
from idtrail.tabular.source import Source
from idtrail.tabular.tables import Table, open_table

_SCIENTIFIC = ("scientific_name", "latin_name", "taxon_name", "species", "taxon", "name")
_LOCAL = ("local_name", "vernacular_name", "common_name")


def read_name_list(path: Path) -> list[str]:
    """The names in a table's column of scientific names, or in a plain list with or without a heading."""
    table = open_table(Source(path))
    is_plain = len(table.columns) == 1
    names = _columns(table, name=0 if is_plain else _find(table, _SCIENTIFIC))["name"].to_list()
    found = pl.DataFrame({"name": [*names, *table.columns * is_plain]}).select(taxon_name(pl.col("name")))
    return sorted(found["name"].drop_nulls().unique())


def read_local_names(path: Path) -> dict[str, str]:
    table = open_table(Source(path))
    names = _columns(table, name=_find(table, _SCIENTIFIC), local=_find(table, _LOCAL))
    return dict(names.select(taxon_name(pl.col("name")), "local").drop_nulls().iter_rows())


def _find(table: Table, spellings: tuple[str, ...]) -> int:
    if (position := table.find(*spellings)) is None:
        raise SettingsError(f"{table.source} has no column {spellings[0]}. {listed(table.columns)}")
    return position


def _columns(table: Table, **positions: int) -> pl.DataFrame:
    chunks = [chunk.select(list(positions)) for chunk in table.chunks(positions)]
    # A row that was skipped would leave a species unprotected.
    if table.malformed:
        raise SettingsError(f"{table.source}: row {table.malformed[0][0]} {table.malformed[0][1]}.")
    return pl.concat([pl.DataFrame(schema=dict.fromkeys(positions, pl.String)), *chunks])
