"""Giving a record that was later obscured its public point, in every version and table that has the exact one."""

from dataclasses import dataclass
from typing import Self

import duckdb
import polars as pl

from idtrail.database import packaged_sql
from idtrail.store import questions
from idtrail.store.tombstones import among

_POINT = ("latitude", "longitude", "coordinate_uncertainty_m")


@dataclass(frozen=True)
class Obscuring:
    # The rows of later_obscured.sql.
    public: pl.DataFrame
    reads = ("observation_id", "gbif_id", "record_id", "is_obscured", *_POINT, "covariate", "site")

    @classmethod
    def find(cls, db: duckdb.DuckDBPyConnection, region_places: list[int]) -> Self:
        """On a connection that has the stored views and the linking macros."""
        params = {"region_places": region_places, "country_question": questions.country_place("%")}
        return cls(db.sql(packaged_sql(__package__, "later_obscured"), params=params).pl())

    def covers(self, rows: pl.DataFrame) -> pl.Series:
        """Whether each row's `record_id` is that of such a record."""
        by_gbif_id = [f"gbif:{-key}" for key in self.public["point_key"] if key < 0]
        return among(rows["record_id"], [*self.public["record_id"], *by_gbif_id])

    def __call__(self, rows: pl.DataFrame) -> pl.DataFrame:
        if ("covariate" in rows or "site" in rows) and "record_id" in rows:
            return rows.filter(~self.covers(rows))
        if "is_obscured" not in rows or "latitude" not in rows:
            return rows
        key = pl.coalesce("observation_id", -pl.col("gbif_id")) if "gbif_id" in rows else pl.col("observation_id")
        public = rows.select(point_key=key).join(
            self.public.with_columns(is_obscured=True), on="point_key", how="left", maintain_order="left"
        )
        is_exact = public["is_obscured"].is_not_null() & rows["is_obscured"].ne_missing(True)
        if not is_exact.any():
            return rows
        new = {name: pl.lit(public[name]) for name in (*_POINT, "is_obscured")}
        if "place_ids" in rows:
            new["place_ids"] = pl.col("place_ids").list.set_intersection(pl.lit(public["place_ids"])).list.sort()
        return rows.with_columns(
            pl.when(is_exact).then(value).otherwise(name).alias(name) for name, value in new.items()
        )
