"""A world's state, and the years of uploads and swaps that led to it."""

import random
from datetime import UTC, datetime, time, timedelta
from functools import cached_property, partial

from idtrail.sandbox.behaviour import Behaviour
from idtrail.sandbox.crowd import Crowd
from idtrail.sandbox.geography import REGIONS
from idtrail.sandbox.ledger import Ledger
from idtrail.sandbox.occurrences import OccurrenceIndex, published
from idtrail.sandbox.species import LOOKALIKES, PAST_SWAPS, STUDY_SPECIES, first_taxonomy
from idtrail.sandbox.survey import MOST_ENCOUNTERS, SEASON_DAYS, SEASON_START, Survey

START = datetime(2020, 1, 1, tzinfo=UTC)
PRESENT = datetime(2026, 6, 1, 12, tzinfo=UTC)
FIRST_OBSERVATION_ID = 100_000_000

_UPLOADS_PER_OBSERVER = 7


class Past:
    def __init__(
        self,
        seed: int = 0,
        observations: int = 3000,
        *,
        behaviour: Behaviour | None = None,
        sites: int = 25,
        visits: int = 4,
        outings: int = 0,
    ) -> None:
        """`observations` are shared among the regions; each region has `sites` survey sites.

        Each site has `visits` by surveyors, and `outings` by observers who upload what they meet.
        """
        self._sites, self._visits = sites, visits
        self.now = PRESENT
        self.regions = REGIONS
        self.behaviour = behaviour or Behaviour()
        self.taxonomy = first_taxonomy()
        self._rng = random.Random(seed)
        self._ledger = Ledger(self.taxonomy)
        observers = observations // (len(REGIONS) * _UPLOADS_PER_OBSERVER) + 1
        self._crowd = Crowd(self._ledger, self.behaviour, self._rng, observers)
        self._last_id = FIRST_OBSERVATION_ID
        self._live(observations, outings)
        self._study = [self.taxonomy.named(name) for name in STUDY_SPECIES]
        self._lookalikes = [self.taxonomy.named(name) for name in LOOKALIKES]
        self._gbif = OccurrenceIndex(self._rng)
        self.export_to_gbif()

    def export_to_gbif(self, *, reinterpret_all: bool = False) -> None:
        """Bring GBIF up to date, moving `lastInterpreted` on the records that changed, or on all."""
        records = filter(None, map(published, self._ledger.surviving()))
        self._gbif.crawl([*records, *self._survey.records], self.now, reinterpret_all=reinterpret_all)

    @cached_property
    def _survey(self) -> Survey:
        # Catalogue numbers in other datasets overlap iNaturalist's ids, as real ones do.
        return Survey(
            self.taxonomy, self._rng, sites=self._sites, visits=self._visits, first_catalog_number=FIRST_OBSERVATION_ID
        )

    def _live(self, observations: int, outings: int) -> None:
        span, noon = int((PRESENT - START).total_seconds()), datetime.combine(SEASON_START, time(12), UTC)
        uploads = sorted(START + timedelta(seconds=self._rng.randrange(span)) for _ in range(observations))
        walks = [
            (noon + timedelta(days=day), site, True)
            for site in range(self._sites * len(REGIONS))
            for day in self._rng.sample(range(SEASON_DAYS), outings)
        ]
        for at, number, is_walk in sorted([*((at, number, False) for number, at in enumerate(uploads)), *walks]):
            if is_walk:
                self._crowd.plan(at, partial(self._outing, [self._next_id() for _ in range(MOST_ENCOUNTERS)], number))
            else:
                self._crowd.plan(at, partial(self._crowd.upload, self._next_id(), REGIONS[number % len(REGIONS)]))
        for year, (old, new) in enumerate(PAST_SWAPS.items(), 2023):
            swap = partial(self._ledger.swap, self.taxonomy.named(old), new)
            self._crowd.plan(START.replace(year=year), swap)
        self._crowd.act_until(PRESENT)

    def _outing(self, ids: list[int], number: int, at: datetime) -> None:
        site = self._survey.sites[number]
        self._crowd.outing(ids, self._survey.encounters(site), site.region, site.point, at)

    def _next_id(self) -> int:
        # The gaps stand for the rest of the world's uploads, and leave room for late arrivals.
        self._last_id += self._rng.randrange(5, 200)
        return self._last_id
