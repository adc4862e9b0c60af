"""GBIF's routes: https://techdocs.gbif.org/en/openapi/."""

from functools import partial

from idtrail.sandbox.archives import dataset_doi
from idtrail.sandbox.checklists import BACKBONE, CHECKLIST_TITLES, Checklist
from idtrail.sandbox.downloads import Downloads
from idtrail.sandbox.interpreted import search_json
from idtrail.sandbox.occurrences import DATASET_TITLES, OPEN_LICENCES
from idtrail.sandbox.predicates import compile_predicate, search_predicate
from idtrail.sandbox.wire import RefusedError, Reply, Request, Route, Source, dispatch, json_reply

LARGEST_PAGE = 300
CEILING = 100_000


def answer(source: Source, downloads: Downloads, request: Request) -> Reply:
    routes: list[Route] = [
        ("GET", "/v2/species/match", partial(_match, source)),
        ("GET", "/v1/occurrence/search", partial(_search, source)),
        ("GET", r"/v1/dataset/([\w-]+)", _dataset),
        *downloads.routes(),
    ]
    try:
        if request.get("checklistKey", BACKBONE) not in CHECKLIST_TITLES:
            raise RefusedError(400, f"Unknown checklist: {request.get('checklistKey')}")
        return dispatch(routes, request)
    except RefusedError as refusal:
        return Reply(refusal.status, str(refusal).encode())


def _match(source: Source, request: Request) -> Reply:
    checklist = Checklist(request.get("checklistKey", BACKBONE), source.taxonomy)
    strict, verbose = (request.get(name).lower() == "true" for name in ("strict", "verbose"))
    return json_reply(checklist.match(request.get("scientificName"), strict=strict, verbose=verbose))


def _search(source: Source, request: Request) -> Reply:
    offset, limit = _count(request, "offset", 0), min(_count(request, "limit", 20), LARGEST_PAGE)
    if offset + limit > CEILING:
        raise RefusedError(400, f"Max offset of {CEILING + 1} exceeded: {offset} + {limit}")
    test = compile_predicate(search_predicate(request), source.taxonomy)
    found = request.visible(list(filter(test, source.occurrences())), lambda each: each.key)
    return json_reply(
        {
            "offset": offset,
            "limit": limit,
            "endOfRecords": offset + limit >= len(found),
            "count": len(found),
            "results": [search_json(each, source.taxonomy) for each in found[offset : offset + limit]],
            "facets": [],
        }
    )


def _dataset(request: Request, key: str) -> Reply:
    title = (DATASET_TITLES | CHECKLIST_TITLES).get(key)
    if title is None:
        raise RefusedError(404, f"Entity not found for uri: {request.path}")
    doi = dataset_doi(key)
    return json_reply(
        {
            "key": key,
            "type": "OCCURRENCE" if key in DATASET_TITLES else "CHECKLIST",
            "title": title,
            "doi": doi,
            "license": OPEN_LICENCES["cc-by-nc"][0],
            "citation": {"text": f"{title}. https://doi.org/{doi}"},
        }
    )


def _count(request: Request, name: str, default: int) -> int:
    text = request.get(name, str(default))
    if not text.isdecimal():
        raise RefusedError(400, f"Invalid {name}: {text}")
    return int(text)
