"""The target group: repeat visits to sites of known occupancy, published to GBIF without histories."""

import math
import random
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import count

import polars as pl

from idtrail.sandbox.geography import REGIONS, Point, Region, rainfall_mm, wetness
from idtrail.sandbox.occurrences import ATLAS_DATASET, CHECKLIST_DATASET, Published
from idtrail.sandbox.species import SONGBIRDS, STUDY_SPECIES
from idtrail.sandbox.taxonomy import Taxon, Taxonomy

DETECTION = 0.55
FALSE_POSITIVE = 0.03

# Name: (logit of occupancy at middling rainfall, its slope in standardised rainfall).
_OCCUPANCY = STUDY_SPECIES | dict.fromkeys(SONGBIRDS[1:], (0.5, 0.0))
SEASON_START, SEASON_DAYS = date(2025, 4, 1), 150
MOST_ENCOUNTERS = len(_OCCUPANCY) + 1
_SURVEYORS = 12


@dataclass(frozen=True)
class Site:
    id: int
    region: Region
    point: Point
    occupancy_probability: dict[Taxon, float]
    occupants: frozenset[Taxon]


class Survey:
    def __init__(
        self, taxonomy: Taxonomy, rng: random.Random, *, sites: int, visits: int, first_catalog_number: int
    ) -> None:
        """`sites` is the number in each region, and `visits` the number to each site."""
        self._taxonomy, self._rng = taxonomy, rng
        self._birds = {taxonomy.named(name): line for name, line in _OCCUPANCY.items()}
        self._ever_present = taxonomy.named(SONGBIRDS[0])
        self._numbers = count(first_catalog_number)
        self.records: list[Published] = []
        self.sites = [self._site(number, region) for number, region in enumerate(REGIONS * sites, 1)]
        for site in self.sites:
            for day in rng.sample(range(SEASON_DAYS), min(visits, SEASON_DAYS)):
                self.visit(site, SEASON_START + timedelta(days=day))

    def visit(self, site: Site, day: date) -> list[Published]:
        """Record one visit. One bird is seen on all of them, so every visit can be inferred."""
        rng = self._rng
        seen = [
            bird for bird in self._birds if rng.random() < (DETECTION if bird in site.occupants else FALSE_POSITIVE)
        ]
        statuses = dict.fromkeys([self._ever_present, *seen], "PRESENT")
        if rng.random() < 0.05:
            statuses.setdefault(rng.choice(list(self._birds)), "ABSENT")
        dataset_key = rng.choice((CHECKLIST_DATASET, CHECKLIST_DATASET, ATLAS_DATASET))
        is_vague = dataset_key == ATLAS_DATASET and rng.random() < 0.3
        vague_dates = (f"{day:%Y}", f"{day:%Y-%m}", f"{day - timedelta(days=9)}/{day}")
        event_date = rng.choice(vague_dates) if is_vague else day.isoformat()
        point = None if is_vague and rng.random() < 0.2 else site.point
        terms = {
            "recordedBy": f"Simulated Surveyor {site.region.country}-{rng.randrange(_SURVEYORS) + 1}",
            "eventID": f"simulated-visit-{site.id}-{day}",
            "locality": f'"Simulated site {site.id}, Ærø',  # GBIF does not escape a quotation mark
            "coordinateUncertaintyInMeters": point and 100.0,
        }
        records = [
            Published(
                dataset_key=dataset_key,
                occurrence_id=f"urn:simulated:{number}",
                catalog_number=str(number),
                taxon=bird,
                country=site.region.country,
                point=point,
                event_date=event_date,
                license_code="cc-by" if dataset_key == CHECKLIST_DATASET else "cc0",
                status=status,
                terms=terms,
            )
            for (bird, status), number in zip(statuses.items(), self._numbers, strict=False)
        ]
        self.records += records
        return records

    def encounters(self, site: Site) -> list[Taxon]:
        """The birds that someone really meets on a walk there."""
        met = [bird for bird in self._birds if bird in site.occupants and self._rng.random() < DETECTION]
        return [self._ever_present, *met]

    def occupancy(self) -> pl.DataFrame:
        return pl.DataFrame(
            {
                "site": site.id,
                "region": site.region.name,
                "longitude": site.point[0],
                "latitude": site.point[1],
                "rainfall_mm": rainfall_mm(site.point),
                "name": self._taxonomy.today(bird).name,
                "occupancy_probability": probability,
                "is_occupied": bird in site.occupants,
            }
            for site in self.sites
            for bird, probability in site.occupancy_probability.items()
        )

    def _site(self, number: int, region: Region) -> Site:
        point = region.random_point(self._rng)
        probability = {
            bird: 1 / (1 + math.exp(-level - slope * wetness(point))) for bird, (level, slope) in self._birds.items()
        }
        occupants = frozenset(bird for bird in probability if self._rng.random() < probability[bird])
        return Site(number, region, point, probability, occupants)
