"""One interface to every table format: a header, and chunks of chosen columns as text."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import polars as pl
import pyarrow as pa

from idtrail.ahead import ahead
from idtrail.errors import InputError
from idtrail.tabular.delimited import ROW, Splitter
from idtrail.tabular.dialect import SEPARATORS, find_dialect
from idtrail.tabular.sheets import is_workbook, read_sheet
from idtrail.tabular.source import OLD_EXCEL, PARQUET, ZIP, Source

__all__ = ["CHUNK_ROWS", "ROW", "ParquetTable", "Table", "TextTable", "open_table", "plain"]

CHUNK_ROWS = 50_000
# As many as a spreadsheet has.
MAX_COLUMNS = 16_384
MAX_WHOLE_CELLS = 300_000_000
# R writes NA, which is also Namibia's code: readers of country codes pass `keep_na`.
MISSING = ["", "NA", "N/A", "#N/A", "n/a", "NULL", "null", "NaN", "nan"]
_PARQUET_DAMAGE = (
    *(pa.ArrowException, OSError, UnicodeDecodeError),
    *(pl.exceptions.PolarsError, pl.exceptions.PanicException),
)


def open_table(source: Source) -> Table:
    """The table in a file, whose format is told from its content."""
    magic = source.head(4)
    if magic == PARQUET:
        return ParquetTable(source)
    if magic == OLD_EXCEL or (magic == ZIP and is_workbook(source)):
        return SheetTable(source)
    if magic == ZIP:
        if source.member:
            raise InputError(f"{source} is an archive inside an archive. Unpack the outer one.")
        if len(members := source.members()) != 1:
            raise InputError(f"{source} is an archive of {len(members)} files, not one table.")
        return open_table(members[0])
    return TextTable(source)


def plain(name: str) -> str:
    """A column name without the case, spaces and punctuation in which spellings of it differ."""
    return re.sub(r"[\W_]+", "", name).casefold()


class Table(ABC):
    def __init__(self, source: Source, columns: list[str]) -> None:
        if len(columns) > MAX_COLUMNS:
            raise InputError(f"{source} has {len(columns):,} columns, and a table may have {MAX_COLUMNS:,}.")
        self.source = source
        self.columns = columns
        self._plain_names = [plain(name) for name in columns]
        # Rows that could not be split into these columns, as (row number, reason). Filled while reading.
        self.malformed: list[tuple[int, str]] = []

    def find(self, *spellings: str) -> int | None:
        """The position of the first of these columns that the table has."""
        names = self._plain_names
        for spelling in spellings:
            if names.count(plain(spelling)) > 1:
                raise InputError(f'{self.source} has two columns named "{spelling}". Remove one.')
            if plain(spelling) in names:
                return names.index(plain(spelling))
        return None

    def has(self, *names: str) -> bool:
        return all(plain(name) in self._plain_names for name in names)

    def chunks(self, wanted: Mapping[str, int | None], *, keep_na: str | None = None) -> Iterator[pl.DataFrame]:
        """The columns at these positions under these names, as trimmed text, with `ROW` counting from 1.

        A column without a position is null. Rows in which every wanted column is empty are skipped.
        """
        present = {name: position for name, position in wanted.items() if position is not None}
        absent = [pl.lit(None, pl.String).alias(name) for name in wanted if name not in present]
        self.malformed.clear()
        for raw in ahead(self._read(sorted(set(present.values())))):
            columns = _cleaned(
                pl.DataFrame({name: raw[str(at)] for name, at in present.items()}), keep_na
            ).get_columns()
            chunk = pl.DataFrame(columns).with_columns(*absent, raw[ROW])
            if all(column.has_nulls() for column in columns):
                chunk = chunk.filter(pl.any_horizontal(pl.nth(range(len(columns))).is_not_null()))
            if len(chunk):
                yield chunk

    def whole(self, wanted: Mapping[str, int | None]) -> pl.DataFrame:
        """All the chunks as one frame."""
        self.source.check_size()
        chunks, rows = [pl.DataFrame(schema=dict.fromkeys(wanted, pl.String) | {ROW: pl.Int64})], 0
        for chunk in self.chunks(wanted):
            chunks.append(chunk.select(*chunks[0].columns))
            self._check_cells((rows := rows + len(chunk)) * len(wanted))
        return pl.concat(chunks)

    def refuse_malformed(self) -> None:
        """For a table of which no row may be left out."""
        if self.malformed:
            row, reason = self.malformed[0]
            raise InputError(f"{self.source}: row {row} {reason}.")

    def _check_cells(self, cells: int) -> None:
        if cells > MAX_WHOLE_CELLS:
            raise InputError(
                f"{self.source} has over {MAX_WHOLE_CELLS:,} cells, which is too many to read whole. "
                "Split it, or keep only the columns that are needed."
            )

    @abstractmethod
    def _read(self, positions: list[int]) -> Iterator[pl.DataFrame]:
        """Chunks of text columns that are named by position, with `ROW`."""


class TextTable(Table):
    def __init__(self, source: Source, separators: str = SEPARATORS) -> None:
        self.dialect = find_dialect(source, separators)
        # Set for GBIF's own files, in which a quote is an ordinary character.
        self.quotes_are_text = False
        super().__init__(source, self.dialect.columns)

    def _read(self, positions: list[int]) -> Iterator[pl.DataFrame]:
        frames = []
        for frame in Splitter(self.source, self.dialect, self.quotes_are_text, self.malformed).frames(positions):
            frames.append(frame)
            if sum(map(len, frames)) >= CHUNK_ROWS:
                yield pl.concat(frames, rechunk=True)
                frames = []
        if frames:
            yield pl.concat(frames, rechunk=True)


class ParquetTable(Table):
    def __init__(self, source: Source) -> None:
        from pyarrow import parquet

        self.source = source
        with self._reading():
            # GBIF's snapshots date specimens from before 1677, which nanoseconds cannot hold.
            self._file = parquet.ParquetFile(source.seekable(), coerce_int96_timestamp_unit="us", pre_buffer=False)
            super().__init__(source, self._file.schema_arrow.names)

    def typed(self) -> pl.DataFrame:
        self.source.check_size()
        self._check_cells(self._file.metadata.num_rows * len(self.columns))
        with self._reading():
            return _checked(self._file.read(use_threads=False))

    def _read(self, positions: list[int]) -> Iterator[pl.DataFrame]:
        names, first = {self.columns[position]: str(position) for position in positions}, 1
        with self._reading():
            for batch in self._file.iter_batches(CHUNK_ROWS, columns=list(names), use_threads=False):
                chunk = _checked(batch).rename(names)
                texts = [_as_text(name, dtype) for name, dtype in chunk.schema.items()]
                yield chunk.select(*texts, pl.int_range(first, first + len(chunk)).alias(ROW))
                first += len(chunk)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except _PARQUET_DAMAGE as error:
            cause = str(error).strip().partition("\n")[0]
            raise InputError(f"{self.source} is a truncated or damaged Parquet file ({cause}).") from error


class SheetTable(Table):
    def __init__(self, source: Source) -> None:
        header, self._cells = read_sheet(source)
        super().__init__(source, header)

    def _read(self, positions: list[int]) -> Iterator[pl.DataFrame]:
        columns = (pl.nth(position).alias(str(position)) for position in positions)
        yield self._cells.select(*columns, pl.int_range(1, pl.len() + 1).alias(ROW))


def _checked(rows: pa.Table | pa.RecordBatch) -> pl.DataFrame:
    """Polars trusts Arrow's text to be UTF-8, and Arrow trusts the file."""
    rows.validate(full=True)
    return pl.DataFrame(rows)


def _cleaned(cells: pl.DataFrame, keep_na: str | None) -> pl.DataFrame:
    """Few columns spell a missing value out, and looking is quicker than replacing."""
    cells = cells.select(pl.all().str.strip_chars())
    is_missing = {
        name: pl.col(name).is_in([spelling for spelling in MISSING if (name, spelling) != (keep_na, "NA")])
        for name in cells.columns
    }
    has_any = cells.select(each.any() for each in is_missing.values())
    return cells.with_columns(pl.when(~is_missing[each.name]).then(each.name) for each in has_any if each.item())


def _as_text(name: str, dtype: pl.DataType) -> pl.Expr:
    if isinstance(dtype, pl.List):
        # Snapshots written by Hive wrap each item of a list in a struct.
        item = pl.element().struct[0] if isinstance(dtype.inner, pl.Struct) else pl.element()
        return pl.col(name).list.eval(item.cast(pl.String)).list.join(";")
    return pl.col(name).cast(pl.String)
