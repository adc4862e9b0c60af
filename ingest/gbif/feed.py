"""Keeping the records of one GBIF search up to date, through searches or downloads."""

from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import msgspec
import polars as pl

from idtrail.digest import digest
from idtrail.errors import InputError, ServiceError
from idtrail.ingest.gbif import downloads, search
from idtrail.ingest.gbif.files import term_chunks
from idtrail.ingest.gbif.records import occurrence_rows
from idtrail.ingest.gbif.search import Query
from idtrail.ingest.geography.regions import is_inside
from idtrail.ingest.intake import Intake
from idtrail.ingest.pulling.guard import ALWAYS_PLAUSIBLE, HeldBackError, ShrinkGuard
from idtrail.ingest.pulling.http import Client
from idtrail.ingest.pulling.listing import Listing
from idtrail.ingest.pulling.mirror import Mirror
from idtrail.ingest.pulling.scopes import Scope
from idtrail.progress import progress
from idtrail.settings import Settings
from idtrail.store.kinds import INATURALIST_DATASET, OCCURRENCES
from idtrail.store.tombstones import among
from idtrail.tabular.cells import Calendar
from idtrail.tabular.source import Source
from idtrail.tabular.tables import open_table

DAY = timedelta(days=1)
DOWNLOAD_CHECKPOINT_ROWS = 250_000


class _Cursor(msgspec.Struct, omit_defaults=True):
    query: str = ""
    # The latest day on which GBIF had interpreted a record, when a walk last finished, and that walk's day.
    latest: date | None = None
    walked_on: date | None = None
    reconciled_at: datetime | None = None
    # The walk under way: the slices that are stored, or the download that was requested and for what window.
    slices_done: list[str] = []
    download_key: str | None = None
    download_since: date | None = None


