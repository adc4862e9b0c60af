"""One interface to every table format: a header, and chunks of chosen columns as text."""

import io
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

import polars as pl
import pyarrow as pa
from pyarrow import csv as arrow_csv

from idtrail.ahead import ahead
from idtrail.errors import InputError
from idtrail.tabular.dialect import SAMPLE_ROWS, find_dialect, header_index
from idtrail.tabular.source import OLD_EXCEL, PARQUET, ZIP, Source

ROW = "__row"
CHUNK_ROWS = 50_000
BLOCK_BYTES = 2 << 20
TAIL_BYTES = 200
# R writes NA, which is also Namibia's code: readers of country codes pass `keep_na`.
MISSING = ["", "NA", "N/A", "#N/A", "n/a", "NULL", "null", "NaN", "nan"]


def open_table(source: Source) -> "Table":
    """The table in a file, whose format is told from its content."""
    magic = source.head(4)
    if magic == PARQUET:
        return ParquetTable(source)
    if magic == OLD_EXCEL or (magic == ZIP and is_workbook(source)):
        return SheetTable(source)
    if magic == ZIP:
        members = [] if source.member else source.members()
        if len(members) != 1:
            raise InputError(f"{source} is an archive of {len(members)} files, not one table.")
        return open_table(members[0])
    return TextTable(source)


def is_workbook(source: Source) -> bool:
    return not source.member and any(m.member in ("xl/workbook.xml", "content.xml") for m in source.members())


def plain(name: str) -> str:
    """A column name without the case, spaces and punctuation in which spellings of it differ."""
    return re.sub(r"[\W_]+", "", name).casefold()


class Table(ABC):
    def __init__(self, source: Source, columns: list[str]) -> None:
        self.source = source
        self.columns = columns
        # Rows that could not be split into these columns, as (row number, reason). Filled while reading.
        self.malformed: list[tuple[int, str]] = []

    def find(self, *spellings: str) -> int | None:
        """The position of the first of these columns that the table has."""
        names = [plain(name) for name in self.columns]
        for spelling in spellings:
            if names.count(plain(spelling)) > 1:
                raise InputError(f'{self.source} has two columns named "{spelling}". Remove one.')
            if plain(spelling) in names:
                return names.index(plain(spelling))
        return None

    def has(self, *names: str) -> bool:
        return {plain(name) for name in names} <= {plain(name) for name in self.columns}

    def chunks(self, wanted: Mapping[str, int | None], *, keep_na: str | None = None) -> Iterator[pl.DataFrame]:
        """The columns at these positions under these names, as trimmed text, with `ROW` counting from 1.

        A column without a position is null. Rows in which every wanted column is empty are skipped.
        """
        present = {name: position for name, position in wanted.items() if position is not None}
        absent = [pl.lit(None, pl.String).alias(name) for name in wanted if name not in present]
        first = 1
        for raw in ahead(self._read(sorted(set(present.values())))):
            numbers = pl.int_range(first, first + len(raw), eager=True)
            first += len(raw)
            if self.malformed:
                # Rows that were set aside keep their numbers.
                skipped = [row - n for n, (row, _) in enumerate(self.malformed)]
                numbers += pl.Series(skipped).search_sorted(numbers, side="right")
            columns = [_cleaned(raw[str(at)], keep_na=name == keep_na).alias(name) for name, at in present.items()]
            chunk = pl.DataFrame(columns).with_columns(*absent, numbers.alias(ROW))
            yield chunk.filter(pl.any_horizontal(pl.col(*present).is_not_null()))

    @abstractmethod
    def _read(self, positions: list[int]) -> Iterator[pl.DataFrame]:
        """Chunks of text columns that are named by position."""


