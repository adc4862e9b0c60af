"""Taxon keys and datasets' titles, with pygbif: https://techdocs.gbif.org/en/openapi/v1/species and /registry."""

import importlib
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

from idtrail.errors import SettingsError
from idtrail.ingest.pulling.http import Client, RefusedError


def match_name(client: Client, name: str, checklist_key: str) -> str:
    """The key of the accepted taxon with exactly this name or synonym."""
    match = _call(client, "species.name_backbone", scientificName=name, checklistKey=checklist_key, verbose=True)
    return accepted_key(name, match)


def registered_title(client: Client, dataset_key: str) -> str | None:
    """None if the registry has no such dataset, or no title for it."""
    try:
        title = _call(client, "registry.datasets", uuid=dataset_key, limit=None).get("title")
    except RefusedError as error:
        if error.status in (404, 410):
            return None
        raise
    return title if isinstance(title, str) else None


def accepted_key(name: str, match: dict[str, Any]) -> str:
    usage = match.get("usage", {})
    diagnostics = match.get("diagnostics", {})
    how = diagnostics.get("matchType", "NONE")
    # The Catalogue of Life labels some right matches HIGHERRANK, such as Aves, so the name decides.
    if how in ("EXACT", "HIGHERRANK") and usage.get("canonicalName", "").casefold() == name.casefold():
        return str(match.get("acceptedUsage", usage)["key"])
    found = [usage, *(other.get("usage", {}) for other in diagnostics.get("alternatives", []))]
    candidates = [f"{u['name']} ({u.get('rank', 'unranked').lower()}, key {u['key']})" for u in found if u][:8]
    verdict = {"NONE": "no single match", "HIGHERRANK": "only a higher taxon"}.get(how, "only a fuzzy match")
    raise SettingsError(
        f'GBIF has {verdict} for "{name}". Candidates: {"; ".join(candidates) or "none"}. '
        f'Correct the name, or pick one in the study with gbif_keys = {{ "{name}" = "KEY" }}.'
    )


def _call(client: Client, function: str, **arguments: object) -> dict[str, Any]:
    """pygbif has no setting for its address, time limit or retries, so its one network call is replaced."""
    # Importing pygbif would also set up logging for the whole process.
    with mock.patch("logging.basicConfig"):
        module = importlib.import_module(f"pygbif.{function}")

    def get(url: str, params: dict[str, Any]) -> dict[str, Any]:
        return client.get(urlsplit(url).path, {k: v for k, v in params.items() if v is not None}, dict[str, Any])

    with mock.patch.object(module, "gbif_GET", get):
        return dict(getattr(module, function.rpartition(".")[2])(**arguments))
