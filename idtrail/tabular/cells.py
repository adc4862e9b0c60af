"""Text cells as numbers, flags and times, in the spellings that spreadsheets and R leave them in.

Each gives null for a cell that it cannot read, so that a caller can tell those from empty ones.
"""

from datetime import UTC, datetime

import polars as pl

from idtrail.errors import InputError

_ISO_TIME = (
    r"^(?<date>\d{4}-\d\d-\d\d)(?:[T ](?<minute>\d\d:\d\d)(?<second>:\d\d(?:\.\d+)?)?)?"
    r" ?(?:Z|UTC|GMT|(?<hours>[+-]\d\d):?(?<minutes>\d\d)?)?$"
)
_LOCAL_TIME = (
    r"^(?<a>[0-9]{1,4})(?:\. |[./ -])(?<b>[0-9]{1,2}|[A-Za-z]{3,9})(?:[.,] |[./ -])(?<c>[0-9]{1,4})\.?"
    r"(?:,? (?<clock>[0-9].*))?$"
)
_NAMED_MONTH_FIRST = r"^([A-Za-z]{3,9})\.? (\d{1,2}),? (\d{4})"
_CLOCK = r"(?i)^(?<h>[0-9]{1,2})[:.](?<m>\d\d)(?:[:.](?<s>\d\d))?\s?(?<half>[ap]m)?"
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
# A spreadsheet saves its own language's words for these in a text file.
_TRUE = "true t yes y 1 1.0 x ja sann sand sant tosi wahr vrai waar verdadero verdadeiro vero prawda"
_FALSE = "false f no n 0 0.0 nei nej nein usann falsk falskt epätosi falsch faux onwaar falso fałsz"
_FLAGS = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys(_FALSE.split(), False)


def identifier(cell: pl.Expr) -> pl.Expr:
    """A positive whole number with all its digits. `3.92E+09` has lost some, and is not read."""
    grouped = cell.str.contains(r"^\d{1,3}([,. \u00a0\u202f']\d{3}){2,}$")
    digits = pl.when(grouped).then(cell.str.replace_all(r"\D", "")).otherwise(cell.str.replace(r"[.,]0{1,2}$", ""))
    value = digits.cast(pl.Int64, strict=False)
    return pl.when(value > 0).then(value)


def number(cell: pl.Expr) -> pl.Expr:
    """A finite number with a decimal point or a decimal comma."""
    value = cell.str.replace_many([",", "\u2212", "\u2013", "\u00a0", "\u202f"], [".", "-", "-", "", ""]).cast(
        pl.Float64, strict=False
    )
    return pl.when(value.is_finite()).then(value)


def metres(cell: pl.Expr) -> pl.Expr:
    """A distance. Nobody measures one to the millimetre, so the comma in `27,400` marks thousands."""
    is_grouped = cell.str.contains(r"^[1-9]\d{0,2}(,\d{3})+(\.\d+)?$")
    return number(pl.when(is_grouped).then(cell.str.replace_all(",", "", literal=True)).otherwise(cell))


def whole_number(cell: pl.Expr) -> pl.Expr:
    """A number that its source never gives with decimals, so that any mark before three digits is for thousands."""
    is_grouped = cell.str.contains(r"^[1-9]\d{0,2}([,. ']\d{3})+$")
    return metres(pl.when(is_grouped).then(cell.str.replace_all(r"\D", "")).otherwise(cell))


def flag(cell: pl.Expr) -> pl.Expr:
    return cell.str.to_lowercase().replace_strict(_FLAGS, default=None, return_dtype=pl.Boolean)


def iso_times(cells: pl.Series) -> pl.Series:
    """ISO 8601 dates or times, of any precision, in UTC. One without an offset is taken as UTC."""
    times = cells.str.to_datetime("%+", time_unit="us", time_zone="UTC", strict=False)
    if times.null_count() == cells.null_count():
        return times
    part = pl.first().str.extract_groups(_ISO_TIME).struct
    defaults = {"minute": "00:00", "second": ":00", "hours": "+00", "minutes": "00"}
    spelt = pl.format("{}T{}{}{}:{}", part["date"], *(part[name].fill_null(text) for name, text in defaults.items()))
    return (
        cells.to_frame()
        .select(spelt.str.to_datetime("%+", time_unit="us", time_zone="UTC", strict=False))
        .to_series()
        .alias(cells.name)
    )


