"""Keeping one study's iNaturalist records in one region up to date.

Two searches cover a study. One finds records on which anyone currently proposes a study taxon. The other
finds observers' withdrawn identifications of one, which is where most corrected reports are.
"""

from collections.abc import Collection, Iterator
from datetime import datetime
from functools import partial

import msgspec
import polars as pl

from idtrail.digest import digest
from idtrail.ingest.inaturalist import searches
from idtrail.ingest.inaturalist.api import PAGE_SIZE
from idtrail.ingest.inaturalist.histories import Histories
from idtrail.ingest.pulling.differences import differences
from idtrail.ingest.pulling.http import Params
from idtrail.ingest.pulling.listing import HeldListing
from idtrail.ingest.pulling.scopes import Scope
from idtrail.progress import progress


class _Cursor(msgspec.Struct, omit_defaults=True):
    search: str = ""
    # The service's time when the last finished walk began.
    since: datetime | None = None
    # The walk under way: when it began, and the last id stored.
    started: datetime | None = None
    position: int = 0


class INaturalistFeed:
    def __init__(self, scope: Scope, histories: Histories) -> None:
        self.scope, self.histories = scope, histories
        self._api, self._mirror, self._guard = histories.api, histories.mirror, histories.guard
        self.current = HeldListing(self._mirror, f"inaturalist/{scope.key}/current")
        self.withdrawn = HeldListing(self._mirror, f"inaturalist/{scope.key}/withdrawn")
        self._cursor = self._mirror.cursor(self.current.scope, _Cursor)
        self.search = searches.observation_search(scope)
        self.expected = 0

    def survey(self) -> None:
        """Ask how many records there are, before anything is stored."""
        self.expected = self.histories.survey(self.search, len(self.current))
        self._guard.check("iNaturalist", len(self.current), self.expected)

    def catch_up(self) -> None:
        """Fetch what is new or changed, going on from where an interrupted walk stopped."""
        cursor = self._cursor
        if cursor.search != digest(self.search) or not self.current:
            cursor.search, cursor.since, cursor.started, cursor.position = digest(self.search), None, None, 0
        started = cursor.started or self._api.client.time
        remaining = None if cursor.since else max(self.expected - len(self.current), 0)
        with progress(f"iNaturalist, {self.scope}", remaining) as advance:
            for ids in self.walk(self.histories.changed_since(cursor.since), cursor.position):
                cursor.started, cursor.position = started, max(ids)
                advance(len(ids))
        # A walk that found nothing leaves the cursor, so a reply that is wrongly empty loses no change.
        if cursor.started:
            cursor.since, cursor.started, cursor.position = cursor.started, None, 0

    def walk(self, filters: Params, above: int) -> Iterator[set[int]]:
        """Store and list the search's records above an id, and yield each page's ids before any checkpoint."""
        for records in self._api.walk({**self.search, **filters}, above):
            ids = self.histories.keep(records)
            self.current.add({each: each for each in ids})
            yield ids
            self._mirror.checkpoint_if_due()

    def compare_counts(self) -> None:
        """Find the records that arrived behind the cursor, were deleted or left."""
        if self.expected == len(self.current):
            return
        arrivals: set[int] = set()
        departed: set[int] = set()
        for arrived, gone in differences(self.current.items, partial(self.newest_ids, {})):
            arrivals |= arrived
            departed |= gone
            if len(arrivals) >= PAGE_SIZE:
                self.recheck(arrivals)
        self.recheck(arrivals)
        self.settle(departed)

    def compare_withdrawn(self, *, trust_counts: bool = True) -> None:
        self._mirror.checkpoint()
        predecessors = self._mirror.query(searches.predecessors_sql(self.scope)).to_series().to_list()
        search = searches.withdrawn_search(self.scope, predecessors)
        seen: dict[int, int | None] = {}

        def page(above: int, below: int | None) -> tuple[Collection[int], int]:
            reply = self._api.newest_withdrawn(search, above, below)
            for row in reply.results:
                seen[row.id] = row.observation.id if searches.is_in_box(self.scope, row.observation) else None
            return [row.id for row in reply.results], reply.total_results

        departed: set[int] = set()
        for arrived, gone in differences(self.withdrawn.items, page, trust_counts=trust_counts):
            # A record that is held may have changed since, or may have left the other search.
            self.histories.refetch({wanted for each in arrived if (wanted := seen[each])})
            self.withdrawn.add({each: seen[each] for each in arrived})
            departed |= gone
        if departed:
            self.withdrawn.remove(departed - self._unexplained(departed))

    def settle(self, departed: set[int]) -> None:
        """Find out what became of records that the search no longer lists, and strike them off."""
        if departed:
            self._guard.check("iNaturalist", len(self.current), len(self.current) - len(departed))
            self.histories.check_service()
            self.histories.refetch(departed)
            self.current.remove(departed)

    def recheck(self, ids: set[int]) -> None:
        """Fetch records through the search, which also tells whether it lists them."""
        for records, missing in self._api.by_id(ids, self.search):
            self.current.add({each: each for each in self.histories.keep(records)})
            self.settle(missing.intersection(self.current.items))
            self._mirror.checkpoint_if_due()
        ids.clear()

    def newest_ids(self, filters: Params, above: int, below: int | None) -> tuple[Collection[int], int]:
        page = self._api.newest_ids({**self.search, **filters}, above, below)
        return [record.id for record in page.results], page.total_results

    def _unexplained(self, departed: set[int]) -> set[int]:
        """Those of the identifications no longer listed whose records, fetched afresh, say that they should be.

        They stay. These are the corrections, so losing them to a faulty index would bias every error rate.
        """
        records = {wanted for each in departed if (wanted := self.withdrawn.items[each])}
        self.histories.refetch(records)
        self._mirror.checkpoint()
        unlisted = records.difference(self.current.items, self.histories.deleted)
        versions = "(from stored_observations semi join unlisted using (observation_id))"
        standing = self._mirror.query(
            f"select identification_id from {searches.study_identifications_sql(self.scope, versions)}",
            unlisted=pl.DataFrame({"observation_id": list(unlisted)}, {"observation_id": pl.Int64}),
        )
        unexplained = departed.intersection(standing.to_series())
        if unexplained:
            held = len(self.withdrawn)
            self._guard.check("iNaturalist's search for withdrawn reports", held, held - len(departed))
        return set() if self._guard.is_off else unexplained
