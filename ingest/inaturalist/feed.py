"""Keeping one study's iNaturalist records in one region up to date.

Two searches cover a study. One finds records on which anyone currently proposes a study taxon. The other
finds observers' withdrawn identifications of one, which is where most corrected reports are.
"""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from functools import partial

import msgspec
import polars as pl

from idtrail.digest import digest
from idtrail.ingest.differences import differences
from idtrail.ingest.http import Params
from idtrail.ingest.inaturalist.api import PAGE_SIZE, Located, joined
from idtrail.ingest.inaturalist.histories import Histories
from idtrail.ingest.mirror import Listing
from idtrail.ingest.scopes import Scope
from idtrail.progress import progress
from idtrail.store.kinds import OBSERVATIONS, TAXA
from idtrail.store.reading import newest

# Votes on quality and an account's licence change a record without moving its `updated_at`.
# Each entry is a filter, the stored column that it matches, and a value. `needs_id` and no licence are the rest.
FACETS = [
    *[("quality_grade", "quality_grade", grade) for grade in ("research", "casual")],
    *[
        ("license", "licence", code)
        for code in ("cc0", "cc-by", "cc-by-nc", "cc-by-nd", "cc-by-sa", "cc-by-nc-nd", "cc-by-nc-sa")
    ],
]


class _Cursor(msgspec.Struct, omit_defaults=True):
    search: str = ""
    # The service's time when the last finished walk began.
    since: datetime | None = None
    # The walk under way: when it began, and the last id stored.
    started: datetime | None = None
    position: int = 0
    reconciled_at: datetime | None = None
    reread_position: int = 0


