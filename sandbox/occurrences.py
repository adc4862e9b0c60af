"""GBIF's index: what publishers last sent it, under GBIF's own ids."""

import random
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from idtrail.sandbox.documents import SITE, photo_url
from idtrail.sandbox.geography import Point
from idtrail.sandbox.records import Observation
from idtrail.sandbox.taxonomy import Taxon

INATURALIST_DATASET = "50c9509d-22c7-4a22-a47d-8c48425ef4a7"
CHECKLIST_DATASET = "00000000-0000-4000-8000-000000000001"
ATLAS_DATASET = "00000000-0000-4000-8000-000000000002"
DATASET_TITLES = {
    INATURALIST_DATASET: "Simulated iNaturalist Research-grade Observations",
    CHECKLIST_DATASET: "Simulated bird checklists",
    ATLAS_DATASET: "Simulated bird atlas",
}

# iNaturalist's code: the address in GBIF's searches, and the name in its downloads.
OPEN_LICENCES = {
    "cc0": ("http://creativecommons.org/publicdomain/zero/1.0/legalcode", "CC0_1_0"),
    "cc-by": ("http://creativecommons.org/licenses/by/4.0/legalcode", "CC_BY_4_0"),
    "cc-by-nc": ("http://creativecommons.org/licenses/by-nc/4.0/legalcode", "CC_BY_NC_4_0"),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Published:
    """A record as its publisher sends it."""

    dataset_key: str
    occurrence_id: str
    catalog_number: str
    taxon: Taxon
    country: str
    point: Point | None
    event_date: str  # a time, a day, a month, a year, or a range with a slash
    license_code: str
    status: str = "PRESENT"
    terms: dict[str, Any] = field(default_factory=dict)  # passed on as they are

    def date_part(self, position: int) -> int | None:
        """The year (0), month (1) or day (2), where both ends of the date agree on it."""
        ends = {tuple(end[:10].split("-")[: position + 1]) for end in self.event_date.split("/")}
        parts = ends.pop()
        return int(parts[position]) if not ends and len(parts) > position else None


@dataclass(slots=True)
class Occurrence:
    key: int
    last_interpreted: datetime
    record: Published


class OccurrenceIndex:
    def __init__(self, rng: random.Random) -> None:
        self.by_occurrence_id: dict[str, Occurrence] = {}
        self._rng = rng
        self._keys: dict[str, int] = {}  # a record that returns gets its old key back
        self._issued = 0

    def crawl(self, records: Iterable[Published], at: datetime, *, reinterpret_all: bool) -> None:
        """Replace the index with what the publishers now send."""
        crawled = {}
        for record in records:
            name = record.occurrence_id
            known = self.by_occurrence_id.get(name)
            if reinterpret_all or known is None or known.record != record:
                known = Occurrence(self._keys.get(name) or self._issue_key(name), at, record)
            crawled[name] = known
        self.by_occurrence_id = crawled

    def reassign_key(self, occurrence: Occurrence, at: datetime) -> None:
        occurrence.key, occurrence.last_interpreted = self._issue_key(occurrence.record.occurrence_id), at

    def _issue_key(self, occurrence_id: str) -> int:
        # Real keys exceed 32 bits and are not in order of time.
        self._issued += 1
        self._keys[occurrence_id] = self._rng.randrange(500, 600) * 10_000_000 + self._issued
        return self._keys[occurrence_id]


def occurrence_id(observation_id: int) -> str:
    # The scheme varies among real records too.
    return f"{SITE if observation_id % 50 else SITE.replace('https', 'http')}/observations/{observation_id}"


def published(observation: Observation) -> Published | None:
    """What iNaturalist sends to GBIF: research-grade, openly licensed records only."""
    taxon, licence, observed_at = observation.taxon, observation.license_code, observation.observed_at
    if observation.quality_grade != "research" or licence not in OPEN_LICENCES or not (taxon and observed_at):
        return None
    observer = observation.observer
    local_time = observed_at.astimezone(observation.region.time_zone).isoformat()
    improving = next(e for e in observation.identifications if e.is_current and taxon.contains(e.taxon))
    withheld = f"Coordinate uncertainty increased to {observation.public_accuracy_m}m at the request of the observer"
    return Published(
        dataset_key=INATURALIST_DATASET,
        occurrence_id=occurrence_id(observation.id),
        catalog_number=str(observation.id),
        taxon=taxon,
        country=observation.region.country,
        point=observation.point,
        event_date=local_time[:19],
        license_code=licence,
        terms={
            "institutionCode": "iNaturalist",
            "collectionCode": "Observations",
            "taxonID": str(taxon.id),
            "eventTime": local_time[11:],
            "modified": gbif_time(observation.updated_at),
            "coordinateUncertaintyInMeters": observation.public_accuracy_m and float(observation.public_accuracy_m),
            "informationWithheld": withheld if observation.is_obscured else None,
            "recordedBy": observer.name,
            "rightsHolder": observer.name,
            "http://unknown.org/nick": observer.login,
            "identifiedBy": improving.user.name,
            "identificationID": str(improving.id),
            "dateIdentified": improving.created_at.isoformat()[:19],
            "media": [
                {
                    "type": "StillImage",
                    "format": "image/jpeg",
                    "identifier": photo_url(photo_id, "original"),
                    "creator": observer.name,
                    "license": OPEN_LICENCES[licence][0].removesuffix("legalcode"),
                }
                for photo_id in observation.photo_ids
                if observation.photo_license_code
            ],
        },
    )


def gbif_time(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds")
