"""The iNaturalist endpoints that a pull uses: https://api.inaturalist.org/v1/docs and /v2/docs."""

from collections.abc import Collection, Iterable, Iterator
from itertools import batched
from typing import Any

import msgspec

from idtrail.errors import ServiceError
from idtrail.ingest.inaturalist.records import Observation, Reference, Taxon, fields
from idtrail.ingest.pulling.http import Client, Params, RefusedError

PAGE_SIZE = 200
TAXA_PER_REQUEST = 30
_FIELDS = fields()


class Page[T](msgspec.Struct):
    total_results: int
    results: list[T]


class Located(msgspec.Struct):
    id: int
    location: str | None = None


class Withdrawn(msgspec.Struct):
    id: int
    observation: Located


class Place(msgspec.Struct):
    id: int
    name: str = ""
    display_name: str | None = None
    admin_level: int | None = None
    geometry_geojson: dict[str, Any] | None = None


class Api:
    def __init__(self, client: Client) -> None:
        self.client = client
        # For each list of taxa that was counted, whether v2 searches by it as v1 does.
        self._suits_v2: dict[str, bool] = {}

    def count(self, search: Params) -> int:
        """How many records a search finds. Ask this first: it also learns which version takes the search.

        `ident_taxon_id` is confirmed only for v1, which answers with every field. v2 may refuse it, or ignore it
        and list every taxon, so v2 is used only where it counts what v1 does.
        """
        params: Params = {**search, "per_page": 0}
        taxa = str(search["ident_taxon_id"])
        try:
            count = self._search(params, "id", Page[Reference]).total_results
        except RefusedError as error:
            if error.status not in (400, 422) or not self._suits_v2.get(taxa, True):
                raise
            self._suits_v2[taxa] = False
            return self.count(search)
        if taxa not in self._suits_v2:
            confirmed = self.client.get("/v1/observations", params, Page[Reference]).total_results
            # A record may come or go between the two. An empty area says nothing about the filter.
            if count or confirmed:
                self._suits_v2[taxa] = abs(count - confirmed) <= confirmed // 1000
            return confirmed
        return count

    def uses_v2(self, search: Params) -> bool:
        return self._suits_v2.get(str(search.get("ident_taxon_id")), True)

    def walk(self, search: Params, above: int = 0) -> Iterator[list[Observation]]:
        """Every page of a search, by rising id. Page numbers would give out at 10,000 records."""
        promised = 0
        while True:
            page = self.page_by_id({**search, "id_above": above})
            if promised and not page.results:
                page = self.page_by_id({**search, "id_above": above})
            if not page.results:
                if missing := page.total_results or promised:
                    raise ServiceError(
                        f"iNaturalist stopped short: it stated {missing:,} more records than it sent. "
                        "The next run goes on from here."
                    )
                return
            yield page.results
            last = max(record.id or 0 for record in page.results)
            promised = page.total_results - len(page.results)
            if promised <= 0:
                return
            if last <= above:
                raise ServiceError("iNaturalist ignored the paging cursor, so its records cannot be walked.")
            above = last

    def by_id(self, ids: Iterable[int], search: Params | None = None) -> Iterator[tuple[list[Observation], set[int]]]:
        """Records in batches, each with the ids that did not come."""
        for batch in batched(sorted(ids), PAGE_SIZE, strict=False):
            records = self._all_of(batch, search or {})
            yield records, set(batch) - {record.id for record in records}

    def confirm_absent(self, ids: set[int]) -> Iterator[tuple[list[Observation], set[int]]]:
        """Ask again for missing records, beside one that exists, so that an empty reply deletes nothing."""
        latest = self._search({"per_page": 1}, "id", Page[Located]).results
        for batch in batched(sorted(ids), PAGE_SIZE - 1, strict=False):
            records = self._all_of([*batch, *(witness.id for witness in latest)], {})
            if not latest or not records:
                raise ServiceError("iNaturalist is answering with empty results. Nothing was deleted; run again later.")
            yield (
                [record for record in records if record.id in batch],
                set(batch) - {record.id for record in records},
            )

    def newest_ids(self, search: Params, above: int, below: int | None) -> Page[Located]:
        return self._search({**search, **_newest_between(above, below)}, "id", Page[Located])

    def newest_withdrawn(self, search: Params, above: int, below: int | None) -> Page[Withdrawn]:
        """Observers' withdrawn identifications. Only v1 searches identifications, and it sends every field."""
        return self.client.get("/v1/identifications", withdrawn_page(search, above, below), Page[Withdrawn])

    def taxa(self, ids: Iterable[int]) -> Iterator[list[Taxon]]:
        for batch in batched(sorted(ids), TAXA_PER_REQUEST, strict=False):
            yield self.client.get(f"/v1/taxa/{joined(batch)}", {}, Page[Taxon]).results

    def search_taxa(self, name: str) -> list[Taxon]:
        params: Params = {"q": name, "is_active": "any", "per_page": PAGE_SIZE}
        return self.client.get("/v1/taxa", params, Page[Taxon]).results

    def search_places(self, name: str) -> list[Place]:
        return self.client.get("/v1/places/autocomplete", {"q": name, "order_by": "area"}, Page[Place]).results

    def place(self, place_id: int) -> Place | None:
        return next(iter(self.client.get(f"/v1/places/{place_id}", {}, Page[Place]).results), None)

    def _all_of(self, ids: Collection[int], search: Params) -> list[Observation]:
        """A page is cut short without a word, and a record that was left off it would be taken for deleted."""
        page = self.page_by_id({**search, "id": joined(ids)})
        rest = set(ids) - {record.id for record in page.results}
        is_cut = page.total_results > len(page.results) and 0 < len(rest) < len(set(ids))
        return page.results + (self._all_of(sorted(rest), search) if is_cut else [])

    def page_by_id(self, search: Params) -> Page[Observation]:
        params = {**search, "order_by": "id", "order": "asc", "per_page": PAGE_SIZE}
        return self._search(params, _FIELDS, Page[Observation])

    def _search[T](self, params: Params, wanted: str, reply: type[T]) -> T:
        if not self.uses_v2(params):
            return self.client.get(
                "/v1/observations", {**params, **({"only_id": "true"} if wanted == "id" else {})}, reply
            )
        return self.client.get("/v2/observations", {**params, "fields": wanted}, reply)


def joined(ids: Iterable[int]) -> str:
    return ",".join(map(str, ids))


def withdrawn_page(search: Params, above: int, below: int | None) -> Params:
    return {"current": "false", **search, **_newest_between(above, below), "own_observation": "true"}


def _newest_between(above: int, below: int | None) -> Params:
    bounds = {"id_above": above} | ({"id_below": below} if below else {})
    return {**bounds, "order_by": "id", "order": "desc", "per_page": PAGE_SIZE}
