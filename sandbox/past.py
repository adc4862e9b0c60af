"""A world's state, and the years of uploads and swaps that led to it."""

import random
from datetime import UTC, datetime, timedelta
from functools import partial

from idtrail.sandbox.behaviour import Behaviour
from idtrail.sandbox.crowd import Crowd
from idtrail.sandbox.geography import REGIONS
from idtrail.sandbox.ledger import Ledger
from idtrail.sandbox.occurrences import OccurrenceIndex, published
from idtrail.sandbox.species import LOOKALIKES, PAST_SWAPS, STUDY_SPECIES, first_taxonomy
from idtrail.sandbox.survey import Survey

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
    ) -> None:
        """`observations` are shared among the regions; each region has `sites` survey sites."""
        self.now = PRESENT
        self.regions = REGIONS
        self.behaviour = behaviour or Behaviour()
        self.taxonomy = first_taxonomy()
        self._rng = random.Random(seed)
        self._ledger = Ledger(self.taxonomy)
        observers = observations // (len(REGIONS) * _UPLOADS_PER_OBSERVER) + 1
        self._crowd = Crowd(self._ledger, self.behaviour, self._rng, observers)
        self._last_id = FIRST_OBSERVATION_ID
        self._live(observations)
        self._study = [self.taxonomy.named(name) for name in STUDY_SPECIES]
        self._lookalikes = [self.taxonomy.named(name) for name in LOOKALIKES]
        # Catalogue numbers in other datasets overlap iNaturalist's ids, as real ones do.
        self._survey = Survey(
            self.taxonomy, self._rng, sites=sites, visits=visits, first_catalog_number=FIRST_OBSERVATION_ID
        )
        self._gbif = OccurrenceIndex(self._rng)
        self.export_to_gbif()

    def export_to_gbif(self, *, reinterpret_all: bool = False) -> None:
        """Bring GBIF up to date, moving `lastInterpreted` on the records that changed, or on all."""
        records = filter(None, map(published, self._ledger.surviving()))
        self._gbif.crawl([*records, *self._survey.records], self.now, reinterpret_all=reinterpret_all)

    def _live(self, observations: int) -> None:
        span = int((PRESENT - START).total_seconds())
        for number, second in enumerate(sorted(self._rng.randrange(span) for _ in range(observations))):
            upload = partial(self._crowd.upload, self._next_id(), REGIONS[number % len(REGIONS)])
            self._crowd.plan(START + timedelta(seconds=second), upload)
        for year, (old, new) in enumerate(PAST_SWAPS.items(), 2023):
            swap = partial(self._ledger.swap, self.taxonomy.named(old), new)
            self._crowd.plan(START.replace(year=year), swap)
        self._crowd.act_until(PRESENT)

    def _next_id(self) -> int:
        # The gaps stand for the rest of the world's uploads, and leave room for late arrivals.
        self._last_id += self._rng.randrange(5, 200)
        return self._last_id
