"""iNaturalist's search index: encoded version 1 observations beside the values that searches test."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from operator import attrgetter
from typing import Any

import msgspec

from idtrail.sandbox.taxonomy import Taxon

_KEPT_SEARCHES = 16


@dataclass(slots=True, eq=False)
class IndexedIdentification:
    id: int
    created_at: datetime
    user_id: int | None
    taxon_ids: tuple[int, ...]
    category: str | None
    is_current: bool
    is_own: bool
    is_change: bool
    observation: IndexedObservation


@dataclass(slots=True, eq=False)
class IndexedObservation:
    id: int
    uuid: str | None
    created_at: datetime
    updated_at: datetime
    observed_on: str
    user_id: int | None
    taxon_ids: tuple[int, ...]
    place_ids: tuple[int, ...]
    point: list[float] | None
    quality_grade: str | None
    license_code: str | None
    is_captive: bool
    has_photos: bool
    json: bytes
    identifications: list[IndexedIdentification] = field(default_factory=list)  # the unhidden ones


class Index:
    def __init__(self) -> None:
        self.observations: dict[int, IndexedObservation] = {}
        self._searches: dict[Hashable, list[Any]] = {}

    def put(self, record: Mapping[str, Any]) -> None:
        self.observations[record["id"]] = _indexed(record)
        self._searches.clear()

    def remove(self, observation_id: int) -> None:
        self.observations.pop(observation_id, None)
        self._searches.clear()

    def remembered[Row](self, key: Hashable, search: Callable[[], list[Row]]) -> list[Row]:
        """A search's rows by id, kept until the index changes, so that a walk filters only once."""
        if key not in self._searches:
            if len(self._searches) >= _KEPT_SEARCHES:
                del self._searches[next(iter(self._searches))]
            self._searches[key] = sorted(search(), key=attrgetter("id"))
        return self._searches[key]


def _indexed(record: Mapping[str, Any]) -> IndexedObservation:
    observation = IndexedObservation(
        id=record["id"],
        uuid=record.get("uuid"),
        created_at=datetime.fromisoformat(record["created_at"]),
        updated_at=datetime.fromisoformat(record["updated_at"]),
        observed_on=record.get("observed_on") or "",
        user_id=_user_id(record),
        taxon_ids=_lineage(record),
        place_ids=tuple(record.get("place_ids") or ()),
        point=(record.get("geojson") or {}).get("coordinates"),
        quality_grade=record.get("quality_grade"),
        license_code=record.get("license_code"),
        is_captive=bool(record.get("captive")),
        has_photos=bool(record.get("photos")),
        json=msgspec.json.encode(record),
    )
    observation.identifications = [
        IndexedIdentification(
            id=each["id"],
            created_at=datetime.fromisoformat(each["created_at"]),
            user_id=_user_id(each),
            taxon_ids=_lineage(each),
            category=each.get("category"),
            is_current=each["current"],
            is_own=_user_id(each) == observation.user_id,
            is_change=bool(each.get("taxon_change")),
            observation=observation,
        )
        for each in record.get("identifications") or ()
        if not each.get("hidden")
    ]
    return observation


def _user_id(record: Mapping[str, Any]) -> int | None:
    return record["user"]["id"] if record.get("user") else None


def _lineage(record: Mapping[str, Any]) -> tuple[int, ...]:
    return Taxon.from_json(record["taxon"]).lineage if record.get("taxon") else ()
