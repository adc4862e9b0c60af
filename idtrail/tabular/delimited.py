"""Splitting delimited text into rows and fields, a block at a time.

The blocks are cut here, and not by Arrow's streaming reader. That one calls back into Python from a thread of its
own, which aborts a process that is exiting, and it lets an unclosed quote swallow the rest of the file.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import polars as pl
import pyarrow as pa
from pyarrow import csv as arrow_csv

from idtrail.ahead import ahead
from idtrail.errors import InputError
from idtrail.tabular.dialect import Dialect
from idtrail.tabular.source import Source

ROW = "__row"
# Of a wide table, smaller blocks have too few rows to pay for a call. Larger ones gain nothing.
BLOCK_BYTES = 6 << 20
MAX_ROW_BYTES = 8 << 20


@dataclass
class Splitter:
    source: Source
    dialect: Dialect
    quotes_are_text: bool
    # Gains each row that has not the header's number of fields, as (row number, reason).
    malformed: list[tuple[int, str]]
    _rows_read: int = field(default=0, init=False)

    def frames(self, positions: list[int]) -> Iterator[pl.DataFrame]:
        """The fields at these positions, as columns named by position, and `ROW`."""
        rest = b""
        try:
            for number, block in enumerate(ahead(self.source.utf8_blocks(BLOCK_BYTES, self.dialect.encoding))):
                text = rest + block if number else _below(block, self.dialect.header_lines)
                end = self._last_row_end(text)
                rest = text[end:]
                yield from self._split(text[:end], positions)
                if len(rest) > MAX_ROW_BYTES:
                    raise self._unending(f"is over {MAX_ROW_BYTES >> 20} MB long, or opens")
            if self._last_row_end(rest + b"\n") <= len(rest):
                raise self._unending("is truncated, or opens")
            known = len(self.malformed)
            yield from self._split(rest, positions)
            if len(self.malformed) > known:
                raise InputError(
                    f"{self.source} is truncated, or its last row {self.malformed[-1][1]}. "
                    "Download or copy it again, or mend that row."
                )
        except (pa.ArrowInvalid, UnicodeError) as error:
            raise InputError(f"{self.source} changes its text encoding part-way. Save it as UTF-8.") from error

    def _last_row_end(self, text: bytes) -> int:
        end = max(line_feed := text.rfind(b"\n"), text.rfind(b"\r", line_feed + 1)) + 1
        if not self._is_quoted(text):
            return end
        stops = re.escape(self.dialect.separator) + r"\r\n"
        # A quote counts only at the start of a field. If its field has a line break, the field must end with it.
        quoted = rf'(?<=[^{stops}])"|"(?:[^"]++|"")*+"(?![^{stops}])|"(?:[^"\r\n]++|"")*+"'
        # Passing over line breaks is ten times as fast, and tells whether the last of them ends a row.
        if _matched(rf'(?:[^"]++|{quoted})*+', text, end) == end:
            return end
        return _matched(rf'(?:(?:[^"\r\n]++|{quoted})*+[\r\n])*+', text, end)

    def _split(self, text: bytes, positions: list[int]) -> Iterator[pl.DataFrame]:
        if text and not text.isspace():
            rows = self._split_regular(text, positions)
            rows, skipped = self._split_any(text, positions) if rows is None else (rows, [])
            first = self._rows_read + 1
            self._rows_read += len(rows) + len(skipped)
            numbers = np.delete(np.arange(first, self._rows_read + 1), skipped)
            yield rows.with_columns(pl.Series(ROW, numbers))

    def _split_regular(self, text: bytes, positions: list[int]) -> pl.DataFrame | None:
        """Polars is twice as fast on a block of a wide table, but does not count the fields that it skips."""
        width, separator = len(self.dialect.columns), self.dialect.separator
        if width > 1 and not self._is_quoted(text) and b"\r" not in text and _is_regular(text, separator, width):
            with suppress(pl.exceptions.PolarsError, OSError):
                rows = pl.read_csv(
                    text, has_header=False, separator=separator, quote_char=None, infer_schema=False, columns=positions
                )
                rows.columns = [str(position) for position in positions]
                return rows
        return None

    def _split_any(self, text: bytes, positions: list[int]) -> tuple[pl.DataFrame, list[int]]:
        """The sound rows, and the places of the others."""
        names, skipped = [str(position) for position in positions], []

        def set_aside(row: arrow_csv.InvalidRow) -> str:
            skipped.append(row.number - 1)
            if row.text.strip(f' "{self.dialect.separator}'):
                reason = f"has {row.actual_columns} fields, and the header {row.expected_columns}"
                self.malformed.append((self._rows_read + row.number, reason))
            return "skip"

        # Arrow's threads get memory of its own, which they can free without Python.
        owned = pa.BufferOutputStream()
        owned.write(text)
        text.decode()  # Arrow would fail to hand a row that is not UTF-8 to `set_aside`.
        rows = arrow_csv.read_csv(
            pa.BufferReader(owned.getvalue()),
            arrow_csv.ReadOptions(
                column_names=list(map(str, range(len(self.dialect.columns)))),
                block_size=len(text) + 1,
                use_threads=False,
            ),
            arrow_csv.ParseOptions(
                delimiter=self.dialect.separator,
                quote_char=not self.quotes_are_text and '"',
                newlines_in_values=not self.quotes_are_text,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(
                include_columns=names, column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        )
        return pl.DataFrame(rows), skipped

    def _is_quoted(self, text: bytes) -> bool:
        return not self.quotes_are_text and b'"' in text

    def _unending(self, fault: str) -> InputError:
        return InputError(
            f"{self.source}: row {self._rows_read + 1:,} {fault} a quotation mark that is never closed. Mend that row."
        )


def _below(text: bytes, lines: int) -> bytes:
    return text[_matched(rf"(?:[^\r\n]*+(?:\r\n?|\n)?){{{lines}}}", text, len(text)) :]


def _matched(pattern: str, text: bytes, end: int) -> int:
    match = re.compile(pattern.encode()).match(text, 0, end)
    return match.end() if match else 0


def _is_regular(text: bytes, separator: str, width: int) -> bool:
    """Whether every line has `width` fields. Each is counted modulo 256, which is quick, and the total exactly."""
    characters = np.frombuffer(text, np.uint8)
    starts = np.append(0, np.flatnonzero(characters[:-1] == ord("\n")) + 1)
    is_separator = characters == ord(separator)
    counts = np.add.reduceat(is_separator.view(np.uint8), starts, dtype=np.uint8)
    return bool((counts == (width - 1) % 256).all()) and np.count_nonzero(is_separator) == len(starts) * (width - 1)
