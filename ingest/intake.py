"""The account of one file's rows: each is kept, or rejected with a reason."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

import polars as pl

from idtrail.store.erasure import Erasure
from idtrail.store.kind import Kind
from idtrail.store.kinds import REJECTED_ROWS, SOURCES
from idtrail.store.pseudonyms import Pseudonyms
from idtrail.tabular.tables import ROW, Table

ERASED = "is of an observer who has been erased"


@dataclass
class Intake:
    name: str
    source_id: str
    pseudonyms: Pseudonyms
    store: Callable[[Kind, pl.DataFrame], None]
    advance: Callable[[int], None]
    format: str = ""
    doi: str | None = None
    # Who is to be refused. A pull has none here, since its mirror sees to that.
    erasure: Erasure | None = None
    rows_kept: int = 0
    rejected: Counter[str] = field(default_factory=Counter)

    def keep(self, kind: Kind, rows: pl.DataFrame, from_rows: int | None = None) -> None:
        """`from_rows` is how many of the file's rows they were made from, if not one each."""
        rows = self._without_erased(rows)
        self.rows_kept += from_rows or len(rows)
        self.advance(from_rows or len(rows))
        self.store(kind, self.erasure(rows) if self.erasure else rows)

    def sift(self, rows: pl.DataFrame, faults: Mapping[str, pl.Expr], stated_id: pl.Expr) -> pl.DataFrame:
        """The rows that have none of the faults. The others are rejected for the first that they have."""
        rows = self._without_erased(rows)
        reason = pl.coalesce(pl.when(fault).then(pl.lit(reason)) for reason, fault in faults.items())
        is_faulty = rows.select(pl.any_horizontal(faults.values()).fill_null(False)).to_series()
        if not is_faulty.any():
            return rows
        self.reject(rows.filter(is_faulty).select(row_number=ROW, stated_id=stated_id, reason=reason))
        return rows.filter(~is_faulty)

    def reject(self, rows: pl.DataFrame) -> None:
        """Record rows by their number, id and reason. Any other text may name people, and is not stored."""
        self.rejected.update(rows["reason"])
        if "stated_id" in rows:
            rows = rows.with_columns(pl.col("stated_id").cast(pl.String).str.extract(r"^(\d[\d.,eE+ -]{0,23})$"))
            rows = self.erasure(rows) if self.erasure else rows
        self.store(REJECTED_ROWS, rows.with_columns(source_id=pl.lit(self.source_id)))

    def reject_malformed(self, table: Table) -> None:
        self.reject(pl.DataFrame(table.malformed, {"row_number": pl.Int64, "reason": pl.String}, orient="row"))

    def close(self) -> None:
        account = {
            "source_id": self.source_id,
            "name": self.name,
            "format": self.format,
            "stored_at": datetime.now(UTC),
            "rows_read": self.rows_kept + self.rejected.total(),
            "rows_kept": self.rows_kept,
            "rows_rejected": self.rejected.total(),
            "doi": self.doi,
        }
        self.store(SOURCES, pl.DataFrame([account]))

    def _without_erased(self, rows: pl.DataFrame) -> pl.DataFrame:
        if not self.erasure:
            return rows
        self.erasure.tombstones.learn(rows)
        if (is_theirs := self.erasure.is_theirs(rows)).any():
            numbers = rows[ROW] if ROW in rows else pl.repeat(None, len(rows), dtype=pl.Int64, eager=True)
            self.reject(pl.DataFrame({"row_number": numbers.filter(is_theirs)}).with_columns(reason=pl.lit(ERASED)))
        return rows.filter(~is_theirs)


def unreadable(cell: str, value: str) -> pl.Expr:
    """Whether a cell holds something from which no value could be read."""
    return pl.col(cell).is_not_null() & pl.col(value).is_null()


def point_faults(latitude_cell: str, longitude_cell: str) -> dict[str, pl.Expr]:
    """Faults of the columns `latitude` and `longitude`, which were read from these cells."""
    return {
        "has coordinates that are not numbers": unreadable(latitude_cell, "latitude")
        | unreadable(longitude_cell, "longitude"),
        "has coordinates out of range (a spreadsheet may have dropped the decimal mark)": (
            (pl.col("latitude").abs() > 90) | (pl.col("longitude").abs() > 180)
        ),
    }
