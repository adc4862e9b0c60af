"""Keeping the records of one GBIF search up to date, through searches or downloads."""

from dataclasses import replace
from datetime import date, timedelta

import msgspec
import polars as pl

from idtrail.digest import digest
from idtrail.errors import InputError, ServiceError
from idtrail.ingest.gbif import downloads, search
from idtrail.ingest.gbif.files import term_chunks
from idtrail.ingest.gbif.records import occurrence_rows
from idtrail.ingest.gbif.search import Query
from idtrail.ingest.guard import HeldBackError, ShrinkGuard
from idtrail.ingest.http import Client
from idtrail.ingest.intake import Intake
from idtrail.ingest.mirror import Mirror, in_scopes
from idtrail.ingest.regions import is_inside
from idtrail.ingest.scopes import Scope
from idtrail.progress import progress
from idtrail.settings import Gbif
from idtrail.store.kinds import INATURALIST_DATASET, LISTINGS, OCCURRENCES
from idtrail.store.reading import newest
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
        settings: Gbif,
        mirror: Mirror,
        guard: ShrinkGuard,
        *,
        is_target_group: bool = False,
    ) -> None:
        self.scope = scope
        self._client, self._settings, self._mirror, self._guard = client, settings, mirror, guard
        self._is_target_group = is_target_group
        self._name = "GBIF's target group" if is_target_group else "GBIF"
        self._query = self._build_query()
        self.listing = mirror.listing(f"gbif/{scope.key}/{scope.target_group if is_target_group else 'states'}")
        self._cursor = mirror.cursor(self.listing.scope, _Cursor)
        self.expected = 0

    def survey(self) -> None:
        """Ask how many records there are, before anything is stored."""
        self.expected = search.count(self._client, self._query)
        self._guard.check(self._name, len(self.listing), self.expected)
        if self._is_large(self.expected) and not self._cursor.latest and not self._cursor.download_key:
            downloads.credentials(self._client, self.expected)

    def catch_up(self, *, reconcile: bool) -> None:
        cursor = self._cursor
        if cursor.query != digest(self._query):
            cursor.query, cursor.latest, cursor.slices_done, cursor.download_key = (
                digest(self._query),
                None,
                [],
                None,
            )
        if cursor.download_key:
            is_whole = self._walk(cursor.download_since, self.expected)
        elif not cursor.latest:
            is_whole = self._walk(None, self.expected)
        else:
            is_whole = self._walk_recent(cursor.latest)
        # No date filter shows a removal. A large search is listed whole only when it is reconciled.
        differs, is_large = self.expected != len(self.listing), self._is_large(self.expected)
        if not is_whole and ((differs and reconcile) if is_large else (differs or reconcile)):
            self._walk(None, self.expected)

    def _walk_recent(self, latest: date) -> bool:
        """GBIF filters by whole days and indexes for hours, so the last days overlap. Yet a dataset is interpreted
        all at once, so they are walked again only if that is cheap, or they may have changed.
        """
        recent = search.count(self._client, replace(self._query, interpreted_since=latest - DAY))
        was_still_open = (self._cursor.walked_on or latest) <= latest < self._client.time.date()
        if recent <= search.PAGE_SIZE or was_still_open:
            return bool(recent) and self._walk(latest - DAY, recent)
        later = search.count(self._client, replace(self._query, interpreted_since=latest + DAY))
        held = self._held().filter(pl.col("updated_at").dt.date() >= latest - DAY)
        if recent > later and len(held) not in (recent, recent - later):
            return self._walk(latest - DAY, recent)
        return bool(later) and self._walk(latest + DAY, later)

    def _walk(self, since: date | None, total: int) -> bool:
        """Store every record interpreted since a day. Return whether that was the whole search, compared with ours."""
        if total >= self.expected and not self._cursor.download_key:
            since = None
        query = replace(self._query, interpreted_since=since)
        unseen = set(self.listing.items) if since is None else set()
        with progress(f"{self._name}, {self.scope}", total) as advance:
            intake = Intake(f"{self._name}, {self.scope}", "", self._mirror.pseudonyms, self._mirror.keep, advance)
            if self._cursor.download_key or self._is_large(total):
                is_whole = self._download(query, total, intake, unseen)
            else:
                is_whole = self._search(query, total, intake, unseen)
        if is_whole:
            self._guard.check(self._name, len(self.listing), len(self.listing) - len(unseen))
            self.listing.remove(unseen)
        self._cursor.slices_done, self._cursor.download_key, self._cursor.download_since = [], None, None
        latest = self._held()["updated_at"].dt.date().max()
        self._cursor.latest = latest if isinstance(latest, date) else None
        self._cursor.walked_on = self._client.time.date()
        return is_whole and since is None

    def _search(self, query: Query, total: int, intake: Intake, unseen: set[int]) -> bool:
        intake.source_id, intake.format = digest([query, self._client.time]), "GBIF search"
        is_whole = True
        received = 0
        for part, count in search.slices(self._client, query, total):
            if digest([part, count]) in self._cursor.slices_done:
                is_whole, received = False, received + count
                continue
            for terms in search.pages(self._client, part):
                received += len(terms)
                self._keep(terms, intake, unseen, query.checklist_key)
                self._mirror.checkpoint_if_due()
            self._cursor.slices_done.append(digest([part, count]))
        if received < total and received < (now := search.count(self._client, query) or total):
            self._cursor.slices_done = []
            raise ServiceError(f"GBIF stated {now:,} records and sent {received:,}. Run again later.")
        if intake.rejected:
            intake.close()
        return is_whole

    def _download(self, query: Query, total: int, intake: Intake, unseen: set[int]) -> bool:
        cursor = self._cursor
        if not cursor.download_key:
            cursor.download_key = downloads.request_download(self._client, query, total)
            cursor.download_since = query.interpreted_since
            self._mirror.checkpoint()
        try:
            download = downloads.await_download(self._client, cursor.download_key, self._settings.download_wait_minutes)
            if query.interpreted_since is None:
                self._guard.check(f"GBIF download {download.key}", total, download.total_records)
            archive = downloads.fetch_download(self._client, download, self._mirror.scratch)
            intake.source_id, intake.name, intake.doi = download.key, archive.name, download.doi
            table = open_table(Source(archive, "occurrence.txt"))
            for terms in term_chunks(table, intake):
                self._keep(terms, intake, unseen, query.checklist_key)
                self._mirror.checkpoint_if_due(DOWNLOAD_CHECKPOINT_ROWS)
            archive.unlink()
        except (downloads.DownloadLostError, HeldBackError, InputError):
            cursor.download_key = None
            raise
        if (read := intake.rows_kept + intake.rejected.total()) < download.total_records:
            cursor.download_key = None
            raise ServiceError(
                f"GBIF download {download.key} holds {read:,} of its {download.total_records:,} records."
            )
        if download.key not in self._mirror.query("select source_id from stored_sources")["source_id"]:
            intake.close()
        # GBIF may hand back a download up to two days old, which cannot speak for later records.
        unseen.difference_update(self._held().filter(pl.col("updated_at") > download.created)["gbif_id"])
        return True

    def _keep(self, terms: pl.DataFrame, intake: Intake, unseen: set[int], checklist_key: str) -> None:
        rows = occurrence_rows(terms, intake, Calendar(intake.name), checklist_key)
        intake.keep(OCCURRENCES, rows)
        # A rejected row is listed too, or the counts would never agree.
        wanted: dict[int, int | None] = dict.fromkeys(terms["gbifID"].cast(pl.Int64, strict=False).drop_nulls())
        if not self._is_target_group:
            area = self.scope.area
            if area.outline is not None and not area.is_drawn:
                rows = rows.filter(is_inside(area.outline, rows))
            wanted |= dict(rows.select("gbif_id", "observation_id").drop_nulls().iter_rows())
        self.listing.add(wanted)
        unseen.difference_update(wanted)

    def _held(self) -> pl.DataFrame:
        """When GBIF last interpreted each listed record, as far as we know."""
        self._mirror.checkpoint()
        return self._mirror.query(f"""
            select gbif_id, max(updated_at) as updated_at
            from stored_occurrences
            semi join (from {newest(LISTINGS, in_scopes([self.listing.scope]))} where is_listed) on item_id = gbif_id
            group by gbif_id
        """)

    def _is_large(self, records: int) -> bool:
        return records > self._settings.download_above

    def _build_query(self) -> Query:
        scope = self.scope
        equal = {"occurrenceStatus": "PRESENT"}
        ranges: dict[str, tuple[float, float]] = {"year": scope.years} if scope.years else {}
        if scope.area.country:
            equal["country"] = scope.area.country
        if box := scope.area.box:
            ranges |= {"decimalLongitude": (box[0], box[2]), "decimalLatitude": (box[1], box[3])}
        if self._is_target_group and scope.target_group_key:
            return Query(self._settings.checklist_key, [scope.target_group_key], equal, ranges)
        return Query(self._settings.checklist_key, scope.gbif_keys, equal | {"datasetKey": INATURALIST_DATASET}, ranges)
