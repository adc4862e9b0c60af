"""Fetching photos from iNaturalist's media hosts, within its limits on media."""

import math
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import polars as pl
import requests

from idtrail.errors import ServiceError
from idtrail.ingest.pulling.budget import Budget
from idtrail.ingest.pulling.http import Client, PauseError, RefusedError, UnreachableError
from idtrail.ingest.vision.cache import PhotoCache
from idtrail.progress import progress
from idtrail.settings import Settings
from idtrail.settings.services import Pace, Service

# 500 pixels on the longer side: the smallest size that fills a backbone's input.
SIZE = "medium"
# The day's bytes are tallied in units of this many.
UNIT_BYTES = 10_000
# After this many in a row, the host is suspected. The open-data host answers 403 for a missing file.
MAX_UNREACHABLE, MAX_FORBIDDEN = 3, 25

_ADDRESS = r"^https?://(?<host>[\w.-]+)/photos/(?<id>\d+)/\w+\.(?<ending>\w{0,4})(?:\?.*)?$"


def with_addresses(photos: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Add the `root` and `path` to fetch each photo from, and `skipped` for those that are not to be fetched.

    `url` comes from outside. Only its host, if that is a configured one, and its file ending are used.
    """
    media = settings.services.media
    part = pl.col("url").str.extract_groups(_ADDRESS).struct
    # A simulated workspace reaches nothing but its stand-in.
    hosts = media.hosts if media.mirror or not settings.simulated else []
    is_fetchable = part["host"].is_in(hosts) & (part["id"] == pl.col("photo_id").cast(pl.String))
    return photos.with_columns(
        root=pl.lit(media.mirror) if media.mirror else "https://" + part["host"],
        path=pl.format("/photos/{}/{}.{}", "photo_id", pl.lit(SIZE), part["ending"]),
        skipped=pl.when(~is_fetchable.fill_null(False))
        .then(pl.lit("not on a media host"))
        .when(pl.col("licence").is_null() & (not settings.scoring.use_reserved_photos))
        .then(pl.lit("all rights reserved")),
    )


def fetch_photos(photos: pl.DataFrame, cache: PhotoCache, settings: Settings, tallies: Path) -> None:
    """Put each photo in the cache, or what is wrong with it. One that could not be reached is left for next time.

    A host's trouble is raised once the other hosts are done.
    """
    meter, problems = _Meter(settings, tallies), []
    pace = settings.services.media.model_dump(include=set(Pace.model_fields))
    with progress("Fetching photos", len(photos), "photos") as advance:
        for (root,), of_host in photos.group_by("root", maintain_order=True):
            with closing(Client("The media host", Service(url=root, **pace), settings.services.contact)) as client:
                problems.append(_fetch_from(client, of_host, cache, meter, advance))
    if any(problems):
        raise ServiceError(" ".join(filter(None, problems)))


def _fetch_from(
    client: Client, photos: pl.DataFrame, cache: PhotoCache, meter: _Meter, advance: Callable[[int], None]
) -> str | None:
    """Return why it gave up, if it did. A run of failures is the host's fault unless a photo that came before comes."""

    def answers() -> bool:
        with suppress(RefusedError, UnreachableError):
            if known := cache.any_address_under(client.service.url):
                return isinstance(fetch(known.removeprefix(client.service.url)), bytes)
        return False

    def fetch(path: str) -> bytes | str:
        meter.wait()
        return client.request("GET", path, meter.read, stream=True, allow_redirects=False)

    unreachable: list[tuple[int, str, str | None]] = []
    forbidden = 0
    for photo_id, licence, path in photos.select("photo_id", "licence", "path").iter_rows():
        advance(1)
        photo = (photo_id, client.service.url + path, licence)
        try:
            content, forbidden = fetch(path), 0
        except RefusedError as refusal:
            content, forbidden = "missing", forbidden + 1 if refusal.status == 403 else 0
        except UnreachableError as error:
            if isinstance(error, PauseError) or error.status == 429:
                return str(error)
            unreachable.append(photo)
            if len(unreachable) == min(MAX_UNREACHABLE, len(photos)):
                if not answers():
                    return str(error)
                while unreachable:
                    cache.add_photo(*unreachable.pop(), "missing")
            continue
        unreachable.clear()
        cache.add_photo(*photo, content)
        if forbidden and forbidden % MAX_FORBIDDEN == 0 and not answers():
            return (
                f"{client.service.url} refused {forbidden} photos in a row, so no more were asked for. "
                "Check that it has not blocked this machine."
            )
    return None


class _Meter:
    """Holds the bytes to the limits for a photo, an hour and a day, whichever host they come from."""

    def __init__(self, settings: Settings, tallies: Path) -> None:
        self._media = media = settings.services.media
        allowance = f"{media.gigabytes_per_day:g} GB of photos"
        self._budget = Budget(tallies, math.ceil(media.gigabytes_per_day * 1e9 / UNIT_BYTES), allowance)
        self._next_turn = 0.0

    def wait(self) -> None:
        self._budget.check()
        time.sleep(max(0.0, self._next_turn - time.monotonic()))

    def read(self, response: requests.Response) -> bytes | str:
        if response.status_code != 200:
            return "missing"
        most = self._media.max_photo_megabytes * 1e6
        if (stated := response.headers.get("Content-Length", "")).isdigit() and int(stated) > most:
            return "oversized"
        content, started = bytearray(), time.monotonic()
        try:
            for block in response.iter_content(1 << 16):
                content += block
                if len(content) > most:
                    return "oversized"
        finally:
            self._budget.spend(math.ceil(len(content) / UNIT_BYTES))
            self._next_turn = max(self._next_turn, started) + 3600 * len(content) / (
                self._media.gigabytes_per_hour * 1e9
            )
        return bytes(content)