class TextTable(Table):
    def __init__(self, source: Source) -> None:
        self.dialect = find_dialect(source)
        # Set for GBIF's own files, in which a quote is an ordinary character.
        self.quotes_are_text = False
        self._last_set_aside = b""
        super().__init__(source, self.dialect.columns)

    def _read(self, positions: list[int]) -> Iterator[pl.DataFrame]:
        names = [str(position) for position in positions]
        options = {
            "read_options": arrow_csv.ReadOptions(
                column_names=[str(position) for position in range(len(self.columns))],
                skip_rows=self.dialect.header_lines,
                encoding=self.dialect.encoding,
                block_size=BLOCK_BYTES,
                use_threads=False,
            ),
            "parse_options": arrow_csv.ParseOptions(
                delimiter=self.dialect.separator,
                quote_char=False if self.quotes_are_text else '"',
                newlines_in_values=not self.quotes_are_text,
                invalid_row_handler=self._set_aside,
            ),
            "convert_options": arrow_csv.ConvertOptions(
                include_columns=names, column_types=dict.fromkeys(names, pa.string())
            ),
        }
        with self.source.open() as stream:
            watched = _LastBytes(stream)
            batches: list[pa.RecordBatch] = []
            try:
                for batch in arrow_csv.open_csv(watched, **options):
                    batches.append(batch)
                    if sum(map(len, batches)) >= CHUNK_ROWS:
                        yield pl.DataFrame(pa.Table.from_batches(batches).combine_chunks())
                        batches = []
            except (pa.ArrowInvalid, UnicodeDecodeError) as error:
                if "Empty CSV" not in str(error) and "Could not skip" not in str(error):
                    raise self._unreadable(error) from error
            if self._last_set_aside and watched.last.endswith(self._last_set_aside):
                raise InputError(f"{self.source} is truncated: it ends within a row. Download or copy it again.")
            if batches:
                yield pl.DataFrame(pa.Table.from_batches(batches).combine_chunks())

    def _set_aside(self, row: arrow_csv.InvalidRow) -> str:
        if row.text.strip(f' "{self.dialect.separator}'):
            self._last_set_aside = row.text.encode()[-TAIL_BYTES:]
            number = row.number - self.dialect.header_lines
            self.malformed.append((number, f"has {row.actual_columns} fields, and the header {row.expected_columns}"))
        return "skip"

    def _unreadable(self, error: Exception) -> InputError:
        if isinstance(error, UnicodeDecodeError) or "UTF8" in str(error):
            return InputError(f"{self.source} changes its text encoding part-way. Save it as UTF-8.")
        return InputError(
            f"{self.source} has a row of over {BLOCK_BYTES >> 20} MB, or a quotation mark that is never closed."
        )


class _LastBytes(io.RawIOBase):
    """Remembers how a stream ended. A malformed last row with no line end after it was cut off."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.last = b""

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        block = self._stream.read(size)
        self.last = (self.last + block[-TAIL_BYTES:])[-TAIL_BYTES:]
        return block


class ParquetTable(Table):
    def __init__(self, source: Source) -> None:
        from pyarrow import parquet

        try:
            self._file = parquet.ParquetFile(seekable(source))
        except (pa.ArrowInvalid, OSError) as error:
            raise InputError(f"{source} is a truncated or damaged Parquet file ({error}).") from error
        super().__init__(source, self._file.schema_arrow.names)

    def typed(self) -> pl.DataFrame:
        return pl.DataFrame(self._file.read())

    def _read(self, positions: list[int]) -> Iterator[pl.DataFrame]:
        names = {self.columns[position]: str(position) for position in positions}
        for batch in self._file.iter_batches(CHUNK_ROWS, columns=list(names)):
            chunk = pl.DataFrame(batch)
            yield chunk.select(_as_text(name, dtype).alias(names[name]) for name, dtype in chunk.schema.items())


class SheetTable(Table):
    """The first sheet of a workbook."""

    def __init__(self, source: Source) -> None:
        import fastexcel

        try:
            with source.open() as stream:
                sheet = fastexcel.read_excel(stream.read()).load_sheet(0, header_row=None, dtypes="string")
        except fastexcel.FastExcelError as error:
            raise InputError(f"{source} is not a workbook that can be read ({str(error).splitlines()[0]}).") from error
        cells = sheet.to_polars()
        if cells.is_empty():
            raise InputError(f"{source}: the first sheet is empty.")
        index = header_index(cells.head(SAMPLE_ROWS).rows(), cells.width)
        self._cells = cells[index + 1 :]
        super().__init__(source, [(name or "").strip() for name in cells.row(index)])

    def _read(self, positions: list[int]) -> Iterator[pl.DataFrame]:
        yield self._cells.select(pl.nth(position).alias(str(position)) for position in positions)


def _cleaned(cells: pl.Series, *, keep_na: bool) -> pl.Series:
    """Few columns have anything to trim, and looking is quicker than trimming."""
    if any(cells.str.starts_with(space).any() or cells.str.ends_with(space).any() for space in " \u00a0"):
        cells = cells.str.strip_chars()
    is_missing = cells.is_in([spelling for spelling in MISSING if not (keep_na and spelling == "NA")])
    return cells.set(is_missing.fill_null(False), None) if is_missing.any() else cells


def seekable(source: Source) -> Path | io.BytesIO:
    if source.member is None and source.path.suffix != ".gz":
        return source.path
    with source.open() as stream:
        return io.BytesIO(stream.read())


def _as_text(name: str, dtype: pl.DataType) -> pl.Expr:
    if isinstance(dtype, pl.List):
        # Snapshots written by Hive wrap each item of a list in a struct.
        item = pl.element().struct[0] if isinstance(dtype.inner, pl.Struct) else pl.element()
        return pl.col(name).list.eval(item.cast(pl.String)).list.join(";")
    return pl.col(name).cast(pl.String)
