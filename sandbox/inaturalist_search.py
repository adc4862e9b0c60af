"""Filtering, ordering and paging as iNaturalist does them."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any

from idtrail.sandbox.index import Index, IndexedIdentification, IndexedObservation
from idtrail.sandbox.wire import RefusedError, Reply, Request, json_reply

WINDOW = 10_000

Test = Callable[[Any], object]

# Parameter: the values of a row, one of which it must list.
_OBSERVATION_TERMS: dict[str, Callable[[IndexedObservation], Iterable[object]]] = {
    "id": lambda row: [row.id],
    "taxon_id": lambda row: row.taxon_ids,
    "ident_taxon_id": lambda row: (t for each in row.identifications if each.is_current for t in each.taxon_ids),
    "place_id": lambda row: row.place_ids,
    "user_id": lambda row: [row.user_id],
    "quality_grade": lambda row: [row.quality_grade],
    "license": lambda row: [row.license_code],
}
_IDENTIFICATION_TERMS: dict[str, Callable[[IndexedIdentification], Iterable[object]]] = {
    "id": lambda row: [row.id],
    "observation_id": lambda row: [row.observation.id],
    "taxon_id": lambda row: row.taxon_ids,
    "observation_taxon_id": lambda row: row.observation.taxon_ids,
    "place_id": lambda row: row.observation.place_ids,
    "user_id": lambda row: [row.user_id],
    "quality_grade": lambda row: [row.observation.quality_grade],
    "category": lambda row: [row.category],
}

# Parameter: what `true` asks for and `false` excludes.
_OBSERVATION_FLAGS: dict[str, Test] = {
    "licensed": attrgetter("license_code"),
    "captive": attrgetter("is_captive"),
    "photos": attrgetter("has_photos"),
    "geo": attrgetter("point"),
    "identified": attrgetter("taxon_ids"),
    "verifiable": lambda row: row.quality_grade != "casual",
}
_IDENTIFICATION_FLAGS: dict[str, Test] = {
    "own_observation": attrgetter("is_own"),
    "is_change": attrgetter("is_change"),
}

_BOX = ("swlng", "swlat", "nelng", "nelat")
_PAGING = {"id_above", "id_below", "page", "per_page", "order", "order_by", "only_id", "fields"}
_V2_PARAMETERS = {
    *_OBSERVATION_TERMS,
    *_OBSERVATION_FLAGS,
    *_BOX,
    *_PAGING,
    *("without_taxon_id", "d1", "d2", "created_d1", "created_d2", "updated_since", "locale", "ttl"),
}
_V2_CHOICES = {
    "order": ("asc", "desc"),
    "order_by": ("id", "created_at", "updated_at", "observed_on"),
    "quality_grade": ("casual", "needs_id", "research"),
    "license": ("cc0", "cc-by", "cc-by-nc", "cc-by-nd", "cc-by-sa", "cc-by-nc-nd", "cc-by-nc-sa"),
    **dict.fromkeys([*_OBSERVATION_FLAGS, "only_id"], ("true", "false")),
}


@dataclass
class Page[Row]:
    total: int
    number: int
    size: int
    rows: list[Row]

    def reply(self, results: object) -> Reply:
        return json_reply({"total_results": self.total, "page": self.number, "per_page": self.size, "results": results})


def observations(index: Index, request: Request) -> Page[IndexedObservation]:
    tests = [*_tests(request, _OBSERVATION_TERMS, _OBSERVATION_FLAGS), *_observation_ranges(request)]
    order_by = request.get("order_by")
    sort_key = order_by if order_by in _V2_CHOICES["order_by"] else "created_at"
    return _search(index, request, index.observations.values(), tests, sort_key)


def identifications(index: Index, request: Request) -> Page[IndexedIdentification]:
    tests = [*_tests(request, _IDENTIFICATION_TERMS, _IDENTIFICATION_FLAGS), *_created(request, "d1", "d2")]
    if (current := request.get("current")) != "any":
        tests.append(lambda row: row.is_current != (current == "false"))
    if excluded := integers(request, "without_observation_taxon_id"):
        tests.append(lambda row: excluded.isdisjoint(row.observation.taxon_ids))
    observed = list(_observed(request, "observed_d1", "observed_d2"))
    tests.append(lambda row: all(test(row.observation) for test in observed))
    rows = (row for observation in index.observations.values() for row in observation.identifications)
    return _search(index, request, rows, tests, "id" if request.get("order_by") == "id" else "created_at")


def check_v2(request: Request) -> None:
    """Version 2 refuses what version 1 ignores."""
    if unknown := sorted(request.params.keys() - _V2_PARAMETERS):
        raise RefusedError(422, f"Parameters not allowed, or not simulated: {', '.join(unknown)}")
    for name, choices in _V2_CHOICES.items():
        if not listed(request, name) <= set(choices):
            raise RefusedError(422, f"{name} must be one of {', '.join(choices)}")


def paged[Row](rows: list[Row], request: Request, most: int = 200) -> Page[Row]:
    number, size = max(_number(request, "page", int) or 1, 1), page_size(request, most)
    if number * size > WINDOW:
        message = f"Result window is too large, page x size must be less than or equal to [{WINDOW}]."
        raise RefusedError(403, message)
    return Page(len(rows), number, size, rows[(number - 1) * size : number * size])


def page_size(request: Request, most: int = 200) -> int:
    asked = _number(request, "per_page", int)
    return min(30 if asked is None or asked < 0 else asked, most)


def listed(request: Request, name: str) -> set[str]:
    return {value for text in request.params.get(name, ()) for value in text.split(",") if value}


def integers(request: Request, name: str) -> set[int]:
    values = listed(request, name) - {"any"}
    if not all(value.isdecimal() for value in values):
        raise RefusedError(422, f"{name} must be a list of integers")
    return set(map(int, values))


def _search[Row](index: Index, request: Request, everything: Iterable[Row], tests: list[Test], by: str) -> Page[Row]:
    filters = frozenset((name, *values) for name, values in request.params.items() if name not in _PAGING)
    rows = index.remembered(
        ("identifications" in request.path, filters),
        lambda: [row for row in everything if all(test(row) for test in tests)],
    )
    row_id = attrgetter("id")
    above, below = _number(request, "id_above", int), _number(request, "id_below", int)
    start = bisect_right(rows, above, key=row_id) if above else 0
    end = bisect_left(rows, below, key=row_id) if below else len(rows)
    rows = request.visible(rows[start:end], row_id)
    if by != "id":
        rows.sort(key=attrgetter(by))
    return paged(rows if request.get("order") == "asc" else rows[::-1], request)


def _tests(
    request: Request, terms: dict[str, Callable[[Any], Iterable[object]]], flags: dict[str, Test]
) -> Iterator[Test]:
    def lists(wanted: set[Any], values: Callable[[Any], Iterable[object]]) -> Test:
        return lambda row: not wanted.isdisjoint(values(row))

    def equals(wanted: bool, flag: Test) -> Test:
        return lambda row: bool(flag(row)) == wanted

    for name, values in terms.items():
        if wanted := integers(request, name) if name.endswith("id") else listed(request, name) - {"any"}:
            yield lists(wanted, values)
    for name, flag in flags.items():
        if request.get(name) in ("true", "false"):
            yield equals(request.get(name) == "true", flag)
    if excluded := integers(request, "without_taxon_id"):
        yield equals(False, lists(excluded, terms["taxon_id"]))


def _observation_ranges(request: Request) -> Iterator[Test]:
    yield from _created(request, "created_d1", "created_d2")
    if since := _moment(request.get("updated_since")):
        yield lambda row: row.updated_at >= since.replace(microsecond=0)
    yield from _observed(request, "d1", "d2")
    west, south, east, north = (_number(request, name, float) for name in _BOX)
    if west is not None and south is not None and east is not None and north is not None:
        width = east - west if west <= east else east - west + 360  # across the date line
        yield (lambda row: row.point and south <= row.point[1] <= north and (row.point[0] - west) % 360 <= width)


def _observed(request: Request, first_name: str, last_name: str) -> Iterator[Test]:
    if first := _moment(request.get(first_name)):
        yield lambda row: row.observed_on >= first.date().isoformat()
    if last := _moment(request.get(last_name)):
        yield lambda row: "" < row.observed_on <= last.date().isoformat()


def _created(request: Request, first_name: str, last_name: str) -> Iterator[Test]:
    if first := _moment(request.get(first_name)):
        yield lambda row: row.created_at >= first
    text = request.get(last_name)
    if last := _moment(text if "T" in text else f"{text}T23:59:59"):
        yield lambda row: row.created_at <= last


def _moment(text: str) -> datetime | None:
    """An unparsable time is ignored. An unescaped `+` arrives as a space and makes it one."""
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return None


def _number[Number](request: Request, name: str, kind: Callable[[str], Number]) -> Number | None:
    try:
        return kind(request.get(name)) if name in request.params else None
    except ValueError:
        raise RefusedError(422, f"{name} must be a number") from None
