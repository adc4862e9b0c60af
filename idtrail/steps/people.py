"""Finding a person among the stored records, from whatever a centre knows them by."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote

import duckdb
import polars as pl

from idtrail.errors import InputError
from idtrail.store.pseudonyms import Pseudonyms
from idtrail.store.tombstones import Tombstones

_INATURALIST = r"https?://[^/]+/"
_END = r"/?(?:[?#].*)?"
_OBSERVATION = re.compile(rf"(?:inat:|{_INATURALIST}observations/)(\d{{1,18}}){_END}", re.ASCII)
_OCCURRENCE = re.compile(rf"(?:gbif:|https?://[^/]+/(?:[\w-]+/)?occurrence/)(\d{{1,18}}){_END}", re.ASCII)
_PROFILE = re.compile(rf"{_INATURALIST}(?:people|users)/([^/?#]+){_END}")
_DATASET_RECORD = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}:.+")

# Who is behind each observation, as iNaturalist and as GBIF have it, and who has identified it.
_VIEWS = """
    create temp view accounts as select observation_id, observer from stored_observations where observer is not null;
    create temp view names as select observation_id, observer from stored_occurrences where observer is not null;
    create temp view identifiers as
        select observation_id, unnest([i.identifier for i in identifications]) as observer from stored_observations;
"""
_LINKED = """
    select distinct b.observer from {} as a join {} as b using (observation_id)
    where list_contains(?::ubigint[], a.observer)
