"""Taking erased people out of a table. Its columns say how, so one rule serves pulls, imports, batches and pins."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import polars as pl

from idtrail.store.kinds import PSEUDONYM
from idtrail.store.tombstones import Tombstones, among


@dataclass(frozen=True)
class Erasure:
    tombstones: Tombstones
    reads = (
        *("observation_id", "gbif_id", "record_id", "observer", "identifier", "identifications"),
        *("scope", "item_id", "stated_id", "trained_on"),
    )

    def __call__(self, rows: pl.DataFrame) -> pl.DataFrame:
        if not self.tombstones or rows.is_empty():
            return rows
        if "item_id" in rows:
            return self._sealed(rows)
        rows = rows.filter(~self.is_theirs(rows))
        ids = self.tombstones.observation_ids
        if "stated_id" in rows:
            digits = rows["stated_id"].str.replace(r"[.,]0+$", "").str.replace_all(r"[., ]", "")
            is_theirs = among(digits, map(str, ids | self.tombstones.gbif_ids))
            rows = rows.with_columns(stated_id=pl.when(~is_theirs).then("stated_id"))
        if "trained_on" in rows:
            is_theirs_too = pl.element().struct["observation_id"].is_in(list(ids))
            rows = rows.with_columns(pl.col("trained_on").list.filter(~is_theirs_too))
        if "identifier" in rows:
            rows = self._without_published_identifiers(rows)
        return self._without_identifiers(rows) if "identifications" in rows else rows

    def is_theirs(self, rows: pl.DataFrame) -> pl.Series:
        """Whether each row is of an erased person's record."""
        found = pl.repeat(False, len(rows), eager=True)
        if "observation_id" in rows:
            found |= among(rows["observation_id"], self.tombstones.observation_ids)
        if "gbif_id" in rows:
            found |= among(rows["gbif_id"], self.tombstones.gbif_ids)
        if "observer" in rows:
            found |= self.tombstones.is_erased(_as_numbers(rows["observer"]))
        elif "record_id" in rows:
            # Not where there is an observer to go by: some publishers give one key to many people's specimens.
            found |= among(rows["record_id"], self.tombstones.record_ids)
        return found

    def of_cursors(self, cursors: dict[str, Any]) -> dict[str, Any]:
        """A walk may have stopped at an erased record."""
        ids, seal = self.tombstones.observation_ids, self.tombstones.seal
        return {name: with_positions(each, lambda at: seal(at) if at in ids else at) for name, each in cursors.items()}

    def _sealed(self, listings: pl.DataFrame) -> pl.DataFrame:
        """The services still list these records. With their ids sealed, our counts still agree with theirs."""
        tombstones = self.tombstones
        is_theirs = among(listings["observation_id"], tombstones.observation_ids) | (
            listings["scope"].str.starts_with("gbif/") & among(listings["item_id"], tombstones.gbif_ids)
        )
        if not is_theirs.any():
            return listings

        def sealed(ids: pl.Series) -> pl.Series:
            theirs = [tombstones.seal(each) if each and each > 0 else each for each in ids.filter(is_theirs)]
            return ids.clone().scatter(is_theirs.arg_true(), pl.Series(theirs, dtype=pl.Int64))

        return listings.with_columns(sealed(listings["item_id"]), sealed(listings["observation_id"]))

    def _without_identifiers(self, rows: pl.DataFrame) -> pl.DataFrame:
        identifiers = rows["identifications"].list.eval(pl.element().struct["identifier"])
        erased = set(self.tombstones.erased_among(identifiers.explode().drop_nulls().unique().to_list()))
        if not erased:
            return rows
        has_any = identifiers.list.eval(pl.element().is_in(pl.Series(list(erased), dtype=PSEUDONYM).implode()))
        has_any = has_any.list.any().fill_null(False)
        histories = [
            [
                each | {"identifier": self.tombstones.stand_in(each["identifier"], observation_id)}
                if each["identifier"] in erased
                else each
                for each in history
            ]
            for observation_id, history in rows.filter(has_any).select("observation_id", "identifications").iter_rows()
        ]
        column = rows["identifications"]
        both = pl.concat([column, pl.Series(column.name, histories, column.dtype)])
        places = pl.select(pl.when(has_any).then(len(rows) - 1 + has_any.cum_sum()).otherwise(pl.int_range(len(rows))))
        return rows.with_columns(both.gather(places.to_series()))

    def _without_published_identifiers(self, rows: pl.DataFrame) -> pl.DataFrame:
        people = _as_numbers(rows["identifier"])
        is_theirs = self.tombstones.is_erased(people)
        pairs = zip(people.filter(is_theirs), rows["observation_id"].filter(is_theirs), strict=True)
        stand_ins = pl.Series([f"{self.tombstones.stand_in(*pair):016x}" for pair in pairs], dtype=pl.String)
        return rows.with_columns(rows["identifier"].clone().scatter(is_theirs.arg_true(), stand_ins))


def with_positions(cursor: dict[str, Any], edit: Callable[[int], int]) -> dict[str, Any]:
    return {field: edit(value) if field.endswith("position") else value for field, value in cursor.items()}


def _as_numbers(people: pl.Series) -> pl.Series:
    """The published tables spell pseudonyms in hexadecimal."""
    return people.str.to_integer(base=16, dtype=PSEUDONYM) if people.dtype == pl.String else people