class GbifFeed:
    """A study's records in the iNaturalist dataset or, with `is_target_group`, its target group in all."""

    def __init__(
        self,
        scope: Scope,
        client: Client,
        settings: Settings,
        mirror: Mirror,
        guard: ShrinkGuard,
        *,
        is_target_group: bool,
    ) -> None:
        self.scope = scope
        self.name = "GBIF's target group" if is_target_group else "GBIF"
        self._client, self._mirror, self._guard = client, mirror, guard
        self._gbif, self._sync = settings.services.gbif, settings.sync
        self._is_target_group = is_target_group
        self._query = self._build_query()
        self.listing = Listing(mirror, f"gbif/{scope.target_group_scope if is_target_group else scope.key}")
        self._cursor = mirror.cursor(self.listing.scope, _Cursor)
        self.expected = 0
        self._seen: list[pl.DataFrame] = []
        self._days_seen: set[date | None] = set()

    def survey(self) -> None:
        """Ask how many records there are, before anything is stored."""
        self.expected = search.count(self._client, self._query)
        held = len(self.listing)
        # A rare species can really lose its last few records. The area's other taxa tell that from an outage.
        if not self.expected and 0 < held <= ALWAYS_PLAUSIBLE:
            is_real = search.count(self._client, replace(self._query, taxon_keys=[])) > 0
            self._guard = replace(self._guard, is_off=self._guard.is_off or is_real)
        self._guard.check(self.name, held, self.expected)
        if self._is_large(self.expected) and not held and not self._cursor.download_key:
            downloads.credentials(self._client, self.expected)

    def catch_up(self, *, reconcile: bool) -> None:
        cursor, now = self._cursor, datetime.now(UTC)
        if cursor.query != digest(self._query):
            cursor.query, cursor.latest, cursor.slices_done, cursor.download_key = digest(self._query), None, [], None
        if cursor.download_key:
            is_whole = self._walk(cursor.download_since, self.expected)
        elif not cursor.latest or not self.listing:
            is_whole = self._walk(None, self.expected)
        else:
            is_whole = self._walk_recent(cursor.latest)
        is_due = reconcile or now - (cursor.reconciled_at or now) >= timedelta(days=self._sync.reconcile_days)
        if not is_whole:
            # No date filter shows a removal. A large search is listed whole only when it is reconciled.
            differs = self.expected != len(self.listing)
            if (differs and is_due) if self._is_large(self.expected) else (differs or is_due):
                is_whole = self._walk(None, self.expected)
        if is_whole or is_due or not cursor.reconciled_at:
            cursor.reconciled_at = now

    def _walk_recent(self, latest: date) -> bool:
        """GBIF filters by whole days and indexes for hours, so walks overlap by days. Yet it interprets a whole
        dataset at once, so the overlap is walked only if that is cheap, or if it may have changed.
        """
        recent = search.count(self._client, replace(self._query, interpreted_since=latest - DAY))
        was_still_open = (self._cursor.walked_on or latest) <= latest < self._client.time.date()
        if recent <= search.PAGE_SIZE or was_still_open:
            return bool(recent) and self._walk(latest - DAY, recent)
        later = search.count(self._client, replace(self._query, interpreted_since=latest + DAY))
        held = self._mirror.query(f"select count(*) from {self._held} where updated_at >= '{latest - DAY}'").item()
        # When GBIF interpreted an erased record is not kept, so any of those may be among the recent.
        erased = self.listing.erased_count()
        if recent > later and not any(held <= count <= held + erased for count in (recent, recent - later)):
            return self._walk(latest - DAY, recent)
        return bool(later) and self._walk(latest + DAY, later)

    def _walk(self, since: date | None, total: int) -> bool:
        """Store every record interpreted since a day. Return whether that was the whole search, compared with ours."""
        cursor = self._cursor
        if total >= self.expected and not cursor.download_key:
            since = None
        query = replace(self._query, interpreted_since=since)
        held = len(self.listing)
        self._seen = [pl.DataFrame(schema={"item_id": pl.Int64})]
        with progress(f"{self.name}, {self.scope}", total) as advance:
            intake = Intake(f"{self.name}, {self.scope}", "", self._mirror.pseudonyms, self._mirror.keep, advance)
            walk = self._download if cursor.download_key or self._is_large(total) else self._search
            speaks_until = walk(query, total, intake)
        cursor.slices_done, cursor.download_key, cursor.download_since = [], None, None
        self._mirror.checkpoint()
        is_whole = since is None and speaks_until is not None
        if is_whole:
            unseen = self._mirror.query(
                f"""select item_id, observation_id from {self._held} anti join seen using (item_id)
                where updated_at is null or updated_at <= '{speaks_until}'""",
                seen=pl.concat(self._seen),
            )
            now = len(self.listing) - len(unseen)
            self._guard.check(self.name, held, now)
            self.listing.put(unseen, is_listed=False)
            self._mirror.checkpoint()
        self._days_seen.add(self._mirror.query(f"select max(updated_at)::date from {self._held}").item())
        cursor.latest = max(filter(None, self._days_seen), default=None)
        cursor.walked_on = self._client.time.date()
        return is_whole

    def _search(self, query: Query, total: int, intake: Intake) -> datetime | None:
        """Return the time up to which the records seen are all there are, or None if slices were skipped."""
        intake.source_id, intake.format = digest([query, self._client.time]), "GBIF search"
        skipped = received = 0
        for part, count in search.slices(self._client, query, total):
            if digest([part, count]) in self._cursor.slices_done:
                skipped += count
                continue
            for terms in search.pages(self._client, part):
                received += len(terms)
                self._keep(terms, intake)
                self._mirror.checkpoint_if_due()
            self._cursor.slices_done.append(digest([part, count]))
        received += skipped
        if received < total and received < (now := search.count(self._client, query) or total):
            self._cursor.slices_done = []
            raise ServiceError(f"GBIF stated {now:,} records and sent {received:,}. Run again later.")
        if intake.rejected:
            intake.close()
        return None if skipped else datetime.max.replace(tzinfo=UTC)

    def _download(self, query: Query, total: int, intake: Intake) -> datetime:
        """Return when the download was made: GBIF may hand back one up to two days old."""
        cursor = self._cursor
        if not cursor.download_key:
            cursor.download_key = downloads.request_download(self._client, query, total)
            cursor.download_since = query.interpreted_since
            self._mirror.checkpoint()
        try:
            download = downloads.await_download(self._client, cursor.download_key, self._gbif.download_wait_minutes)
            if query.interpreted_since is None:
                self._guard.check(f"GBIF download {download.key}", total, download.total_records)
            archive = downloads.fetch_download(self._client, download, self._mirror.scratch)
            intake.source_id, intake.name, intake.doi = download.key, archive.name, download.doi
            for terms in term_chunks(open_table(Source(archive, "occurrence.txt")), intake):
                self._keep(terms, intake)
                self._mirror.checkpoint_if_due(DOWNLOAD_CHECKPOINT_ROWS)
            archive.unlink()
            if (read := intake.rows_kept + intake.rejected.total()) < download.total_records:
                raise downloads.DownloadLostError(
                    f"GBIF download {download.key} holds {read:,} of its {download.total_records:,} records."
                )
        except downloads.DownloadLostError, HeldBackError, InputError:
            cursor.download_key = None
            raise
        if download.key not in self._mirror.query("select source_id from stored_sources")["source_id"]:
            intake.close()
        return download.created

    def _keep(self, terms: pl.DataFrame, intake: Intake) -> None:
        rows = occurrence_rows(terms, intake, Calendar(intake.name), self._query.checklist_key)
        intake.keep(OCCURRENCES, rows)
        tombstones = self._mirror.tombstones
        erased = rows.filter(among(rows["gbif_id"], tombstones.gbif_ids))
        self._seen.append(pl.DataFrame({"item_id": [*map(tombstones.seal, erased["gbif_id"])]}, {"item_id": pl.Int64}))
        self._days_seen.update(erased["updated_at"].dt.date())
        area = self.scope.area
        if self._is_target_group:
            rows = rows.clear()
        elif area.outline is not None and not area.is_drawn:
            rows = rows.filter(is_inside(area.outline, rows))
        # A rejected row is listed too, or the counts would never agree.
        ids = terms.select(item_id=pl.col("gbifID").cast(pl.Int64, strict=False)).drop_nulls()
        self.listing.put(ids.join(rows.select("observation_id", item_id="gbif_id"), on="item_id", how="left"))
        self._seen.append(ids)

    @property
    def _held(self) -> str:
        """SQL for the listed records, with when GBIF last interpreted each as far as we know."""
        return f"""(
            from {self.listing.sql}
            left join (select gbif_id as item_id, max(updated_at) as updated_at from stored_occurrences group by all)
            using (item_id)
        )"""

    def _is_large(self, records: int) -> bool:
        return records > self._gbif.download_above

    def _build_query(self) -> Query:
        scope = self.scope
        equal = {"occurrenceStatus": "PRESENT"}
        ranges: dict[str, tuple[float, float]] = {"year": scope.years} if scope.years else {}
        if scope.area.country:
            equal["country"] = scope.area.country
        if box := scope.area.box:
            ranges |= {"decimalLongitude": (box[0], box[2]), "decimalLatitude": (box[1], box[3])}
        if self._is_target_group and scope.target_group_key:
            return Query(self._gbif.checklist_key, [scope.target_group_key], equal, ranges)
        return Query(self._gbif.checklist_key, scope.gbif_keys, equal | {"datasetKey": INATURALIST_DATASET}, ranges)
