"""Typed workbooks, in which numbers stay numbers, identifiers stay text, and no text is run as a formula."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import Any

import polars as pl
import xlsxwriter

from idtrail.errors import InputError
from idtrail.files import replacing

# Excel's limits.
MOST_ROWS, _MOST_LINKS, _LONGEST_SHEET_NAME = 1_048_575, 65_530, 31


@contextmanager
def new_workbook(path: Path) -> Iterator[Any]:
    """Yield a workbook, which is written whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    options = {"constant_memory": True, "remove_timezone": True, "use_zip64": True}
    with replacing(path) as partial, partial.open("wb") as file, xlsxwriter.Workbook(file, options) as workbook:
        yield workbook


def add_sheet(workbook: Any, name: str, table: pl.DataFrame, widths: Sequence[int] = ()) -> Any:
    """A sheet with a fixed header. `table` has no nested columns. One named `link` can be clicked."""
    check_rows(len(table))
    sheet = workbook.add_worksheet(re.sub(r"[\[\]:*?/\\']", " ", name)[:_LONGEST_SHEET_NAME])
    bold = workbook.add_format({"bold": True, "bottom": 1})
    for index, column in enumerate(table.columns):
        sheet.write_string(0, index, column, bold)
        sheet.set_column(index, index, widths[index] if widths else max(len(column) + 3, 19))
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, len(table), table.width - 1)

    # A spreadsheet would round a long id, or show it as 4.9E+09.
    table = table.with_columns((pl.selectors.ends_with("_id") & pl.selectors.integer()).cast(pl.String))
    table = table.with_columns(pl.when(pl.selectors.float().is_finite()).then(pl.selectors.float()))
    writers = [_writer(workbook, sheet, column) for column in table]
    for number, row in enumerate(table.iter_rows(), start=1):
        for index, (value, (write, style)) in enumerate(zip(row, writers, strict=True)):
            if value is not None:
                write(number, index, value, style)
    return sheet


def check_rows(rows: int) -> None:
    if rows > MOST_ROWS:
        raise InputError(f"A sheet holds {MOST_ROWS:,} rows, and this table has {rows:,}. Use .csv or .parquet.")


def add_notes(workbook: Any, notes: Iterable[tuple[str, str]]) -> None:
    sheet = workbook.add_worksheet("Notes")
    sheet.set_column(0, 0, 30, workbook.add_format({"bold": True, "valign": "top", "text_wrap": True}))
    sheet.set_column(1, 1, 110, workbook.add_format({"valign": "top", "text_wrap": True}))
    for number, note in enumerate(notes):
        for index, text in enumerate(note):
            sheet.write_string(number, index, text)


def _writer(workbook: Any, sheet: Any, column: pl.Series) -> tuple[Any, Any]:
    """XlsxWriter's own `write` would take some text for a formula, whatever its options say."""
    if column.dtype == pl.Boolean:
        return sheet.write_boolean, None
    if column.dtype.is_numeric():
        return sheet.write_number, None
    if column.dtype in (pl.Date, pl.Datetime):
        pattern = "yyyy-mm-dd" if column.dtype == pl.Date else "yyyy-mm-dd hh:mm:ss"

        def write_date(row: int, index: int, value: date, style: Any) -> None:
            """Excel has no dates before 1900."""
            if value.year > 1900:
                sheet.write_datetime(row, index, value, style)
            else:
                sheet.write_string(row, index, str(value))

        return write_date, workbook.add_format({"num_format": pattern})
    is_link = column.name == "link" and column.cast(pl.String).str.starts_with("https://").all()
    if is_link and len(column) <= _MOST_LINKS:
        return sheet.write_url, None
    return lambda row, index, value, style: sheet.write_string(row, index, str(value), style), None
