"""What every analysis offers the scheduler: tables in, files out, and no sight of the workspace in between."""

import io
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self

import polars as pl
import xxhash

from idtrail.settings.studies import Analysis
from idtrail.store.results import RESULTS
from idtrail.workspace import Workspace

# Reasons go outside, so a record that has become sensitive is given this one too.
ERASED = "records or points were erased from its fit"
_DIGESTED_ROWS = 100_000


@dataclass(frozen=True)
class Fitted:
    # They become `summary.json`, and the fit's row in `fits`.
    figures: dict[str, Any]
    files: dict[str, bytes]


class Job(Protocol):
    @property
    def records(self) -> pl.DataFrame:
        """One row a record, with at least `record_id`, `reported`, `verified` and `expert`."""

    @classmethod
    def plan(cls, workspace: Workspace, study: str, region: str) -> tuple[Self, dict[str, object]]:
        """The job as of now, and a description of all that decides its results. `data` has the tables' digests."""

    @classmethod
    def from_folder(cls, folder: Path) -> Self:
        """The job that made a fit, less the records that have been erased since."""

    def __call__(self) -> Fitted: ...

    def objection(self, figures: Mapping[str, Any]) -> str | None:
        """Why a fit with these figures may not be published, if it may not."""

    def safer(self) -> Self | None:
        """A second try for a fit that may not be, if there is one."""

    def outside_news(self, folder: Path) -> str | None:
        """A reason to refit that its records do not show. Empty if what it borrows changed too little to be one."""


def digests(**tables: pl.DataFrame) -> dict[str, str]:
    return {name: _digest(table) for name, table in tables.items()}


def _digest(table: pl.DataFrame) -> str:
    hasher = xxhash.xxh3_128(table.clear().write_csv().encode())
    for rows in table.iter_slices(_DIGESTED_ROWS):
        hasher.update(rows.write_csv(include_header=False).encode())
    return hasher.hexdigest()


def stacked(analysis: Analysis, parts: Iterable[Mapping[str, pl.DataFrame]]) -> dict[str, pl.DataFrame]:
    """Each of an analysis's tables, from the parts that have rows for it. A column that a part lacks is null."""
    found = {name: [pl.DataFrame(schema=schema)] for name, schema in RESULTS[analysis].items()}
    for part in parts:
        for name, rows in part.items():
            found[name].append(rows.select(column for column in rows.columns if column in found[name][0]))
    return {name: pl.concat(each, how="diagonal_relaxed") for name, each in found.items()}


def as_files(
    analysis: Analysis, results: Mapping[str, pl.DataFrame], **inputs: pl.DataFrame | None
) -> dict[str, bytes]:
    """Parquet files of the results, in their declared columns, and of the inputs as they are."""
    declared = RESULTS[analysis]
    tables = {
        name: table.select(list(declared[name])).cast(pl.Schema(declared[name])) for name, table in results.items()
    }
    files = {}
    for name, table in (tables | inputs).items():
        if table is not None:
            table.write_parquet(content := io.BytesIO())
            files[f"{name}.parquet"] = content.getvalue()
    return files
