"""Finding the encoding, separator and header row of delimited text from its first rows."""

import csv
import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import charset_normalizer

from idtrail.errors import InputError
from idtrail.tabular.source import Source

SAMPLE_BYTES = 1 << 20
SAMPLE_ROWS = 60
SEPARATORS = ",;\t|"
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
ROW_NAMES = ""


@dataclass(frozen=True)
class Dialect:
    encoding: str
    separator: str
    columns: list[str]
    # Lines up to and including the header.
    header_lines: int
    header_is_quoted: bool


def find_dialect(source: Source) -> Dialect:
    encoding, text = decode_head(source)
    candidates = []
    for separator in SEPARATORS:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
        rows, ends = [], []
        try:
            for row in islice(reader, SAMPLE_ROWS):
                rows.append(row)
                ends.append(reader.line_num)
        except csv.Error:
            pass  # An unbalanced quote in a value. The rows before it are sample enough.
        widths = Counter(len(row) for row in rows if _filled(row))
        if widths:
            width = max(widths, key=lambda width: (width > 1, widths[width], width))
            candidates.append(((width > 1, widths[width], width), separator, rows, ends))
    if not candidates:
        raise InputError(f"{source} is empty.")
    (*_, width), separator, rows, ends = max(candidates, key=lambda candidate: candidate[0])
    index = header_index(rows, width)
    columns = [ROW_NAMES] * (width - len(rows[index]) == 1 and _has_row_names(rows, index)) + rows[index]
    line = next(islice(io.StringIO(text, newline=""), ends[index] - 1, None))
    return Dialect(encoding, separator, [name.strip() for name in columns], ends[index], '"' in line)


def decode_head(source: Source) -> tuple[str, str]:
    """The encoding of a text file, and its first lines."""
    head = source.head(SAMPLE_BYTES)
    if len(head) == SAMPLE_BYTES and b"\0" not in head:
        head = head[: head.rfind(b"\n") + 1]
    matches = charset_normalizer.from_bytes(head, cp_isolation=ENCODINGS, threshold=1)
    # The library can rank Windows-1252 above valid UTF-8 that has few letters beyond ASCII.
    match = next((match for match in matches if match.encoding == "utf_8"), matches.best())
    if match is None or "\0" in str(match):
        raise InputError(f"{source} is not a text file in UTF-8, UTF-16 or Windows-1252.")
    return match.encoding, str(match).removeprefix("\ufeff")


def header_index(rows: Sequence[Sequence[str | None]], width: int) -> int:
    """The first row that is as wide as the table and mostly filled. Titles and notes above it are neither."""
    fullest = max((_filled(row) for row in rows), default=0)
    for index, row in enumerate(rows):
        fits = len(row) >= width or (len(row) == width - 1 and _has_row_names(rows, index))
        if fits and 2 * _filled(row) > fullest:
            return index
    return 0


def _has_row_names(rows: Sequence[Sequence[str | None]], index: int) -> bool:
    """R's write.table numbers the rows, and gives that column no header."""
    below = [row[0] or "" for row in rows[index + 1 : index + 4] if row]
    return bool(below) and all(cell.isdigit() for cell in below)


def _filled(row: Sequence[str | None]) -> int:
    return sum(1 for cell in row if cell and cell.strip())
