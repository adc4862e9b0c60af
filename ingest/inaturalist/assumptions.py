"""What a pull assumes of iNaturalist. A sample of corrected records says what each search for them should give."""

from functools import cached_property
from statistics import median_high

import msgspec
import polars as pl

from idtrail.errors import SettingsError
from idtrail.ingest.inaturalist import names, searches
from idtrail.ingest.inaturalist.api import PAGE_SIZE, Api, Page, joined, withdrawn_page
from idtrail.ingest.inaturalist.records import Identification, Observation, Reference, Taxon, observation_rows
from idtrail.ingest.pulling.assumptions import COUNTRY, GROUP, Assumption, InconclusiveError, failing, mismatch
from idtrail.ingest.pulling.http import Params, RefusedError
from idtrail.store.pseudonyms import Pseudonyms

# Records of these years seldom change between two requests.
YEARS = (2020, 2024)
SAMPLE_SIZE = 30
_ABSENT_ID = 2**31 - 2


class _Withdrawal(Identification, gc=False):
    observation: Observation = msgspec.field(default_factory=Observation)


def assumptions(api: Api) -> list[Assumption]:
    probe = _Probe(api)
    return [
        Assumption(
            "names",
            "A search for a name finds the taxon, with its rank and ancestors.",
            "A study's states cannot be resolved, and no pull starts.",
            probe.names,
        ),
        Assumption(
            "places",
            "A search for a country's name finds one place at country level.",
            "A region needs its place id in idtrail.toml.",
            probe.places,
            needs="names",
        ),
        Assumption(
            "withdrawals",
            "Observers' withdrawn identifications can be searched by taxon, place and year, newest first.",
            "Most corrected reports are never found, and error rates come out far too low.",
            probe.withdrawals,
            needs="places",
        ),
        Assumption(
            "withdrawal paging",
            "That search can be cut to a range of ids, and to records now named as something else.",
            "A pull stops, misses corrections or wastes requests once a region has more than a page of them.",
            probe.withdrawal_paging,
            needs="withdrawals",
        ),
        Assumption(
            "ids",
            "Records come by id from API v2, and one that does not exist is left out without an error.",
            "Histories cannot be fetched, or living records are taken for deleted.",
            probe.by_id,
            needs="withdrawals",
        ),
        Assumption(
            "fields",
            "API v2 sends the fields asked for as v1 has them, withdrawn identifications included.",
            "First reports, verdicts or the obscuring of points are stored wrongly.",
            probe.fields,
            needs="ids",
        ),
        Assumption(
            "taxa",
            "Taxa come by id, with their ranks and ancestors.",
            "Lineages are missing, and records come out as undecidable.",
            probe.taxa,
            needs="withdrawals",
        ),
        Assumption(
            "proposals",
            "ident_taxon_id in API v1 finds the records on which anyone currently proposes a taxon.",
            "Disputed records are missed, or other taxa use up the day's requests.",
            probe.proposals,
            needs="withdrawals",
        ),
        Assumption(
            "proposals in v2",
            "API v2 takes ident_taxon_id too.",
            "Pulls search through v1 instead, which gives the same records in far larger replies.",
            probe.proposals_in_v2,
            needs="proposals",
            is_worked_around=True,
        ),
        Assumption(
            "changes",
            "updated_since finds the records that changed at or after a time.",
            "New identifications are missed until a reconciliation, or every pull reads everything again.",
            probe.changes,
            needs="ids",
        ),
        Assumption(
            "walk",
            f"A search by place and years can be walked by rising id, {PAGE_SIZE} records a page.",
            "A pull skips records, takes in those of other places and years, or stops short.",
            probe.walk,
            needs="ids",
        ),
    ]


