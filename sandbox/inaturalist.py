"""iNaturalist's routes: https://api.inaturalist.org/v1/docs/ and https://api.inaturalist.org/v2/docs/."""

import json
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec

from idtrail.sandbox import inaturalist_search as search
from idtrail.sandbox.fields import parse_fields, project
from idtrail.sandbox.geography import Region
from idtrail.sandbox.index import IndexedIdentification
from idtrail.sandbox.taxonomy import Taxon
from idtrail.sandbox.wire import RefusedError, Reply, Request, Route, Source, dispatch, json_reply

_MOST_TAXON_IDS = 30


def answer(source: Source, request: Request) -> Reply:
    routes: list[Route] = [
        ("GET", "/v1/observations", partial(_observations, source)),
        ("GET", r"/v1/observations/([\d,]+)", partial(_observations_by_id, source)),
        ("GET", "/v2/observations", partial(_observations_v2, source)),
        ("POST", "/v2/observations", partial(_overridden, source)),
        ("GET", "/v1/identifications", partial(_identifications, source)),
        ("GET", "/v1/taxa", partial(_taxa, source)),
        ("GET", r"/v1/taxa/([\d,]+)", partial(_taxa_by_id, source)),
        ("GET", "/v1/places/autocomplete", partial(_places, source)),
        ("GET", r"/v1/places/([\d,]+)", partial(_places_by_id, source)),
    ]
    try:
        reply = dispatch(routes, request)
    except RefusedError as refusal:
        status, message = refusal.status, str(refusal)
        v2_error = {"status": str(status), "errors": [{"errorCode": str(status), "message": message}]}
        is_v2 = request.path.startswith("/v2")
        reply = json_reply(v2_error if is_v2 else {"error": message, "status": status}, status)
    return replace(reply, content_type="application/json; charset=utf-8")


def _observations(source: Source, request: Request) -> Reply:
    page = search.observations(source.index(), request)
    only_id = request.get("only_id") == "true"
    return page.reply([{"id": row.id} if only_id else msgspec.Raw(row.json) for row in page.rows])


def _observations_by_id(source: Source, request: Request, ids: str) -> Reply:
    if len(ids.split(",")) > search.page_size(request):
        raise RefusedError(422, "Too many IDs")
    return _observations(source, replace(request, params=request.params | {"id": [ids]}))


def _observations_v2(source: Source, request: Request) -> Reply:
    search.check_v2(request)
    fields = parse_fields(request.get("fields"))
    page = search.observations(source.index(), request)
    # A client that counts or lists ids should not wait for whole records to be decoded.
    if request.get("only_id") == "true" or fields.keys() <= {"id", "uuid"}:
        return page.reply(project([{"id": row.id, "uuid": row.uuid} for row in page.rows], fields))
    return page.reply([project(msgspec.json.decode(row.json), fields) for row in page.rows])


def _overridden(source: Source, request: Request) -> Reply:
    if request.headers.get("X-Http-Method-Override") != "GET":
        raise RefusedError(401, "Unauthorized")
    try:
        body = msgspec.json.decode(request.body, type=dict[str, Any])
    except msgspec.MsgspecError:
        raise RefusedError(422, "X-HTTP-Method-Override requires a JSON request body") from None
    for name, value in body.items():
        values = value if isinstance(value, list) and name != "fields" else [value]
        request.params[name] = [each if isinstance(each, str) else json.dumps(each) for each in values]
    return _observations_v2(source, request)


def _identifications(source: Source, request: Request) -> Reply:
    page = search.identifications(source.index(), request)
    only_id = request.get("only_id") == "true"
    return page.reply([{"id": row.id} if only_id else _identification_json(row) for row in page.rows])


def _identification_json(row: IndexedIdentification) -> Any:
    observation = msgspec.json.decode(row.observation.json)
    identification = next(each for each in observation["identifications"] if each["id"] == row.id)
    return identification | {"observation": observation}


def _taxa(source: Source, request: Request) -> Reply:
    """Names match by the start of each word, and a retired name also finds its successor."""
    words, ranks = request.get("q").lower().split(), search.listed(request, "rank")
    ids, is_active = search.integers(request, "id"), request.get("is_active", "true")
    found: dict[Taxon, str] = {}
    for taxon in source.taxonomy:
        if all(f" {word}" in f" {taxon.name.lower()}" for word in words):
            found[taxon] = taxon.name
            found.setdefault(source.taxonomy.today(taxon), taxon.name)
    rows = [
        taxon.to_json() | {"matched_term": term}
        for taxon, term in found.items()
        if is_active in ("any", str(taxon.is_active).lower())
        and (not ranks or taxon.rank in ranks)
        and (not ids or taxon.id in ids)
    ]
    rows.sort(key=lambda row: row["matched_term"].lower().split() != words)
    return _listing(rows, request, most=500)


def _taxa_by_id(source: Source, request: Request, ids: str) -> Reply:
    wanted, taxonomy = [int(each) for each in ids.split(",") if each], source.taxonomy
    if len(wanted) > _MOST_TAXON_IDS:
        raise RefusedError(422, "Too many IDs")
    rows = [
        taxon.to_json() | {"ancestors": [each.to_json() for each in taxonomy.known_lineage(taxon)[1:-1]]}
        for taxon in filter(None, map(taxonomy.by_id.get, dict.fromkeys(wanted)))
    ]
    return _listing(rows, request)


def _places(source: Source, request: Request) -> Reply:
    text = request.get("q").lower()
    rows = [place for place in _all_places(source) if text and text in place["display_name"].lower()]
    return _listing(rows, request, most=20)


def _places_by_id(source: Source, request: Request, ids: str) -> Reply:
    return _listing([place for place in _all_places(source) if str(place["id"]) in ids.split(",")], request)


def _all_places(source: Source) -> list[dict[str, Any]]:
    """Countries, then for each an empty township of the same name, as there is a Norway in Maine."""
    decoys = [replace(place, place_id=place.place_id + 1_000_000, bounds=(-71, 44, -70, 45)) for place in source.places]
    return [
        *(_place_json(place, place.name, admin_level=0, place_type=12) for place in source.places),
        *(_place_json(place, f"{place.name}, ME, US", admin_level=30, place_type=7) for place in decoys),
    ]


def _place_json(place: Region, display_name: str, *, admin_level: int, place_type: int) -> dict[str, Any]:
    west, south, east, north = place.bounds
    ring = [[west, south], [east, south], [east, north], [west, north], [west, south]]
    return {
        "id": place.place_id,
        "name": place.name,
        "display_name": display_name,
        "admin_level": admin_level,
        "place_type": place_type,
        "location": f"{(south + north) / 2},{(west + east) / 2}",
        "bbox_area": (east - west) * (north - south),
        "bounding_box_geojson": {"type": "Polygon", "coordinates": [ring]},
        "geometry_geojson": {"type": "MultiPolygon", "coordinates": [[ring]]},
    }


def _listing(rows: list[dict[str, Any]], request: Request, most: int = 200) -> Reply:
    page = search.paged(rows, request, most)
    return page.reply(page.rows)
