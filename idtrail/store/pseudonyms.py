"""Keyed pseudonyms. Without the workspace's key, a pseudonym cannot be tied to a name or a user id."""

import hashlib
import unicodedata

import polars as pl

from idtrail.store.kinds import PSEUDONYM


class Pseudonyms:
    def __init__(self, key: bytes) -> None:
        self._user_ids = _Space(key, b"user id")
        self._names = _Space(key, b"name")

    def of_user_ids(self, user_ids: pl.Series) -> pl.Series:
        """Pseudonyms of iNaturalist's numeric user ids."""
        return self._user_ids.of(user_ids)

    def of_names(self, names: pl.Series) -> pl.Series:
        """Pseudonyms of people known only by a name or a login."""
        return self._names.of(names)


class _Space(dict[object, int | None]):
    """Remembers each person, since the same ones recur throughout a file."""

    def __init__(self, key: bytes, name: bytes) -> None:
        super().__init__({None: None})
        self._keyed = hashlib.blake2b(key=key, digest_size=8, person=name)

    def __missing__(self, person: object) -> int:
        digest = self._keyed.copy()
        digest.update(unicodedata.normalize("NFC", str(person)).encode())
        self[person] = pseudonym = int.from_bytes(digest.digest())
        return pseudonym

    def of(self, people: pl.Series) -> pl.Series:
        return pl.Series(list(map(self.__getitem__, people.to_list())), dtype=PSEUDONYM)