class INaturalistFeed:
    def __init__(self, scope: Scope, histories: Histories) -> None:
        self.scope = scope
        self._histories = histories
        self._api, self._mirror, self._guard = histories.api, histories.mirror, histories.guard
        self.current = self._mirror.listing(f"inaturalist/{scope.key}/current")
        self.withdrawn = self._mirror.listing(f"inaturalist/{scope.key}/withdrawn")
        self._cursor = self._mirror.cursor(self.current.scope, _Cursor)
        self._search = self._observation_search()
        self.expected = 0

    def survey(self) -> None:
        """Ask how many records there are, before anything is stored."""
        self.expected = self._histories.survey(self._search, len(self.current))
        self._guard.check("iNaturalist", len(self.current), self.expected)

    def catch_up(self) -> None:
        """Fetch what is new or changed, going on from where an interrupted walk stopped."""
        cursor = self._cursor
        if cursor.search != digest(self._search):
            cursor.search, cursor.since, cursor.started, cursor.position = digest(self._search), None, None, 0
        started = cursor.started or self._api.client.time
        search = {**self._search, **self._histories.changed_since(cursor.since)}
        remaining = None if cursor.since else max(self.expected - len(self.current), 0)
        with progress(f"iNaturalist, {self.scope}", remaining) as advance:
            for records in self._api.walk(search, cursor.position):
                ids = self._histories.keep(records)
                self.current.add({each: each for each in ids})
                cursor.started, cursor.position = started, max(ids)
                advance(len(ids))
                self._mirror.checkpoint_if_due()
        # A walk that found nothing leaves the cursor, so a reply that is wrongly empty loses no change.
        if cursor.started:
            cursor.reconciled_at = cursor.reconciled_at or datetime.now(UTC)
            cursor.since, cursor.started, cursor.position = cursor.started, None, 0

    def compare_listings(self) -> None:
        """Find the records that arrived behind the cursor, were deleted or left, and the withdrawn reports."""
        if self.expected != len(self.current):
            departed: set[int] = set()
            arrivals: set[int] = set()
            for arrived, gone in differences(self.current.items, partial(self._ids, self._search)):
                arrivals |= arrived
                departed |= gone
                if len(arrivals) >= PAGE_SIZE:
                    self._admit(arrivals)
            self._admit(arrivals)
            self._settle(departed)
        self._compare_withdrawn(trust_counts=True)

    def is_due(self, interval: timedelta) -> bool:
        last = self._cursor.reconciled_at
        return last is not None and datetime.now(UTC) - last >= interval

    def reconcile(self, reread_records: int) -> None:
        """Find the changes that move no `updated_at`: by counts, and by reading the next stretch of ids again."""
        is_small = len(self.current) <= reread_records
        if is_small:
            self._cursor.reread_position = 0
        else:
            self._compare_facets()
        self._compare_withdrawn(trust_counts=len(self.withdrawn) > reread_records)
        if reread_records:
            self._reread(None if is_small else reread_records)

    def mark_reconciled(self) -> None:
        self._cursor.reconciled_at = datetime.now(UTC)

    def _reread(self, limit: int | None) -> None:
        cursor = self._cursor
        unseen = {each for each in self.current.items if each > cursor.reread_position}
        position, count = cursor.reread_position, 0
        with progress(f"Rereading {self.scope}", min(len(unseen), limit or len(unseen))) as advance:
            for records in self._api.walk(self._search, position):
                ids = self._histories.keep(records)
                self.current.add({each: each for each in ids})
                unseen -= ids
                cursor.reread_position, count = max(ids), count + len(ids)
                advance(len(ids))
                self._mirror.checkpoint_if_due()
                if limit and count >= limit:
                    self._settle({each for each in unseen if each < cursor.reread_position})
                    return
        self._settle(unseen)
        cursor.reread_position = 0

    def _compare_facets(self) -> None:
        self._mirror.checkpoint()
        listed = pl.DataFrame({"observation_id": list(self.current.items)}, {"observation_id": pl.Int64})
        versions = "(from stored_observations semi join listed using (observation_id))"
        held = self._mirror.query(
            f"select observation_id, quality_grade, licence from {newest(OBSERVATIONS, versions)}",
            listed=listed,
        )
        changed: set[int] = set()
        for parameter, column, value in FACETS:
            ours = held.filter(pl.col(column) == value)["observation_id"]
            for gained, lost in differences(ours, partial(self._ids, {**self._search, parameter: value})):
                changed |= gained | lost
                if len(changed) >= PAGE_SIZE:
                    self._histories.refetch(changed)
                    changed.clear()
        self._histories.refetch(changed)

    def _compare_withdrawn(self, *, trust_counts: bool) -> None:
        search = self._withdrawn_search()
        seen: dict[int, int | None] = {}

        def page(above: int, below: int | None) -> tuple[Collection[int], int]:
            reply = self._api.newest_withdrawn(search, above, below)
            seen.update(
                {row.id: row.observation.id if self._is_in_box(row.observation) else None for row in reply.results}
            )
            return [row.id for row in reply.results], reply.total_results

        departed: set[int] = set()
        for arrived, gone in differences(self.withdrawn.items, page, trust_counts=trust_counts):
            # A record that is held may have changed since, or may have left the other search.
            self._histories.refetch({wanted for each in arrived if (wanted := seen[each])})
            self.withdrawn.add({each: seen[each] for each in arrived})
            departed |= gone
        self._strike_off(self.withdrawn, departed)

    def _admit(self, arrivals: set[int]) -> None:
        self._histories.refetch(arrivals)
        self.current.add({each: each for each in arrivals})
        arrivals.clear()

    def _settle(self, departed: set[int]) -> None:
        """Find out what became of records that the search no longer lists, and strike them off."""
        self._guard.check("iNaturalist", len(self.current), len(self.current) - len(departed))
        self._strike_off(self.current, departed)

    def _strike_off(self, listing: Listing, departed: set[int]) -> None:
        if departed:
            self._histories.check_service()
            self._histories.refetch({wanted for each in departed if (wanted := listing.items[each])})
            listing.remove(departed)

    def _ids(self, search: Params, above: int, below: int | None) -> tuple[Collection[int], int]:
        page = self._api.newest_ids(search, above, below)
        return [record.id for record in page.results], page.total_results

    def _observation_search(self) -> Params:
        area, years = self.scope.area, self.scope.years
        search: dict[str, str | int | float] = {"ident_taxon_id": joined(self.scope.taxon_ids)}
        if area.place_id:
            search["place_id"] = area.place_id
        if area.is_drawn and area.box:
            search |= dict(zip(("swlng", "swlat", "nelng", "nelat"), area.box, strict=True))
        if years:
            search |= {"d1": f"{years[0]}-01-01", "d2": f"{years[1]}-12-31"}
        return search

    def _withdrawn_search(self) -> Params:
        # A withdrawn identification stays on its taxon when that is retired.
        self._mirror.checkpoint()
        predecessors = self._mirror.query(
            f"""
            with taxa as materialized (from {newest(TAXA)})
            select retired.taxon_id
            from taxa as retired
            left join taxa as successor on successor.taxon_id = retired.successor_ids[1]
            where not retired.is_active and len(retired.successor_ids) = 1 and list_has_any(
                list_concat(retired.successor_ids, successor.ancestor_ids), [{joined(self.scope.taxon_ids)}]
            )
            order by 1
            """
        )
        search: dict[str, str | int] = {
            "taxon_id": joined([*self.scope.taxon_ids, *predecessors.to_series()]),
            "without_observation_taxon_id": joined(self.scope.taxon_ids),
        }
        if self.scope.area.place_id:
            search["place_id"] = self.scope.area.place_id
        if years := self.scope.years:
            search |= {"observed_d1": f"{years[0]}-01-01", "observed_d2": f"{years[1]}-12-31"}
        return search

    def _is_in_box(self, record: Located) -> bool:
        """The search for identifications takes no bounding box, so it is applied here."""
        area = self.scope.area
        if not (area.is_drawn and area.box):
            return True
        west, south, east, north = area.box
        latitude, longitude = map(float, (record.location or "nan,nan").split(","))
        return west <= longitude <= east and south <= latitude <= north