class Calendar:
    """Reads the dates of one file, and remembers whether it puts the day or the month first."""

    def __init__(self, file: object) -> None:
        self._file = file
        # A cell that shows the day first, under True, or the month first.
        self._proofs: dict[bool, str] = {}

    def learn(self, *columns: pl.Series) -> None:
        """Take the order from any cell that can be read only one way."""
        a, b = pl.col("a"), pl.col("b")
        shows = {
            True: (a.is_between(13, 31) | pl.col("is_dotted")) & (b <= 12),
            False: b.is_between(13, 31) & (a <= 12),
        }
        for cells in columns:
            unlike_iso = cells.filter(cells.str.find("-", literal=True).ne_missing(4))
            parts = _local_parts(unlike_iso).filter(~pl.col("year_first") & ~pl.col("is_named"))
            for is_day_first, test in shows.items():
                if len(proofs := parts.filter(test)["cell"]):
                    self._proofs.setdefault(is_day_first, proofs[0])
        if len(self._proofs) > 1:
            raise InputError(
                f'{self._file} has the day first in "{self._proofs[True]}" and the month first in '
                f'"{self._proofs[False]}". Save dates as 2024-12-31.'
            )

    def times(self, cells: pl.Series, *, guess_nothing: bool = False) -> pl.Series:
        """Dates or times in UTC. A cell that could be read two ways is an error, or null with `guess_nothing`."""
        times = iso_times(cells)
        if times.null_count() == cells.null_count():
            return times
        self.learn(cells)
        parts = _local_parts(cells)
        a, b, c, year_first = pl.col("a"), pl.col("b"), pl.col("c"), pl.col("year_first")
        unclear = ~year_first & ~pl.col("is_named") & (a != b) & (not self._proofs)
        if not guess_nothing and len(examples := parts.filter(unclear)["cell"]):
            raise InputError(
                f'{self._file}: "{examples[0]}" in column {cells.name} could have the day or the month first. '
                "Save dates as 2024-12-31."
            )
        day_first = pl.col("is_named") | (True in self._proofs)
        clock = pl.col("clock").str.extract_groups(_CLOCK).struct
        hour, half = clock["h"].cast(pl.Int32), clock["half"].str.to_lowercase()
        spelt = pl.format(
            "{}-{}-{} {}:{}:{}",
            # Spreadsheets read a two-digit year below 30 as this century's.
            pl.when(year_first).then(a).when(c < 30).then(c + 2000).when(c < 100).then(c + 1900).otherwise(c),
            pl.when(year_first | day_first).then(b).otherwise(a),
            pl.when(year_first).then(c).when(day_first).then(a).otherwise(b),
            pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm")).fill_null(0),
            clock["m"].fill_null("0"),
            clock["s"].fill_null("0"),
        ).str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="us", time_zone="UTC", strict=False)
        # A date that has lost its format in a spreadsheet is a count of days.
        days = pl.when(pl.col("cell").str.contains(r"^\d{5}([.,]\d+)?$")).then(number(pl.col("cell")))
        counted = pl.lit(_SPREADSHEET_EPOCH) + pl.duration(seconds=(days * 86_400).round().cast(pl.Int64))
        return times.fill_null(parts.select(pl.when(~unclear).then(spelt).otherwise(counted)).to_series())


def _local_parts(cells: pl.Series) -> pl.DataFrame:
    cell = pl.col("cell")
    part = cell.str.replace(_NAMED_MONTH_FIRST, "${2} ${1} ${3}").str.extract_groups(_LOCAL_TIME).struct
    named = part["b"].str.slice(0, 3).str.to_lowercase().replace_strict(_MONTHS, range(1, 13), default=None)
    return cells.to_frame("cell").with_columns(
        a=part["a"].cast(pl.Int32),
        b=pl.coalesce(part["b"].cast(pl.Int32, strict=False), named),
        c=part["c"].cast(pl.Int32),
        clock=part["clock"],
        year_first=part["a"].str.len_chars() == 4,
        is_named=named.is_not_null(),
        # No common locale writes the month first with dots.
        is_dotted=cell.str.contains(r"^\d{1,2}\. ?\d{1,2}\."),
    )
