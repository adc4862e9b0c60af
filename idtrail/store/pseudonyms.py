"""Keyed pseudonyms. Without the workspace's key, a pseudonym cannot be tied to a name or a user id."""

import hashlib
from dataclasses import dataclass, field

import polars as pl

from idtrail.store.kinds import PSEUDONYM


@dataclass(frozen=True)
class Pseudonyms:
    key: bytes = field(repr=False)

    def of_user_ids(self, user_ids: pl.Series) -> pl.Series:
        """Pseudonyms of iNaturalist's numeric user ids."""
        return self._of(user_ids, b"user id")

    def of_names(self, names: pl.Series) -> pl.Series:
        """Pseudonyms of people known only by a name or a login."""
        return self._of(names, b"name")

    def _of(self, people: pl.Series, space: bytes) -> pl.Series:
        distinct = people.drop_nulls().unique()
        keyed = hashlib.blake2b(key=self.key, digest_size=8, person=space)

        def pseudonym(person: object) -> int:
            digest = keyed.copy()
            digest.update(str(person).encode())
            return int.from_bytes(digest.digest())

        pseudonyms = pl.Series([pseudonym(person) for person in distinct.to_list()], dtype=PSEUDONYM)
        return people.replace_strict(distinct, pseudonyms, default=None, return_dtype=PSEUDONYM)
