"""Finding the table in a workbook."""

import re
from pathlib import Path
from typing import Any

import polars as pl

from idtrail.errors import InputError
from idtrail.tabular.dialect import SAMPLE_ROWS, header_index
from idtrail.tabular.source import ZIP, Source

# A sheet is read as a rectangle, at 32 bytes a cell whether filled or not.
MAX_SHEET_CELLS = 50_000_000
_FILLED_CELL = re.compile(rb'[<:]c [^<>]*?\br="([A-Z]{1,3})(\d{1,10})"[^<>]*(?<!/)>')


def is_workbook(source: Source) -> bool:
    return any(member.member in ("xl/workbook.xml", "content.xml") for member in source.members())


def read_sheet(source: Source) -> tuple[list[str], pl.DataFrame]:
    """The header and the cells below it, of the first sheet that is visible and not empty."""
    import fastexcel

    if source.head(4) == ZIP:
        for part in source.members():
            if "worksheets/" in str(part.member):
                _check_extent(source, part)
    content = source.seekable()
    source.check_size()
    try:
        workbook = fastexcel.read_excel(content.read_bytes() if isinstance(content, Path) else content.getvalue())
        tables = [(name, table) for name in workbook.sheet_names if (table := _table(workbook, name))]
    except fastexcel.FastExcelError as error:
        raise InputError(f"{source} is not a workbook that can be read ({str(error).splitlines()[0]}).") from error
    if not tables:
        raise InputError(f"{source} is empty.")
    (first, (header, cells)), *others = tables
    for name, (other_header, other_cells) in others:
        if other_header == header and len(other_cells):
            raise InputError(
                f'{source} has the same table on the sheets "{first}" and "{name}". '
                "Put the rows on one sheet, or save each sheet as a file."
            )
    return header, cells


def _table(workbook: Any, name: str) -> tuple[list[str], pl.DataFrame] | None:
    sheet = workbook.load_sheet(name, header_row=None, dtypes="string")
    cells = sheet.to_polars()
    if sheet.visible != "visible" or cells.is_empty():
        return None
    index = header_index(cells.head(SAMPLE_ROWS).rows(), cells.width)
    return [(heading or "").strip() for heading in cells.row(index)], cells[index + 1 :]


def _check_extent(workbook: Source, sheet: Source) -> None:
    """One stray value in a far corner would have the reader ask for more memory than there is, and abort."""
    rows, columns, tail = 0, 0, b""
    for block in sheet.utf8_blocks(1 << 20):
        cells = _FILLED_CELL.findall(tail + block)
        tail = block[-200:]
        rows = max([rows, *map(int, {row for _, row in cells})])
        for letters in {letters for letters, _ in cells}:
            columns = max(columns, sum((letter - 64) * 26**place for place, letter in enumerate(letters[::-1])))
        if rows * columns > MAX_SHEET_CELLS:
            raise InputError(
                f"{workbook} has a sheet that reaches row {rows:,} and column {columns:,}, which is over "
                f"{MAX_SHEET_CELLS:,} cells. Delete any stray cells, or save it as CSV."
            )
