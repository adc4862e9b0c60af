"""A centre's lists of names: its sensitive species, and what species are called in its language."""

import re
from pathlib import Path

import polars as pl

from idtrail.errors import SettingsError
from idtrail.ingest.own_tables.columns import listed, taxon_name
from idtrail.tabular.source import Source
from idtrail.tabular.tables import Table, TextTable, open_table

_SCIENTIFIC = ("scientific_name", "latin_name", "taxon_name", "species", "taxon", "name")
_LOCAL = ("local_name", "vernacular_name", "common_name")


def read_name_list(path: Path) -> list[str]:
    """The names in a table's column of scientific names, or in a plain list with or without a heading."""
    table = open_table(Source(path))
    if isinstance(table, TextTable) and table.dialect.separator == "," and table.find(*_SCIENTIFIC) is None:
        # A plain list has commas too, in such names as "Larus canus Linnaeus, 1758".
        lines = TextTable(table.source, separators="\t")
        if not any(re.search(r",(?!\s?\d{4})", name) for name in _plain_list(lines)):
            table = lines
    is_plain = len(table.columns) == 1
    names = _plain_list(table) if is_plain else _columns(table, name=_find(table, _SCIENTIFIC))["name"].to_list()
    return sorted(pl.select(taxon_name(pl.lit(pl.Series(names, dtype=pl.String)))).to_series().drop_nulls().unique())


def read_local_names(path: Path) -> dict[str, str]:
    table = open_table(Source(path))
    names = _columns(table, name=_find(table, _SCIENTIFIC), local=_find(table, _LOCAL))
    return dict(names.select(taxon_name(pl.col("name")), "local").drop_nulls().iter_rows())


def _find(table: Table, spellings: tuple[str, ...]) -> int:
    if (position := table.find(*spellings)) is None:
        raise SettingsError(f"{table.source} has no column {spellings[0]}. {listed(table.columns)}")
    return position


def _plain_list(table: Table) -> list[str]:
    return [table.columns[0], *_columns(table, name=0)["name"]]


def _columns(table: Table, **positions: int) -> pl.DataFrame:
    names = table.whole(positions)
    # A row that was skipped would leave a species unprotected.
    table.refuse_malformed()
    return names
