"""Finding the changes that move neither a count nor `updated_at`, in steps that can be spread over days."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import batched

import msgspec
import polars as pl

from idtrail.ingest.inaturalist import searches
from idtrail.ingest.inaturalist.api import PAGE_SIZE
from idtrail.ingest.inaturalist.feed import INaturalistFeed
from idtrail.ingest.pulling.differences import differences
from idtrail.ingest.pulling.listing import Listing
from idtrail.progress import log, progress
from idtrail.settings.services import Sync
from idtrail.store.kinds import LICENCES, OBSERVATIONS
from idtrail.store.reading import newest

# Votes on quality and an account's licence change a record silently. Each entry is a filter, the stored
# column that it matches, and a value. `needs_id` and no licence are what is left.
FACETS = [
    *[("quality_grade", "quality_grade", grade) for grade in ("research", "casual")],
    *[("license", "licence", code) for code in LICENCES],
]


class _Cursor(msgspec.Struct, omit_defaults=True):
    finished_at: datetime | None = None
    # The reconciliation under way: the steps done, and how far the last two have got.
    steps_done: int | None = None
    reread_left: int = 0
    unsearched_position: int = 0
    # Carries over from one reconciliation to the next, so that a large region is reread in turn.
    reread_position: int = 0


class Reconciliation:
    def __init__(self, feed: INaturalistFeed, gbif: Listing, sync: Sync) -> None:
        self._feed, self._gbif, self._sync = feed, gbif, sync
        self._histories, self._mirror = feed.histories, feed.histories.mirror
        self._cursor = self._mirror.cursor(f"inaturalist/{feed.scope.key}/reconciliation", _Cursor)

    @property
    def finished_at(self) -> datetime:
        return self._cursor.finished_at or datetime.min.replace(tzinfo=UTC)

    def run(self, *, now: bool) -> None:
        """Go on with the reconciliation under way, or start one if it is due. `now` starts one afresh."""
        cursor, feed = self._cursor, self._feed
        is_small = len(feed.current) <= self._sync.reread_records
        steps: list[Callable[[], object]] = [
            *(partial(self._compare_facet, *facet, skip=is_small) for facet in FACETS),
            partial(feed.compare_withdrawn, trust_counts=len(feed.withdrawn) > self._sync.reread_records),
            self._reread,
            self._refetch_unsearched,
        ]
        is_due = datetime.now(UTC) - self.finished_at >= timedelta(days=self._sync.reconcile_days)
        if cursor.finished_at is None and cursor.steps_done is None and not now:
            # A first pull has just read all that the searches list, but not what was imported before it.
            cursor.steps_done = len(steps) - 1
        elif now or (is_due and cursor.steps_done is None):
            log.info("Reconciling %s", feed.scope)
            cursor.steps_done, cursor.unsearched_position = 0, 0
            cursor.reread_left = self._sync.reread_records
            cursor.reread_position = 0 if is_small else cursor.reread_position
        if cursor.steps_done is not None:
            for step in steps[cursor.steps_done :]:
                step()
                cursor.steps_done += 1
            cursor.finished_at, cursor.steps_done, cursor.unsearched_position = datetime.now(UTC), None, 0

    def _compare_facet(self, parameter: str, column: str, value: str, *, skip: bool) -> None:
        if skip:
            return
        self._mirror.checkpoint()
        versions = f"(from stored_observations semi join {self._feed.current.sql} using (observation_id))"
        ours = self._mirror.query(
            f"select observation_id from {newest(OBSERVATIONS, versions)} where {column} = '{value}'"
        )
        changed: set[int] = set()
        for gained, lost in differences(ours.to_series(), partial(self._feed.newest_ids, {parameter: value})):
            changed |= (gained | lost) - self._mirror.tombstones.own_observation_ids
            if len(changed) >= PAGE_SIZE:
                self._feed.recheck(changed)
        self._feed.recheck(changed)

    def _reread(self) -> None:
        cursor, feed = self._cursor, self._feed
        if cursor.reread_left <= 0:
            return
        unseen = {each for each in feed.current.items if each > cursor.reread_position}
        with progress(f"Rereading {feed.scope}", min(len(unseen), cursor.reread_left)) as advance:
            for ids in feed.walk({}, cursor.reread_position):
                unseen -= ids
                cursor.reread_position, cursor.reread_left = max(ids), cursor.reread_left - len(ids)
                advance(len(ids))
                if cursor.reread_left <= 0:
                    feed.settle({each for each in unseen if each < cursor.reread_position})
                    return
        feed.settle(unseen)
        cursor.reread_position = 0

    def _refetch_unsearched(self) -> None:
        """The records that the main search does not return: listed otherwise, once listed, or imported."""
        self._mirror.checkpoint()
        feed = self._feed
        unsearched = f"(from stored_observations anti join {feed.current.sql} using (observation_id))"
        ids = self._mirror.query(f"""
            select observation_id from {feed.current.history} where not is_listed
            union select observation_id from {feed.withdrawn.history}
            union select observation_id from {self._gbif.history}
            union select observation_id from {searches.study_identifications_sql(feed.scope, unsearched)}
        """).filter(pl.first() > self._cursor.unsearched_position)
        wanted = set(ids.to_series()).difference(feed.current.items, self._histories.deleted, self._histories.fresh)
        for batch in batched(sorted(wanted), 5 * PAGE_SIZE, strict=False):
            self._histories.refetch(batch)
            self._cursor.unsearched_position = batch[-1]
