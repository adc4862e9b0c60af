"""How a kind of stored fact is declared."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

TIME = pl.Datetime("us", "UTC")


@dataclass(frozen=True)
class Kind:
    name: str
    columns: dict[str, Any]
    key: tuple[str, ...] = ()
    # SQL that puts a key's newest version first.
    newest_first: str = "updated_at desc nulls last, fetched_at desc nulls last"
    # Pseudonyms differ between workspaces, so they must not decide a tie. SQL to hash in their place.
    hash_as: dict[str, str] = field(default_factory=dict)
    # Columns that say when or how a version came, and not what it holds.
    provenance: tuple[str, ...] = ("fetched_at", "is_imported")
    # Columns that the source moves on with no other change. Compaction keeps the latest of such copies.
    restamped: tuple[str, ...] = ()
    # Bookkeeping, of which compaction keeps only the newest version.
    keeps_versions: bool = True
    # Whether new rows call for linking again.
    is_linked: bool = True

    @property
    def content(self) -> list[str]:
        return [name for name in self.columns if name not in self.provenance]

    def conform(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows with exactly this kind's columns. Those that a source lacks are null."""
        if unknown := set(rows.columns) - set(self.columns):
            raise ValueError(f"{self.name} has no column {min(unknown)}")
        return rows.with_columns(pl.lit(None).alias(name) for name in self.columns if name not in rows).select(
            pl.col(name).cast(dtype) for name, dtype in self.columns.items()
        )
