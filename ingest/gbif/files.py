"""GBIF's files: Darwin Core archives, simple CSV and Parquet downloads, and cloud snapshots."""

import re
from collections.abc import Iterator

import polars as pl

from idtrail.ingest.gbif.records import TERMS, occurrence_rows
from idtrail.ingest.gbif.titles import titles_beside
from idtrail.ingest.intake import Intake
from idtrail.store.kinds import DATASETS, OCCURRENCES
from idtrail.tabular.cells import Calendar, identifier, number
from idtrail.tabular.source import Source
from idtrail.tabular.tables import ParquetTable, Table, TextTable

_DOI = re.compile(rb"10\.15468/dl\.[a-z0-9]+")


def is_occurrences(table: Table) -> bool:
    """Whether a table is a GBIF download. Its lists of images, and tables of scores, have a gbifID too."""
    marks = ["datasetKey", "decimalLatitude", "taxonKey", "basisOfRecord", "eventDate", "countryCode"]
    return table.has("gbifID") and any(map(table.has, marks))


def find_doi(file: Source) -> str | None:
    """A download's DOI, which a Darwin Core archive has in its metadata and a snapshot in its citation."""
    match = _DOI.search(file.head(1 << 20)) if file.name in ("metadata.xml", "citation.txt") else None
    return match[0].decode() if match else None


def read_occurrences(table: Table, intake: Intake) -> None:
    calendar = Calendar(table.source)
    for terms in term_chunks(table, intake):
        intake.keep(OCCURRENCES, occurrence_rows(terms, intake, calendar))


def term_chunks(table: Table, intake: Intake) -> Iterator[pl.DataFrame]:
    if table.source.name == "occurrence.txt":
        intake.format = "GBIF Darwin Core archive"
        intake.store(DATASETS, titles_beside(table.source))
    else:
        intake.format = "GBIF Parquet" if isinstance(table, ParquetTable) else "GBIF table"
    # GBIF quotes nothing, and a quotation mark can start a value. R quotes everything, the header too.
    # Excel quotes only values with a comma or a quotation mark, and no GBIF value holds a tab.
    if isinstance(table, TextTable) and table.dialect.separator == "\t":
        table.quotes_are_text = not table.dialect.header_is_quoted
    for terms in table.chunks({term: table.find(term) for term in TERMS}, keep_na="countryCode"):
        terms = _undo_resaving(terms)
        yield _without_invented_days(terms) if table.has("year", "month", "day") else terms
    intake.reject_malformed(table)


def _without_invented_days(terms: pl.DataFrame) -> pl.DataFrame:
    """Snapshots and older downloads date a year or a month to its first day. Only the empty `day` tells."""
    if not terms["day"].has_nulls():
        return terms
    event, year, month = pl.col("eventDate"), identifier(pl.col("year")), identifier(pl.col("month"))
    is_invented = pl.col("day").is_null() & year.is_not_null() & event.str.contains(r"^\d{4}-\d\d-\d\d[^/]*$")
    period = pl.concat_str(year.cast(pl.String), month.cast(pl.String).str.zfill(2), separator="-", ignore_nulls=True)
    return terms.with_columns(eventDate=pl.when(is_invented).then(period).otherwise(event))


def _undo_resaving(terms: pl.DataFrame) -> pl.DataFrame:
    quoted = [column.name for column in terms.select(TERMS) if column.str.starts_with('"').any()]
    cell = pl.col(quoted)
    unquoted = cell.str.slice(1).str.head(-1).str.replace_all('""', '"', literal=True)
    terms = terms.with_columns(pl.when(cell.str.contains(r'^"([^"]|"")*"$')).then(unquoted).otherwise(cell))
    if (terms["countryCode"] == "NA").any():
        # NA is Namibia, and also how R writes a missing value. The coordinates tell which.
        latitude, longitude = number(pl.col("decimalLatitude")), number(pl.col("decimalLongitude"))
        in_namibia = (latitude.is_between(-31, -16) & longitude.is_between(8, 26)).fill_null(False)
        terms = terms.with_columns(pl.when(in_namibia | (pl.col("countryCode") != "NA")).then("countryCode"))
    return terms
