"""A pull: bringing every study's records in every region up to date from both services."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from datetime import timedelta

from idtrail.errors import IdtrailError, ServiceError
from idtrail.ingest.gbif.datasets import fetch_titles
from idtrail.ingest.gbif.downloads import DownloadPendingError
from idtrail.ingest.gbif.feed import GbifFeed
from idtrail.ingest.inaturalist.api import Api
from idtrail.ingest.inaturalist.feed import INaturalistFeed
from idtrail.ingest.inaturalist.histories import UNKNOWN_TAXA, Histories
from idtrail.ingest.inaturalist.reconciliation import Reconciliation
from idtrail.ingest.pulling import coverage
from idtrail.ingest.pulling.budget import BudgetSpentError, request_budget
from idtrail.ingest.pulling.guard import HeldBackError, ShrinkGuard
from idtrail.ingest.pulling.http import Client, UnreachableError
from idtrail.ingest.pulling.listing import retire_other_scopes
from idtrail.ingest.pulling.mirror import Mirror, mirroring
from idtrail.ingest.pulling.scopes import Scope, resolve_scopes
from idtrail.workspace import Workspace


@dataclass
class RegionPull:
    study: str
    region: str
    # Records that the services state, and that the workspace holds as listed, by source.
    expected: dict[str, int] = field(default_factory=dict)
    received: dict[str, int] = field(default_factory=dict)
    # Why the region's pull failed or was held back. Its stored data are sound all the same.
    problem: str | None = None
    # What it waits for, which is no failure.
    waiting: str | None = None


@dataclass
class Pull:
    regions: list[RegionPull] = field(default_factory=list)
    requests: dict[str, int] = field(default_factory=dict)
    new_versions: int = 0
    problem: str | None = None
    waiting: str | None = None


def pull_records(workspace: Workspace, *, reconcile: bool = False, accept_shrink: bool = False) -> Pull:
    """Pull what is new. Trouble before the first record raises and stores nothing; later trouble is reported."""
    services = workspace.settings.services
    budget = request_budget(workspace)
    with (
        workspace.lock("pull"),
        closing(Client("iNaturalist", services.inaturalist, services.contact, budget)) as inaturalist,
        closing(Client("GBIF", services.gbif, services.contact)) as gbif,
        mirroring(workspace) as mirror,
    ):
        puller = _Puller(workspace, mirror, Api(inaturalist), gbif, accept_shrink=accept_shrink)
        result = Pull()
        try:
            puller.survey()
            try:
                puller.fetch(reconcile=reconcile)
            except BudgetSpentError:
                raise
            except ServiceError as error:
                result.problem = str(error)
        except BudgetSpentError as spent:
            result.waiting = str(spent)
        mirror.checkpoint()
        result.regions = [region.counted() for region in puller.regions]
        result.requests = {client.name: client.requests for client in (inaturalist, gbif)}
        result.new_versions = mirror.stored["observations"] + mirror.stored["occurrences"]
        return result


@dataclass
class _Region:
    scope: Scope
    extent: coverage.Extent
    result: RegionPull
    inaturalist: INaturalistFeed
    reconciliation: Reconciliation
    gbif: list[GbifFeed]

    def counted(self) -> RegionPull:
        feeds = [("iNaturalist", self.inaturalist.expected, len(self.inaturalist.current))]
        feeds += [(feed.name, feed.expected, len(feed.listing)) for feed in self.gbif]
        self.result.expected = {name: expected for name, expected, _ in feeds}
        self.result.received = {name: received for name, _, received in feeds}
        return self.result


class _Puller:
    def __init__(self, workspace: Workspace, mirror: Mirror, api: Api, gbif: Client, *, accept_shrink: bool) -> None:
        self.regions: list[_Region] = []
        self._workspace, self._mirror, self._api, self._gbif = workspace, mirror, api, gbif
        self._settings = settings = workspace.settings
        self._guard = ShrinkGuard(settings.sync.max_shrink, is_off=accept_shrink)
        self._histories = Histories(api, mirror, timedelta(hours=settings.sync.overlap_hours), self._guard)
        self._coverage = mirror.cursor(coverage.CURSOR, coverage.Coverage)

    def survey(self) -> None:
        settings = self._settings
        self._coverage.has_pulled |= bool(settings.studies)
        feeds: dict[str, INaturalistFeed] = {}
        regions = []
        for scope in resolve_scopes(settings, self._workspace.root, self._mirror, self._api, self._gbif):
            gbif = [
                GbifFeed(scope, self._gbif, settings, self._mirror, self._guard, is_target_group=is_target)
                for is_target in ([False, True] if scope.target_group else [False])
            ]
            # Studies that differ only in their model share a search.
            feed = feeds[scope.key] = feeds.get(scope.key) or INaturalistFeed(scope, self._histories)
            extent = coverage.Extent.of(settings, scope.study, scope.region)
            reconciliation = Reconciliation(feed, gbif[0].listing, settings.sync)
            regions.append(_Region(scope, extent, RegionPull(scope.study, scope.region), feed, reconciliation, gbif))
        for region in regions:
            try:
                region.inaturalist.survey()
                for each in region.gbif:
                    each.survey()
            except HeldBackError as error:
                region.result.problem = str(error)
        self.regions = regions

    def fetch(self, *, reconcile: bool) -> None:
        """The work is ordered so that a spent budget puts off what matters least."""
        self._each(lambda region: self._catch_up_gbif(region, reconcile=reconcile), self.regions)
        if self.regions:
            fetch_titles(self._gbif, self._mirror)
        self._each(self._catch_up, self.regions)
        sound = [region for region in self.regions if not region.result.problem]
        self._mirror.checkpoint()
        listings = [listing for region in sound for listing in (region.inaturalist.withdrawn, region.gbif[0].listing)]
        others = {each for listing in listings for each in listing.observation_ids()}
        others = others.difference(*(region.inaturalist.current.items for region in self.regions))
        self._histories.fetch_missing(others)
        self._histories.follow(others)
        if sound and len(sound) == len(self.regions) and not any(region.result.waiting for region in sound):
            self._retire_other_scopes()
        self._histories.fetch_missing_taxa()

        fetched = len(self._histories.fresh)
        longest_first = sorted({r.scope.key: r for r in sound}.values(), key=lambda r: r.reconciliation.finished_at)
        self._each(lambda region: region.reconciliation.run(now=reconcile), longest_first)
        if len(self._histories.fresh) > fetched:
            self._histories.fetch_missing_taxa()

    def _catch_up_gbif(self, region: _Region, *, reconcile: bool) -> None:
        for feed in region.gbif:
            try:
                feed.catch_up(reconcile=reconcile)
            except DownloadPendingError as pending:
                region.result.waiting = str(pending)

    def _catch_up(self, region: _Region) -> None:
        region.inaturalist.catch_up()
        region.inaturalist.compare_counts()
        region.inaturalist.compare_withdrawn()
        if region.extent not in self._coverage.complete:
            self._coverage.complete.append(region.extent)

    def _retire_other_scopes(self) -> None:
        scopes = [UNKNOWN_TAXA]
        for region in self.regions:
            listings = [region.inaturalist.current, region.inaturalist.withdrawn, *(f.listing for f in region.gbif)]
            scopes += [listing.scope for listing in listings]
        retire_other_scopes(self._mirror, scopes)
        self._coverage.complete = list(dict.fromkeys(region.extent for region in self.regions))

    @staticmethod
    def _each(work: Callable[[_Region], None], regions: list[_Region]) -> None:
        """One region's trouble stops no other, unless a service is down or the budget spent."""
        for region in regions:
            if not region.result.problem:
                try:
                    work(region)
                except BudgetSpentError, UnreachableError:
                    raise
                except IdtrailError as error:
                    region.result.problem = str(error)
