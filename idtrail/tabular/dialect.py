"""Finding the encoding, separator and header row of delimited text from its first rows."""

import csv
import io
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import charset_normalizer

from idtrail.errors import InputError
from idtrail.tabular.source import Source

SAMPLE_BYTES = 1 << 20
SAMPLE_ROWS = 60
SEPARATORS = ",;\t|"
ENCODINGS = ["utf_8", "utf_16", "cp1252"]


@dataclass(frozen=True)
class Dialect:
    encoding: str
    separator: str
    columns: list[str]
    # Lines up to and including the header.
    header_lines: int
    header_is_quoted: bool


def find_dialect(source: Source, separators: str = SEPARATORS) -> Dialect:
    encoding, text = decode_head(source)
    candidates = []
    # GBIF separates by tabs and quotes nothing, so there a stray quote would hide the rows after it.
    for separator, quote in [*((each, '"') for each in separators), *[("\t", None)] * ("\t" in separators)]:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, quotechar=quote)
        rows, ends = [], []
        with suppress(csv.Error):  # An unbalanced quote in a value. The rows before it are sample enough.
            for row in islice(reader, SAMPLE_ROWS):
                rows.append(row)
                ends.append(reader.line_num)
        widths = Counter(len(row) for row in rows if _filled(row))
        if widths:
            width = max(widths, key=lambda width: (width > 1, widths[width], width))
            candidates.append(((width > 1, widths[width], width), separator, rows, ends))
    if not candidates:
        fault = "has no header: its first line is far too long" if len(text) > csv.field_size_limit() else "is empty"
        raise InputError(f"{source} {fault}.")
    (*_, width), separator, rows, ends = max(candidates, key=lambda candidate: candidate[0])
    index = header_index(rows, width)
    columns = _padded(rows, index, width) or rows[index]
    if len(columns) > len(rows[index]) and not columns[-1] and rows[index + 1][:1] == ["1"]:
        raise InputError(
            f"{source} has a field more in its rows than in its header, which could be a row number at the start or "
            "an empty field at the end. Give every column a heading."
        )
    line = next(islice(io.StringIO(text, newline=""), ends[index] - 1, None))
    return Dialect(encoding, separator, [name.strip() for name in columns], ends[index], '"' in line)


def decode_head(source: Source) -> tuple[str, str]:
    """The encoding of a text file, and its first lines."""
    head = source.head(SAMPLE_BYTES)
    if len(head) == SAMPLE_BYTES and b"\0" not in head:
        head = head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1] or head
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
        if _padded(rows, index, width) is not None and 2 * _filled(row) > fullest:
            return index
    return 0


def _padded[Cell](rows: Sequence[Sequence[Cell]], index: int, width: int) -> list[Cell | str] | None:
    """A row as a header of the table's width, if it can be one."""
    row, below = rows[index], [each for each in rows[index + 1 :] if len(each) == width]
    if len(row) >= width:
        return [*row]
    if len(row) == width - 1 and below:
        # Some programs end each row with a separator, except the header.
        if not any(each[-1] for each in below):
            return [*row, ""]
        # R's write.table numbers the rows, and gives that column no header.
        if all(str(each[0]).isdigit() for each in below[:3]):
            return ["", *row]
    return None


def _filled(row: Sequence[str | None]) -> int:
    return sum(1 for cell in row if cell and cell.strip())
