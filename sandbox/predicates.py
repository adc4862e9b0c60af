"""Which occurrences a download's predicate, or a search's parameters, ask for."""

import operator
import re
from collections.abc import Callable, Mapping
from datetime import date
from typing import Any

import shapely

from idtrail.sandbox.checklists import BACKBONE, Checklist
from idtrail.sandbox.occurrences import OPEN_LICENCES, Occurrence, gbif_time
from idtrail.sandbox.taxonomy import Taxonomy
from idtrail.sandbox.wire import RefusedError, Request

Predicate = Mapping[str, Any]
Test = Callable[[Occurrence], bool]


def _country(text: str) -> str:
    if not re.fullmatch("[A-Za-z]{2}", text):
        raise ValueError(text)
    return text.upper()


def _one_of(*choices: str) -> Callable[[str], str]:
    return lambda text: choices[choices.index(text.upper())]


def _within[Number: (int, float)](kind: type[Number], low: int, high: int) -> Callable[[str], Number]:
    def parse(text: str) -> Number:
        if not low <= kind(text) <= high:
            raise ValueError(text)
        return kind(text)

    return parse


def _date(text: str) -> str:
    """A year, month or day. GBIF's date filters take no time of day."""
    if not re.fullmatch(r"\d{4}(-\d\d){0,2}", text):
        raise ValueError(text)
    date.fromisoformat(f"{text}-01-01"[:10])
    return text


# How to read a value that is asked for, and a record's own value.
_Key = tuple[Callable[[str], Any], Callable[[Occurrence], Any]]

_RANGED: dict[str, _Key] = {
    "YEAR": (int, lambda o: o.record.date_part(0)),
    "MONTH": (_within(int, 1, 12), lambda o: o.record.date_part(1)),
    "DAY": (_within(int, 1, 31), lambda o: o.record.date_part(2)),
    "DECIMAL_LONGITUDE": (_within(float, -180, 180), lambda o: o.record.point and o.record.point[0]),
    "DECIMAL_LATITUDE": (_within(float, -90, 90), lambda o: o.record.point and o.record.point[1]),
    "EVENT_DATE": (_date, lambda o: o.record.event_date),
    "LAST_INTERPRETED": (_date, lambda o: gbif_time(o.last_interpreted)),
    "MODIFIED": (_date, lambda o: o.record.terms.get("modified")),
}
_KEYS: dict[str, _Key] = _RANGED | {
    "DATASET_KEY": (str, lambda o: o.record.dataset_key),
    "GBIF_ID": (int, lambda o: o.key),
    "OCCURRENCE_ID": (str, lambda o: o.record.occurrence_id),
    "CATALOG_NUMBER": (str, lambda o: o.record.catalog_number),
    "COUNTRY": (_country, lambda o: o.record.country),
    "LICENSE": (str, lambda o: OPEN_LICENCES[o.record.license_code][1]),
    "BASIS_OF_RECORD": (str.upper, lambda o: "HUMAN_OBSERVATION"),
    "OCCURRENCE_STATUS": (_one_of("PRESENT", "ABSENT"), lambda o: o.record.status),
    "HAS_COORDINATE": (_one_of("TRUE", "FALSE"), lambda o: "TRUE" if o.record.point else "FALSE"),
    "HAS_GEOSPATIAL_ISSUE": (_one_of("TRUE", "FALSE"), lambda o: "FALSE"),
}
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "equals": operator.eq,
    "lessThan": operator.lt,
    "lessThanOrEquals": operator.le,
    "greaterThan": operator.gt,
    "greaterThanOrEquals": operator.ge,
}


def compile_predicate(predicate: Predicate, taxonomy: Taxonomy) -> Test:
    match predicate:
        case {"type": "and" | "or" as kind, "predicates": list(parts)}:
            tests = [compile_predicate(part, taxonomy) for part in parts]
            join = all if kind == "and" else any
            return lambda occurrence: join(test(occurrence) for test in tests)
        case {"type": "not", "predicate": part}:
            test = compile_predicate(part, taxonomy)
            return lambda occurrence: not test(occurrence)
        case {"type": "in", "key": key, "values": list(values)}:
            each = [{**predicate, "type": "equals", "key": key, "value": value} for value in values]
            return compile_predicate({"type": "or", "predicates": each}, taxonomy)
        case {"type": "equals", "key": "TAXON_KEY", "value": value}:
            taxon_id = Checklist(predicate.get("checklistKey", BACKBONE), taxonomy).taxon_id(str(value))
            return lambda occurrence: taxon_id in taxonomy.today(occurrence.record.taxon).lineage
        case {"type": "isNull" | "isNotNull" as kind, "parameter": str(key)} if key in _KEYS:
            return lambda occurrence: (_KEYS[key][1](occurrence) is None) == (kind == "isNull")
        case {"type": "within", "geometry": str(wkt)}:
            return _inside(wkt)
        case {"type": str(kind), "key": str(key), "value": value} if kind in _COMPARISONS and key in _KEYS:
            return _comparison(kind, key, str(value))
    raise RefusedError(400, f"Invalid predicate: {predicate}")


def search_predicate(request: Request) -> Predicate:
    """A repeated parameter is a choice, a comma makes a range, and an unknown name is ignored."""
    parts = []
    for name, values in request.params.items():
        key = re.sub("(?<=[a-z])(?=[A-Z])", "_", name).upper()
        if key in _KEYS or key in ("TAXON_KEY", "GEOMETRY"):
            choices = [_term(key, value, request.get("checklistKey", BACKBONE)) for value in values]
            parts.append({"type": "or", "predicates": choices})
    return {"type": "and", "predicates": parts}


def _term(key: str, value: str, checklist_key: str) -> Predicate:
    if key == "GEOMETRY":
        return {"type": "within", "geometry": value}
    if key not in _RANGED or value.count(",") != 1:
        return {"type": "equals", "key": key, "value": value, "checklistKey": checklist_key}
    ends = zip(("greaterThanOrEquals", "lessThanOrEquals"), value.replace(" ", "").split(","), strict=True)
    bounds = [{"type": kind, "key": key, "value": end} for kind, end in ends if end != "*"]
    return {"type": "and", "predicates": [{"type": "isNotNull", "parameter": key}, *bounds]}


def _comparison(kind: str, key: str, text: str) -> Test:
    (parse, read), compare = _KEYS[key], _COMPARISONS[kind]
    try:
        wanted = parse(text)
    except ValueError:
        raise RefusedError(400, f"Cannot parse {text} into a valid {key}") from None

    def test(occurrence: Occurrence) -> bool:
        value = read(occurrence)
        return value is not None and bool(compare(value[: len(wanted)] if parse is _date else value, wanted))

    return test


def _inside(wkt: str) -> Test:
    shape = shapely.from_wkt(wkt, on_invalid="ignore")
    if shape is None or not shape.is_valid:
        raise RefusedError(400, f"Invalid geometry: {wkt}")
    return lambda o: o.record.point is not None and bool(shapely.intersects_xy(shape, *o.record.point))
