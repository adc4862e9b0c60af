"""GBIF's download API, for jobs too large to search: https://techdocs.gbif.org/en/data-use/api-downloads."""

import os
import re
import time
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import msgspec

from idtrail.errors import ServiceError, SettingsError
from idtrail.ingest.gbif.search import Query, plain_number
from idtrail.ingest.pulling.http import Client, RefusedError, UnreachableError
from idtrail.progress import log

UNFINISHED = ("PREPARING", "RUNNING", "SUSPENDED")
MAX_POLL_SECONDS = 60


class DownloadPendingError(ServiceError):
    """GBIF has not finished a download, or has no room for one. Nothing is wrong: the next pull asks again."""


class DownloadLostError(ServiceError):
    """A download failed or was erased, so the next pull must request another."""


class Download(msgspec.Struct, rename="camel"):
    # It names a file of ours.
    key: Annotated[str, msgspec.Meta(pattern=r"^[\w-]+$")]
    status: str
    created: datetime
    doi: str | None = None
    size: int = 0
    total_records: int = 0


def credentials(client: Client, records: int) -> tuple[bytes, bytes]:
    """The login from the environment, if it may be sent to this address."""
    user, password = os.environ.get("GBIF_USER"), os.environ.get("GBIF_PWD")
    if not (user and password):
        raise SettingsError(
            f"GBIF has {records:,} records to pull, which calls for a download. "
            "Set GBIF_USER and GBIF_PWD in the environment to your gbif.org user name and password."
        )
    if not client.service.url.startswith("https://"):
        raise SettingsError("A GBIF download sends your password, so services.gbif.url must start with https://.")
    return user.encode(), password.encode()


def request_download(client: Client, query: Query, records: int) -> str:
    """Start a download and return its key. A repeat within 48 hours gets the same key, so retries are safe."""
    body = {
        "format": "DWCA",
        "sendNotification": False,
        "checklistKey": query.checklist_key,
        "predicate": predicate(query),
    }
    try:
        # The key comes bare, though it is labelled as JSON.
        key = client.request(
            "POST",
            "/v1/occurrence/download/request",
            lambda response: response.text.strip().strip('"'),
            json=body,
            auth=credentials(client, records),
            allow_redirects=False,
        )
    except (RefusedError, UnreachableError) as error:
        # GBIF's own words name the user, and stay out of the logs.
        if error.status in (401, 403):
            raise SettingsError(
                "GBIF refused the login in GBIF_USER and GBIF_PWD. It takes the user name, not the e-mail address."
            ) from None
        # GBIF's code says 420 for a full queue, and its reference 429.
        if error.status in (420, 429):
            raise DownloadPendingError(
                "This GBIF user has too many downloads running. The next run asks again."
            ) from None
        raise
    if not re.fullmatch(r"\d+-\d+", key):
        raise ServiceError("GBIF answered a download request with something other than a download key.")
    return key


def await_download(client: Client, key: str, minutes: float) -> Download:
    deadline = time.monotonic() + 60 * minutes
    pause = client.service.retry_seconds
    while True:
        try:
            download = client.get(f"/v1/occurrence/download/{key}", {}, Download)
        except RefusedError as error:
            raise DownloadLostError(f"GBIF does not know download {key}. The next run requests another.") from error
        if download.status == "SUCCEEDED":
            return download
        if download.status not in UNFINISHED:
            raise DownloadLostError(f"GBIF download {key} ended as {download.status}. The next run requests another.")
        if time.monotonic() + pause >= deadline:
            raise DownloadPendingError(f"GBIF is still preparing download {key}. The next run picks it up.")
        log.info("Waiting for GBIF download %s (%s)", key, download.status.lower())
        time.sleep(pause)
        pause = min(2 * pause, MAX_POLL_SECONDS)


def fetch_download(client: Client, download: Download, folder: Path) -> Path:
    path = folder / f"{download.key}.zip"
    try:
        client.download(f"/v1/occurrence/download/request/{download.key}.zip", path)
    except RefusedError as error:
        raise DownloadLostError(f"GBIF has erased download {download.key}. The next run requests another.") from error
    return path


def predicate(query: Query) -> dict[str, Any]:
    def term(kind: str, name: str, value: str) -> dict[str, str]:
        return {"type": kind, "key": re.sub("(?=[A-Z])", "_", name).upper(), "value": value}

    terms: list[dict[str, Any]] = [
        {"type": "in", "key": "TAXON_KEY", "values": query.taxon_keys, "checklistKey": query.checklist_key}
    ]
    terms += [term("equals", name, value) for name, value in query.equal.items()]
    for name, (low, high) in query.ranges.items():
        terms += [
            term("greaterThanOrEquals", name, plain_number(low)),
            term("lessThanOrEquals", name, plain_number(high)),
        ]
    if query.interpreted_since:
        terms.append(term("greaterThanOrEquals", "lastInterpreted", str(query.interpreted_since)))
    return {"type": "and", "predicates": terms}
