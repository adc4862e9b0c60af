"""Checking the services' replies against what the clients assume."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from pydantic import ValidationError

from idtrail.errors import SettingsError
from idtrail.ingest.gbif import assumptions as gbif
from idtrail.ingest.inaturalist import assumptions as inaturalist
from idtrail.ingest.inaturalist.api import Api
from idtrail.ingest.pulling.assumptions import Finding, examine
from idtrail.ingest.pulling.budget import request_budget
from idtrail.ingest.pulling.http import Client
from idtrail.settings.services import Service, Services
from idtrail.workspace import Workspace

# Somebody is waiting for the answer.
MOST_ATTEMPTS = 2


def doctor(
    workspace: Workspace | str | Path | None = None, *, inaturalist_url: str | None = None, gbif_url: str | None = None
) -> list[Finding]:
    """A verdict on each assumption, from about a dozen requests. No record is stored.

    The addresses, pace and checklist are the workspace's, or the defaults if there is none.
    """
    return list(findings(workspace, inaturalist_url, gbif_url))


def findings(
    workspace: Workspace | str | Path | None, inaturalist_url: str | None, gbif_url: str | None
) -> Iterator[Finding]:
    opened = None if workspace is None else Workspace.open(workspace)
    services = opened.settings.services if opened else Services()
    at_inaturalist, at_gbif = _brief(services.inaturalist, inaturalist_url), _brief(services.gbif, gbif_url)
    if budget := request_budget(opened) if opened else None:
        budget.check()
    with closing(Client("iNaturalist", at_inaturalist, services.contact, budget)) as client:
        yield from examine(client.name, inaturalist.assumptions(Api(client)))
    with closing(Client("GBIF", at_gbif, services.contact)) as client:
        yield from examine(client.name, gbif.assumptions(client, services.gbif.checklist_key))


def _brief(service: Service, url: str | None) -> Service:
    changes = {"url": service.url if url is None else url, "attempts": min(service.attempts, MOST_ATTEMPTS)}
    try:
        return type(service).model_validate(service.model_dump() | changes)
    except ValidationError as error:
        raise SettingsError(f'"{url}" {error.errors()[0]["msg"].removeprefix("Value error, ")}.') from error