class _Probe:
    def __init__(self, api: Api) -> None:
        self._api, self._client = api, api.client
        self._group_id = self._place_id = 0
        self._withdrawals: list[_Withdrawal] = []
        self._from_v2: list[Observation] = []

    def names(self) -> str | None:
        found = [taxon for taxon in self._api.search_taxa(GROUP) if taxon.name == GROUP and taxon.is_active]
        if len(found) != 1:
            return f"It found {len(found)} active taxa named {GROUP}."
        self._group_id = found[0].id
        return None if found[0].rank_level and found[0].ancestor_ids else f"{GROUP} has no rank level or no ancestors."

    def places(self) -> str | None:
        try:
            self._place_id = names.country_place(self._api, COUNTRY, COUNTRY)
        except SettingsError as error:
            return str(error).partition(" Add place")[0]
        return None

    def withdrawals(self) -> str | None:
        rows = self._withdrawals = self._find_withdrawals(_Withdrawal, {"d2": f"{YEARS[1]}-12-31"}, 0, None)
        if len(rows) < 3:
            return f"It found {len(rows)}, where there are thousands."
        tests = {
            "are not withdrawn": lambda row: row.current is False,
            "are not the observer's": lambda row: row.user and row.user == row.observation.user,
            "are of other taxa": lambda row: self._group_id in _lineage(row.taxon),
            "are of other places or years": lambda row: self._is_in_scope(row.observation),
        }
        ids = [row.id for row in rows]
        is_sorted = ids == sorted(ids, reverse=True)
        return failing(rows, "identifications", tests) or (None if is_sorted else "They are not in order of id.")

    def withdrawal_paging(self) -> str | None:
        newest, *between, oldest = self._withdrawals
        *_, left_out = self._group_id, *max((_lineage(row.observation.taxon) for row in between), key=len)
        filters = {"d2": f"{YEARS[1]}-12-31", "without_observation_taxon_id": str(left_out)}
        found = self._find_withdrawals(Identification, filters, oldest.id, newest.id)
        expected = {row.id for row in between if left_out not in _lineage(row.observation.taxon)}
        return mismatch(expected, {row.id for row in found})

    def by_id(self) -> str | None:
        [(self._from_v2, _)] = self._api.by_id([*self._sample, _ABSENT_ID])
        return mismatch(set(self._sample), {record.id or 0 for record in self._from_v2})

    def fields(self) -> str | None:
        anyone = Pseudonyms(b"")
        ours, theirs = (
            observation_rows(records, anyone, None)[0]
            for records in (self._from_v2, [self._sample[record.id or 0] for record in self._from_v2])
        )
        # A record may have changed between the two requests, but not most of them.
        is_same_version = ours["updated_at"].eq_missing(theirs["updated_at"])
        if 2 * is_same_version.sum() > len(ours):
            ours, theirs = ours.filter(is_same_version), theirs.filter(is_same_version)
        if differing := [column.name for column in ours if column.to_list() != theirs[column.name].to_list()]:
            return f"They differ in: {', '.join(differing)}."
        lacking = [name for name in ("updated_at", "identifications", "is_obscured") if ours[name].has_nulls()]
        if lacking:
            return f"Both lack: {', '.join(lacking)}."
        is_current = pl.col("identifications").list.eval(pl.element().struct["is_current"])
        return "Histories lack withdrawn identifications." if ours.select(is_current.list.all().any()).item() else None

    def taxa(self) -> str | None:
        embedded = {row.taxon.id: row.taxon for row in self._withdrawals if row.taxon}
        found = [taxon for batch in self._api.taxa(embedded) for taxon in batch]
        # A retired taxon can keep an older lineage, so only what a pull relies on is asked for.
        tests = {
            "have no name or rank level": lambda taxon: taxon.name and taxon.rank_level,
            f"do not lie in {GROUP}": lambda taxon: not taxon.is_active or self._group_id in _lineage(taxon),
        }
        return mismatch(set(embedded), {taxon.id for taxon in found}) or failing(found, "taxa", tests)

    def proposals(self) -> str | None:
        taxon_id, expected = self._proposed
        return mismatch(expected, self._among_sample("v1", {"ident_taxon_id": taxon_id, "only_id": "true"}))

    def proposals_in_v2(self) -> str | None:
        taxon_id, expected = self._proposed
        try:
            return mismatch(expected, self._among_sample("v2", {"ident_taxon_id": taxon_id, "fields": "id"}))
        except RefusedError as error:
            if error.status not in (400, 422):
                raise
            return str(error)

    def changes(self) -> str | None:
        rows, _ = observation_rows(self._from_v2, Pseudonyms(b""), None)
        if rows["updated_at"].drop_nulls().n_unique() < 2:
            raise InconclusiveError("The records sampled do not differ in updated_at.")
        since = median_high(rows["updated_at"].drop_nulls().unique())
        expected = rows.filter(pl.col("updated_at") >= since.replace(microsecond=0))["observation_id"]
        return mismatch(set(expected), self._among_sample("v2", {**searches.changed_since(since), "fields": "id"}))

    def walk(self) -> str | None:
        search: Params = {"taxon_id": self._group_id, "place_id": self._place_id, **searches.in_years(YEARS)}
        above = min(self._sample)
        page = self._api.page_by_id({**search, "id_above": above})
        ids = [record.id or 0 for record in page.results]
        if not ids or len(ids) != min(page.total_results, PAGE_SIZE):
            return f"It sent {len(ids)} of {page.total_results:,} records."
        tests = {
            "are not above the id given": lambda record: record.id > above,
            "are of other places or years": self._is_in_scope,
        }
        return failing(page.results, "records", tests) or (None if ids == sorted(ids) else "Their ids do not rise.")

    @cached_property
    def _sample(self) -> dict[int, Observation]:
        """The records of the withdrawn identifications, as v1 has them."""
        return {row.observation.id or 0: row.observation for row in self._withdrawals}

    @cached_property
    def _proposed(self) -> tuple[int, set[int]]:
        """A taxon, and the records that propose it. The best is one that some record proposes and is not shown as."""
        proposing: dict[int, set[int]] = {}
        for record_id, record in self._sample.items():
            for each in record.identifications or ():
                for taxon_id in _lineage(each.taxon) if each.current and not each.hidden else ():
                    proposing.setdefault(taxon_id, set()).add(record_id)
        telling = [(taxon_id, ids) for taxon_id, ids in proposing.items() if len(ids) < len(self._sample)]
        if not telling:
            raise InconclusiveError("The records sampled all propose the same taxa.")
        return max(telling, key=lambda it: sum(it[0] not in _lineage(self._sample[each].taxon) for each in it[1]))

    def _find_withdrawals[T](self, row: type[T], filters: Params, above: int, below: int | None) -> list[T]:
        search: Params = {
            "taxon_id": self._group_id,
            "place_id": self._place_id,
            **searches.in_years(YEARS, "observed_"),
        }
        params = {**withdrawn_page({**search, **filters}, above, below), "per_page": SAMPLE_SIZE}
        return self._client.get("/v1/identifications", params, Page[row]).results  # type: ignore[valid-type]

    def _among_sample(self, version: str, filters: Params) -> set[int]:
        params = {**filters, "id": joined(self._sample), "per_page": PAGE_SIZE}
        return {each.id or 0 for each in self._client.get(f"/{version}/observations", params, Page[Reference]).results}

    def _is_in_scope(self, record: Observation) -> bool:
        # The service goes by UTC, and a record by its local day. An obscured record may hide its places.
        is_in_years = f"{YEARS[0] - 1}-12-31" <= (record.observed_on or "") <= f"{YEARS[1] + 1}-01-01"
        return is_in_years and bool(record.obscured or self._place_id in (record.place_ids or ()))


def _lineage(taxon: Taxon | None) -> tuple[int, ...]:
    return (*(taxon.ancestor_ids or ()), taxon.id) if taxon else ()
