"""GBIF's occurrence search: https://techdocs.gbif.org/en/openapi/v1/occurrence."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from typing import Any

import msgspec
import polars as pl

from idtrail.errors import ServiceError
from idtrail.ingest.gbif.records import TERMS
from idtrail.ingest.pulling.http import Client, Params
from idtrail.settings.services import CHECKLISTS
from idtrail.store.kinds import HIGHER_RANKS
from idtrail.tabular.tables import ROW

PAGE_SIZE = 300
# Offsets past 10,000 are slow, and past 100,000 refused.
SLICE_RECORDS = 9_000
MAX_OFFSET = 100_000
# What a search can be halved on: the whole range, and the step between neighbouring values.
_AXES: dict[str, tuple[float, float, float]] = {
    "year": (1000, datetime.now(UTC).year + 1, 1),
    "month": (1, 12, 1),
    "decimalLatitude": (-90, 90, 1e-6),
    "decimalLongitude": (-180, 180, 1e-6),
    "day": (1, 31, 1),
}


@dataclass(frozen=True)
class Query:
    checklist_key: str
    taxon_keys: list[str]
    equal: dict[str, str] = field(default_factory=dict)
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    interpreted_since: date | None = None

    @property
    def params(self) -> Params:
        since = {"lastInterpreted": f"{self.interpreted_since},*"} if self.interpreted_since else {}
        ranges = {name: ",".join(map(plain_number, bounds)) for name, bounds in self.ranges.items()}
        return {
            "checklistKey": self.checklist_key,
            "taxonKey": self.taxon_keys,
            **self.equal,
            **ranges,
            **since,
        }


class _Page(msgspec.Struct, rename="camel"):
    count: int
    results: list[dict[str, Any]]
    end_of_records: bool = True


def count(client: Client, query: Query) -> int:
    return page(client, query, 0, 0).count


def slices(client: Client, query: Query, total: int) -> Iterator[tuple[Query, int]]:
    """Split a search into parts that are quick to page through, each with its count."""
    if total <= SLICE_RECORDS:
        yield from [(query, total)] if total else []
        return
    for name, (low, high, step) in _AXES.items():
        low, high = query.ranges.get(name, (low, high))
        if high - low < step / 2:
            continue
        middle = round((low + high) / 2 // step * step, 6)
        halves = [
            replace(query, ranges=query.ranges | {name: half})
            for half in ((low, middle), (round(middle + step, 6), high))
        ]
        counts = [count(client, half) for half in halves]
        # Records without this field fall in neither half, so such a split would lose them.
        if sum(counts) >= total:
            for half, part in zip(halves, counts, strict=True):
                yield from slices(client, half, part)
            return
    if total > MAX_OFFSET:
        raise ServiceError(
            f"GBIF cannot page through these {total:,} records. Lower services.gbif.download_above to use a download."
        )
    yield query, total


def pages(client: Client, query: Query) -> Iterator[pl.DataFrame]:
    """The records of one slice, as text terms. GBIF's order can shift mid-walk, so a short walk is redone."""
    seen: set[int] = set()
    for _ in range(3):
        offset, stated = 0, 0
        while True:
            reply = page(client, query, offset, min(PAGE_SIZE, MAX_OFFSET - offset))
            stated = reply.count if reply.results else max(stated, reply.count)
            if fresh := [record for record in reply.results if record["key"] not in seen]:
                seen.update(record["key"] for record in fresh)
                yield as_terms(fresh, query.checklist_key)
            offset += len(reply.results)
            if reply.end_of_records or not reply.results or offset >= MAX_OFFSET:
                break
        if len(seen) >= stated > 0:
            return
    if stated:
        raise ServiceError(f"GBIF stated {stated:,} records and sent {len(seen):,}. Run again later.")


def as_terms(records: list[dict[str, Any]], checklist_key: str) -> pl.DataFrame:
    rows = [record | {"gbifID": record["key"]} | _classification(record, checklist_key) for record in records]
    columns = {term: [None if (value := row.get(term)) is None else str(value) for row in rows] for term in TERMS}
    return pl.DataFrame(columns, dict.fromkeys(TERMS, pl.String)).with_row_index(ROW, 1)


def plain_number(value: float) -> str:
    return f"{value:f}".rstrip("0").removesuffix(".")


def _classification(record: dict[str, Any], checklist_key: str) -> dict[str, Any]:
    """A record's taxon in the checklist asked for. Its top-level fields may be in the other one."""
    if classified := record.get("classifications", {}).get(checklist_key):
        names = {taxon.get("rank", "").lower(): taxon.get("name") for taxon in classified.get("classification", [])}
        usage = classified.get("usage", {})
        ranks = {rank: names.get(rank) for rank in (*HIGHER_RANKS, "species")}
        return ranks | {"taxonKey": usage.get("key"), "taxonRank": usage.get("rank")}
    is_backbone_key = isinstance(record.get("taxonKey"), int)
    return {"taxonKey": None} if is_backbone_key and checklist_key != CHECKLISTS["backbone"] else {}


def page(client: Client, query: Query, offset: int, limit: int) -> _Page:
    reply = client.get("/v1/occurrence/search", {**query.params, "offset": offset, "limit": limit}, _Page)
    if not all(isinstance(record.get("key"), int) for record in reply.results):
        raise ServiceError("GBIF sent records without their keys. Nothing was taken from them.")
    return reply
