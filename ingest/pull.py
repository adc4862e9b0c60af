"""A pull: bringing every study's records in every region up to date from both services."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from datetime import timedelta

from idtrail.errors import IdtrailError, ServiceError
from idtrail.ingest.budget import Budget, BudgetSpentError
from idtrail.ingest.coverage import Coverage, cursor_name
from idtrail.ingest.gbif.downloads import DownloadPendingError
from idtrail.ingest.gbif.feed import GbifFeed
from idtrail.ingest.guard import HeldBackError, ShrinkGuard
from idtrail.ingest.http import Client, UnreachableError
from idtrail.ingest.inaturalist.api import Api
from idtrail.ingest.inaturalist.feed import INaturalistFeed
from idtrail.ingest.inaturalist.histories import Histories
from idtrail.ingest.mirror import Mirror, in_scopes, mirroring
from idtrail.ingest.scopes import Scope, resolve_scopes
from idtrail.progress import log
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
    budget = Budget(workspace.store / "requests", services.inaturalist.requests_per_day)
    with (
        workspace.lock("pull"),
        closing(Client("iNaturalist", services.inaturalist, services.contact, budget)) as inaturalist,
        closing(Client("GBIF", services.gbif, services.contact)) as gbif,
        mirroring(workspace) as mirror,
    ):
        puller = _Puller(workspace, mirror, Api(inaturalist), gbif, accept_shrink=accept_shrink)
        result = puller.result
        try:
            puller.survey()
        except BudgetSpentError as spent:
            return Pull(waiting=str(spent))
        try:
            puller.fetch(reconcile=reconcile)
        except BudgetSpentError as spent:
            result.waiting = str(spent)
        except ServiceError as error:
            result.problem = str(error)
        mirror.checkpoint()
        puller.count_received()
        result.requests = {client.name: client.requests for client in (inaturalist, gbif)}
        result.new_versions = mirror.stored["observations"] + mirror.stored["occurrences"]
        return result


@dataclass
class _Region:
    scope: Scope
    result: RegionPull
    inaturalist: INaturalistFeed
    gbif: list[GbifFeed]


class _Puller:
    def __init__(self, workspace: Workspace, mirror: Mirror, api: Api, gbif: Client, *, accept_shrink: bool) -> None:
        self.result = Pull()
        self._workspace, self._mirror, self._api, self._gbif = workspace, mirror, api, gbif
        self._sync = workspace.settings.sync
        self._guard = ShrinkGuard(self._sync.max_shrink, is_off=accept_shrink)
        self._histories = Histories(api, mirror, timedelta(hours=self._sync.overlap_hours), self._guard)
        self._regions: list[_Region] = []

    def survey(self) -> None:
        settings = self._workspace.settings
        for scope in resolve_scopes(settings, self._workspace.root, self._mirror, self._api, self._gbif):
            gbif = [
                GbifFeed(
                    scope,
                    self._gbif,
                    settings.services.gbif,
                    self._mirror,
                    self._guard,
                    is_target_group=is_target,
                )
                for is_target in ([False, True] if scope.target_group else [False])
            ]
            feed = INaturalistFeed(scope, self._histories)
            self._regions.append(_Region(scope, RegionPull(scope.study, scope.region), feed, gbif))
        self.result.regions = [region.result for region in self._regions]
        for region in self._regions:
            try:
                region.inaturalist.survey()
                for each in region.gbif:
                    each.survey()
            except HeldBackError as error:
                region.result.problem = str(error)

    def fetch(self, *, reconcile: bool) -> None:
        """The work is ordered so that a spent budget puts off what matters least."""
        for region in self._regions:
            if (coverage := self._coverage(region)).scope != region.scope.key:
                coverage.scope, coverage.is_partial = region.scope.key, True
        interval = timedelta(days=self._sync.reconcile_days)
        due = {id(r) for r in self._regions if reconcile or r.inaturalist.is_due(interval)}

        def catch_up(region: _Region) -> None:
            region.inaturalist.catch_up()
            region.inaturalist.compare_listings()
            self._coverage(region).is_partial = False

        def catch_up_gbif(region: _Region) -> None:
            for feed in region.gbif:
                try:
                    feed.catch_up(reconcile=id(region) in due)
                except DownloadPendingError as pending:
                    region.result.waiting = str(pending)

        self._each(catch_up_gbif)
        self._each(catch_up)
        searched = {each for region in self._regions for each in region.inaturalist.current.items}
        sound = [region for region in self._regions if not region.result.problem]
        listings = [listing for r in sound for listing in (r.inaturalist.withdrawn, r.gbif[0].listing)]
        others = {each for listing in listings for each in listing.observation_ids()} - searched
        self._histories.fetch_missing(others)
        self._histories.follow(others)
        self._histories.fetch_missing_taxa()
        if due := due.intersection(map(id, sound)):
            log.info("Reconciling with iNaturalist")
            self._each(lambda region: region.inaturalist.reconcile(self._sync.reread_records), only=due)
            self._histories.refetch(others | self._once_listed())
            self._histories.fetch_missing_taxa()
            self._each(lambda region: region.inaturalist.mark_reconciled(), only=due)

    def count_received(self) -> None:
        for region in self._regions:
            feeds = [("iNaturalist", region.inaturalist.expected, region.inaturalist.current)]
            feeds += [
                (name, f.expected, f.listing) for name, f in zip(("GBIF", "target group"), region.gbif, strict=False)
            ]
            region.result.expected = {name: expected for name, expected, _ in feeds}
            region.result.received = {name: len(listing) for name, _, listing in feeds}

    def _each(self, work: Callable[[_Region], None], only: set[int] | None = None) -> None:
        """One region's trouble stops no other, unless a service is down or the budget spent."""
        for region in self._regions:
            if not region.result.problem and (only is None or id(region) in only):
                try:
                    work(region)
                except (BudgetSpentError, UnreachableError):
                    raise
                except IdtrailError as error:
                    region.result.problem = str(error)

    def _once_listed(self) -> set[int]:
        """Records that have left every search. Those whose first report we hold are still of use."""
        scopes = [listing.scope for r in self._regions for listing in (r.inaturalist.current, r.inaturalist.withdrawn)]
        ids = self._mirror.query(f"select distinct observation_id from {in_scopes(scopes)} where not is_listed")
        searched = {each for region in self._regions for each in region.inaturalist.current.items}
        return set(ids.to_series().drop_nulls()) - searched - self._histories.deleted

    def _coverage(self, region: _Region) -> Coverage:
        return self._mirror.cursor(cursor_name(region.scope.study, region.scope.region), Coverage)
