"""Storing pulled observations, and fetching by id the records and taxa that no search of ours returns."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from operator import itemgetter

import msgspec
import polars as pl

from idtrail.database import packaged_sql
from idtrail.errors import ServiceError
from idtrail.ingest.inaturalist import searches
from idtrail.ingest.inaturalist.api import PAGE_SIZE, Api
from idtrail.ingest.inaturalist.records import Observation, observation_rows, taxon_rows
from idtrail.ingest.pulling.guard import ShrinkGuard
from idtrail.ingest.pulling.http import Params
from idtrail.ingest.pulling.listing import HeldListing
from idtrail.ingest.pulling.mirror import Mirror
from idtrail.progress import progress
from idtrail.store.kinds import DELETIONS, OBSERVATIONS, TAXA
from idtrail.store.reading import newest

# The scope that lists taxa which were asked for and did not come.
UNKNOWN_TAXA = "inaturalist/unknown taxa"


class _Since(msgspec.Struct, omit_defaults=True):
    since: datetime | None = None


class Histories:
    def __init__(self, api: Api, mirror: Mirror, overlap: timedelta, guard: ShrinkGuard) -> None:
        self.api = api
        self.mirror = mirror
        self.overlap = overlap
        self.guard = guard
        # The records fetched in this pull, which need not be fetched again.
        self.fresh: set[int] = set()
        # The largest search of this pull, and what a sound index would count for it.
        self._largest: tuple[Params, int] = ({}, 0)
        self.deleted = set(mirror.query(f"select observation_id from {newest(DELETIONS)} where is_deleted").to_series())

    def survey(self, search: Params, held: int) -> int:
        """Count a search of which we hold `held` records, before anything is stored."""
        count = self.api.count(search)
        sound = count if self.guard.is_off else max(count, held)
        self._largest = max(self._largest, (search, sound), key=itemgetter(1))
        return count

    def check_service(self) -> None:
        """Call before believing that anything is gone: the index may have lost records since the survey."""
        search, count = self._largest
        if count:
            replace(self.guard, is_off=False).check("iNaturalist", count, self.api.count(search))

    def keep(self, records: Sequence[Observation]) -> set[int]:
        """Hold records for the next checkpoint, and return their ids."""
        if not records:
            return set()
        observations, taxa = observation_rows(records, self.mirror.pseudonyms, None)
        # One record may be odd. Many without a history mean that our fields were not understood.
        lacks_fields = len(records) >= 10 and observations["identifications"].is_null().all()
        if observations["observation_id"].has_nulls() or lacks_fields:
            raise ServiceError(
                "iNaturalist sent records without the fields that were asked for. Nothing was taken from them."
            )
        self.mirror.keep(OBSERVATIONS, observations)
        self.mirror.keep(TAXA, taxa)
        ids = set(observations["observation_id"])
        self.fresh |= ids
        self._mark(ids & self.deleted, is_deleted=False)
        return ids

    def refetch(self, ids: Collection[int]) -> None:
        """Fetch records by id. Those that do not come were deleted, for iNaturalist says nothing else."""
        wanted = set(ids) - self.fresh - self.mirror.tombstones.own_observation_ids
        absent: set[int] = set()
        with progress("iNaturalist records by id", len(wanted)) as advance:
            for records, missing in self.api.by_id(wanted):
                advance(len(self.keep(records)) + len(missing))
                absent |= missing - self.deleted
                # Settled as we go, or a spent budget would have the same records asked for every day.
                if len(absent) >= PAGE_SIZE:
                    self._confirm(absent)
                self.mirror.checkpoint_if_due()
            self._confirm(absent)

    def follow(self, ids: Collection[int]) -> None:
        """Fetch those of these records that changed since this was last called."""
        cursor = self.mirror.cursor("inaturalist/followed", _Since)
        started = self.api.client.time
        wanted = set(ids) - self.fresh - self.deleted
        for records, _ in self.api.by_id(wanted, self.changed_since(cursor.since)):
            self.keep(records)
            self.mirror.checkpoint_if_due()
        if ids:
            cursor.since = started

    def changed_since(self, time: datetime | None) -> Params:
        return searches.changed_since(time - self.overlap) if time else {}

    def fetch_missing(self, listed: Collection[int]) -> None:
        """Fetch the history of each listed or imported record that has none, or one older than the record."""
        self.mirror.checkpoint()
        lacking = self.mirror.query(
            packaged_sql(__package__, "lacking_histories"),
            listed=pl.DataFrame({"observation_id": list(listed)}, {"observation_id": pl.Int64}),
        )
        self.refetch(set(lacking.to_series()) - self.deleted)

    def fetch_missing_taxa(self) -> None:
        """Fetch taxa that records refer to and do not embed: community taxa, species of subspecies, successors."""
        self.mirror.checkpoint()
        unknown = HeldListing(self.mirror, UNKNOWN_TAXA)
        wanted = set(self.mirror.query(packaged_sql(__package__, "lacking_taxa")).to_series()).difference(unknown.items)
        with progress("iNaturalist taxa", len(wanted), "taxa") as advance:
            for taxa in self.api.taxa(wanted):
                self.mirror.keep(TAXA, taxon_rows(taxa, None))
                wanted -= {taxon.id for taxon in taxa}
                advance(len(taxa))
        unknown.add(dict.fromkeys(wanted))

    def _confirm(self, absent: set[int]) -> None:
        for records, missing in self.api.confirm_absent(absent) if absent else ():
            self.keep(records)
            if missing:
                self.check_service()
            self._mark(missing, is_deleted=True)
        absent.clear()

    def _mark(self, ids: set[int], *, is_deleted: bool) -> None:
        self.mirror.keep(DELETIONS, pl.DataFrame({"observation_id": sorted(ids)}).with_columns(is_deleted=is_deleted))
        (self.deleted.update if is_deleted else self.deleted.difference_update)(ids)