"""
_NO_MATCH = {
    "user id": "No stored record or identification is by the iNaturalist user with that id. If the number is a "
    "record's, give it as inat:NUMBER or gbif:NUMBER. To keep that user out of later pulls, add --even-if-absent.",
    "name": "No stored record is under that name or login. Logins are not stored for records that came with a "
    "user id, and a name must be spelt as in GBIF's recordedBy. Give the person's user id, or the address "
    "of one of their records. To refuse that name in later GBIF records and exports, add --even-if-absent.",
    "pseudonym": "No stored record or identification has that pseudonym.",
    "record": "That record is not stored here, or its observer is not known. Give another, or the person's user id.",
}


@dataclass
class Person:
    # Pseudonyms of iNaturalist accounts, by user id or login, and of names on GBIF.
    accounts: set[int] = field(default_factory=set)
    names: set[int] = field(default_factory=set)
    # Names that are also another account's.
    shared_names: set[int] = field(default_factory=set)
    observation_ids: set[int] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)


class Finder:
    """No message repeats what it was given, since that may be a name, and messages end up in logs."""

    def __init__(self, db: duckdb.DuckDBPyConnection, pseudonyms: Pseudonyms, tombstones: Tombstones) -> None:
        self._db, self._pseudonyms, self._tombstones = db, pseudonyms, tombstones
        db.execute(_VIEWS)

    def find(self, known_as: Sequence[str], *, even_if_absent: bool) -> Person:
        person = Person()
        misses = {turn: miss for turn, text in enumerate(known_as, 1) if (miss := self._add(person, text.strip()))}
        if len(misses) == len(known_as) and not (even_if_absent and (person.accounts or person.names)):
            advice = dict.fromkeys(_NO_MATCH[miss] for miss in misses.values())
            raise InputError(f"Nothing was erased. {' '.join(advice)}")
        person.notes += [
            f"Argument {turn} matches nothing stored. {_NO_MATCH[miss].split('. ')[0]}."
            for turn, miss in misses.items()
        ]
        if not even_if_absent:
            # A number that matches nothing may be a slip, and would keep out a stranger.
            person.accounts &= self._held(person.accounts, "accounts", "identifiers")
        self._link(person)
        return person

    def _add(self, person: Person, text: str) -> str | None:
        """Return what `text` was taken for, if it matches nothing that is stored or was erased before."""
        if profile := _PROFILE.fullmatch(text):
            text = unquote(profile[1])
        if match := _OBSERVATION.fullmatch(text):
            is_erased = int(match[1]) in self._tombstones.observation_ids
            return None if self._add_record(person, {int(match[1])}, set()) or is_erased else "record"
        if (match := _OCCURRENCE.fullmatch(text)) or _DATASET_RECORD.fullmatch(text):
            column, key = ("gbif_id", int(match[1])) if match else ("record_id", text)
            ids = self._values(f"select observation_id from stored_occurrences where {column} = ?", key)
            names = self._values(f"select observer from stored_occurrences where {column} = ?", key)
            return None if self._add_record(person, ids, names) or key in self._tombstones.gbif_ids else "record"
        if not text or text.startswith(("http://", "https://")):
            raise InputError("Nothing was erased. An address must be that of an observation, occurrence or profile.")
        if re.fullmatch(r"[0-9a-f]{16}", text):
            what, given = "pseudonym", {int(text, 16)}
        elif re.fullmatch(r"[0-9]{1,15}", text):
            what, given = "user id", set(self._pseudonyms.of_user_ids(pl.Series([int(text)])))
            person.accounts |= given
        else:
            # GBIF gives the login of an iNaturalist user who has stated no name.
            what, given = "name", set(self._pseudonyms.of_names(pl.Series([text, text.lower(), f"inat:{text}"])))
            person.names |= given
        accounts, names = self._held(given, "accounts", "identifiers"), self._held(given, "names")
        if what == "name" and accounts and names - self._linked("accounts", "names", self._same_accounts(accounts)):
            raise InputError(
                "Nothing was erased. That is both a login and the name on records that are not known to be that "
                "user's. Give the address of one of the person's records."
            )
        person.accounts |= accounts
        person.names |= names
        return None if accounts or names or self._tombstones.erased_among(given) else what

    def _add_record(self, person: Person, observation_ids: set[int], names: set[int]) -> bool:
        of_record = "select observer from {} where list_contains(?::bigint[], observation_id)"
        accounts = self._values(of_record.format("accounts"), list(observation_ids))
        names |= self._values(of_record.format("names"), list(observation_ids))
        if accounts or names:
            person.accounts |= accounts
            person.names |= names
            person.observation_ids |= observation_ids
        return bool(accounts or names)

    def _link(self, person: Person) -> None:
        if not person.accounts:
            holders = self._linked("names", "accounts", person.names)
            person.accounts = self._same_accounts(set(list(holders)[:1]))
            if holders - person.accounts:
                raise InputError(
                    "Nothing was erased. Several iNaturalist users go by that name. Give the person's user id, or "
                    "the address of one of their records that has been pulled from iNaturalist."
                )
            if holders:
                person.notes.append("An iNaturalist account was taken to be theirs because it goes by the same name.")
        person.accounts = self._same_accounts(person.accounts)
        person.names |= self._linked("accounts", "names", person.accounts)
        person.shared_names = {n for n in person.names if self._linked("names", "accounts", [n]) - person.accounts}
        person.names -= person.shared_names
        if person.shared_names:
            person.notes.append(
                "Another iNaturalist user has the same name. Their records stay, as do any under that name that are "
                "known only from GBIF, until a pull shows whose they are."
            )
        if not person.accounts:
            # With no account to go by, the records under the name are what later tells which account is theirs.
            sql = "select observation_id from names where list_contains(?::ubigint[], observer)"
            person.observation_ids |= self._values(sql, list(person.names))

    def _same_accounts(self, accounts: set[int]) -> set[int]:
        """A user id and the logins that exports give its records are one account."""
        while more := self._linked("accounts", "accounts", accounts) - accounts:
            accounts = accounts | more
        return accounts

    def _linked(self, given: str, wanted: str, people: Collection[int]) -> set[int]:
        return self._values(_LINKED.format(given, wanted), list(people))

    def _held(self, people: set[int], *views: str) -> set[int]:
        sql = "select distinct observer from {} where list_contains($1::ubigint[], observer)"
        return self._values(" union ".join(map(sql.format, views)), list(people))

    def _values(self, sql: str, parameter: object) -> set[int]:
        return {value for (value,) in self._db.execute(sql, [parameter]).fetchall() if value is not None}
