"""What is left of erased people: keyed marks by which they, and their records, are known when they come again."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

import polars as pl

from idtrail.store.kinds import PSEUDONYM, TOMBSTONES
from idtrail.store.reading import read_stored
from idtrail.workspace import Workspace

# An observation is `presumed` to be an erased person's by the name on GBIF's copy, and `cleared` once
# iNaturalist shows that it is a namesake's.
type Space = Literal["observation", "presumed", "cleared", "gbif"]

# A `name` was on GBIF's copy of an erased record. It becomes a person's mark unless it is also somebody else's.
_PERSON, _NAME = "person", "name"
# Where each round of the cipher reads and writes: the low 32 bits of an id, and the 31 above them.
_LOW, _HIGH = (0, 2**32 - 1), (32, 2**31 - 1)
_ROUNDS = list(enumerate([(_LOW, _HIGH), (_HIGH, _LOW)] * 4))


class Tombstones:
    """A person's mark is a keyed hash. A record's is its id, sealed, since pulls must count ranges of ids.

    A hash would hide an id no better from whoever has the key, for there are few enough ids to try them all.
    """

    def __init__(self, workspace: Workspace, stored: pl.DataFrame | None = None) -> None:
        self._key = workspace.pseudonym_key()
        self._marks: dict[str, set[int]] = {_PERSON: set(), _NAME: set()}
        self._mark_of: dict[int, int] = {}
        self._ids: defaultdict[str, set[int]] = defaultdict(set)
        self._new: list[tuple[str, int]] = []
        # The keys of other datasets' records, which are free text. They are known only while the records are stored.
        self._met_record_ids: set[str] = set()
        for space, mark in (read_stored(workspace, TOMBSTONES).collect() if stored is None else stored).iter_rows():
            self._marks[space].add(mark) if space in self._marks else self._ids[space].add(self.unseal(mark))

    def __len__(self) -> int:
        return sum(map(len, [*self._marks.values(), *self._ids.values()]))

    @property
    def own_observation_ids(self) -> set[int]:
        """Those that are surely an erased person's."""
        return self._ids["observation"]

    @property
    def observation_ids(self) -> set[int]:
        return self._ids["observation"] | (self._ids["presumed"] - self._ids["cleared"])

    @property
    def gbif_ids(self) -> set[int]:
        return self._ids["gbif"]

    @property
    def record_ids(self) -> set[str]:
        keys = [*(f"inat:{each}" for each in self.observation_ids), *(f"gbif:{each}" for each in self.gbif_ids)]
        return self._met_record_ids.union(keys)

    def erased_among(self, people: Iterable[int]) -> list[int]:
        return [person for person in people if self._mark(person) in self._marks[_PERSON]]

    def is_erased(self, people: pl.Series) -> pl.Series:
        erased = pl.Series(self.erased_among(people.drop_nulls().unique().to_list()), dtype=PSEUDONYM)
        return people.is_in(erased.implode()).fill_null(False)

    def is_anothers(self, people: pl.Series) -> pl.Series:
        return people.is_not_null() & ~self.is_erased(people)

    def add_people(self, people: Iterable[int]) -> None:
        self._add_marks(_PERSON, map(self._mark, people))

    @property
    def has_open_names(self) -> bool:
        return not self._marks[_NAME] <= self._marks[_PERSON]

    def is_open_name(self, people: pl.Series) -> pl.Series:
        marks = self._marks[_NAME] - self._marks[_PERSON]
        return among(people, [each for each in people.drop_nulls().unique() if self._mark(each) in marks])

    def erase_open_names(self, *, but: Iterable[int]) -> None:
        self._add_marks(_PERSON, self._marks[_NAME].difference(map(self._mark, but)))

    def add(self, space: Space, ids: Iterable[int | None]) -> None:
        new = {each for each in ids if each is not None} - self._ids[space]
        self._ids[space] |= new
        self._new += [(space, self.seal(each)) for each in new]

    def learn(self, rows: pl.DataFrame) -> None:
        """Add what these rows tie to an erased person: their new records, and their other ids and pseudonyms."""
        if "observation_id" not in rows:
            return
        ids = rows["observation_id"]
        if "observer" in rows and "record_id" not in rows:
            self.add_people(rows["observer"].filter(among(ids, self.own_observation_ids)).drop_nulls())
            self.add("observation", ids.filter(self.is_erased(rows["observer"])))
            self.add("cleared", ids.filter(among(ids, self._ids["presumed"]) & self.is_anothers(rows["observer"])))
        if "gbif_id" in rows:
            is_theirs = among(ids, self.observation_ids) | among(rows["gbif_id"], self.gbif_ids)
            if "observer" in rows:
                names = rows["observer"].filter(among(ids, self.own_observation_ids)).drop_nulls()
                self._add_marks(_NAME, map(self._mark, names))
                is_theirs |= self.is_erased(rows["observer"])
                self.add("presumed", set(ids.filter(is_theirs)) - self.own_observation_ids)
                self._met_record_ids.update(rows["record_id"].filter(is_theirs & ids.is_null()))
            self.add("gbif", rows["gbif_id"].filter(is_theirs))

    def take_new(self) -> pl.DataFrame:
        """The rows to store for what was added since this was last called. Their order tells nothing."""
        new, self._new = self._new, []
        return pl.DataFrame(sorted(new), TOMBSTONES.columns, orient="row")

    def stand_in(self, person: int, observation_id: int) -> int:
        """A pseudonym for one person on one record, so that their identifications there still count as one vote."""
        return self._hash(b"stand-in", person, observation_id)

    def seal(self, number: int) -> int:
        """An id as a negative number, which only the workspace's key turns back."""
        return -1 - self._feistel(number, _ROUNDS)

    def unseal(self, number: int) -> int:
        """An id that was not sealed is left as it is."""
        return number if number >= 0 else self._feistel(-1 - number, _ROUNDS[::-1])

    def _feistel(self, number: int, rounds: list[tuple[int, tuple[tuple[int, int], tuple[int, int]]]]) -> int:
        for turn, ((read_at, read_mask), (write_at, write_mask)) in rounds:
            number ^= (self._hash(b"seal", turn, number >> read_at & read_mask) & write_mask) << write_at
        return number

    def _add_marks(self, space: str, marks: Iterable[int]) -> None:
        new = set(marks) - self._marks[space] - self._marks[_PERSON]
        self._marks[space] |= new
        self._new += [(space, mark) for mark in new]

    def _mark(self, person: int) -> int:
        if person not in self._mark_of:
            self._mark_of[person] = self._hash(b"tombstone", person) >> 1
        return self._mark_of[person]

    def _hash(self, purpose: bytes, *numbers: int) -> int:
        content = b"".join(number.to_bytes(8) for number in numbers)
        return int.from_bytes(hashlib.blake2b(content, key=self._key, digest_size=8, person=purpose).digest())


def among(column: pl.Series, values: Iterable[object]) -> pl.Series:
    return column.is_in(pl.Series(list(values), dtype=column.dtype).implode()).fill_null(False)
