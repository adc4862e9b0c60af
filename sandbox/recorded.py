"""Recorded iNaturalist observations, to be served in place of a simulated world."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

from idtrail.sandbox.geography import Region
from idtrail.sandbox.index import Index
from idtrail.sandbox.occurrences import Occurrence
from idtrail.sandbox.taxonomy import Taxon, Taxonomy

Json = Mapping[str, Any]


class Recorded:
    """Version 1 observations with the taxa embedded in them. GBIF knows their names and holds no records."""

    def __init__(
        self,
        records: Iterable[Json] = (),
        *,
        taxa: Iterable[Json] = (),
        place_id: int | None = None,
        now: datetime | None = None,
    ) -> None:
        """`place_id` puts every record in that one place, which covers the globe."""
        self.now = datetime(2000, 1, 1, tzinfo=UTC)
        self.taxonomy = Taxonomy()
        self.places = (Region("Recorded place", "ZZ", place_id, (-180, -90, 180, 90)),) if place_id else ()
        self._index = Index()
        for taxon in taxa:
            self.taxonomy.put(Taxon.from_json(taxon))
        self.update(records, now=now)

    def update(self, records: Iterable[Json], *, now: datetime | None = None) -> None:
        """Add records, or replace them with versions that are no older.

        The clock is set to `now`, or else moves on to the latest `updated_at`.
        """
        for record in records:
            updated_at = datetime.fromisoformat(record["updated_at"])
            known = self._index.observations.get(record["id"])
            if known and known.updated_at > updated_at:
                continue
            self._index.put({**record, "place_ids": self._place_ids(record)})
            self.now = max(self.now, updated_at)
            for holder in (record, *(record.get("identifications") or ())):
                if taxon := holder.get("taxon"):
                    for each in (*(taxon.get("ancestors") or ()), taxon):
                        self.taxonomy.put(Taxon.from_json(each))
        self.now = (now or self.now).astimezone(UTC)

    def index(self) -> Index:
        return self._index

    def occurrences(self) -> list[Occurrence]:
        return []

    def _place_ids(self, record: Json) -> list[int]:
        if self.places:
            return [place.place_id for place in self.places]
        return record.get("place_ids") or ([record["source_place_id"]] if "source_place_id" in record else [])
