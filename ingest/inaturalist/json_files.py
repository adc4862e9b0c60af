"""Files of API JSON: pages, arrays or lines of observations."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime

import msgspec
import polars as pl

from idtrail.errors import InputError
from idtrail.ingest.inaturalist.records import Observation, observation_rows
from idtrail.ingest.intake import Intake, point_faults, unreadable
from idtrail.ingest.json_stream import json_objects
from idtrail.store.kinds import OBSERVATIONS, TAXA
from idtrail.tabular.source import Source
from idtrail.tabular.tables import ROW

CHUNK_RECORDS = 10_000
_PARSED = ("location", "observed_on", "created_at", "updated_at")
_FETCH_TIME = re.compile(r"fetched[_ -]?(\d{4})-?(\d\d)-?(\d\d)(?:[T_ ](\d\d)[:-]?(\d\d)(?:[:-]?(\d\d))?)?")


class _Item(Observation, gc=False):
    """An observation, or a page of them."""

    results: list[Observation] | None = None


def read_json(source: Source, intake: Intake) -> None:
    intake.format = "iNaturalist API JSON"
    fetched_at = fetch_time(source)
    read = 0
    for chunk in _chunks(source):
        if not chunk:
            continue
        observations, taxa = observation_rows(chunk, intake.pseudonyms, fetched_at)
        stated = {
            f"${field}": pl.Series([bool(getattr(r, field)) or None for r in chunk], dtype=pl.Boolean)
            for field in _PARSED
        }
        rows = observations.with_columns(**stated).with_row_index(ROW, read + 1)
        read += len(chunk)
        faults = {
            "has no observation id": pl.col("observation_id").is_null(),
            # Taxa, users and identifications come in the same envelope, and have ids too.
            "is not an observation: it has no quality_grade, observed_on or identifications": pl.all_horizontal(
                pl.col("quality_grade", "$observed_on", "identifications").is_null()
            ),
            **point_faults("$location", "$location"),
            **{f"has no readable date in {field}": unreadable(f"${field}", field) for field in _PARSED[1:]},
        }
        intake.keep(OBSERVATIONS, intake.sift(rows, faults, pl.col("observation_id")).drop(ROW, *stated))
        intake.store(TAXA, taxa)


def fetch_time(source: Source) -> datetime | None:
    """The time in a name such as `gulls_fetched_2026-07-18T0634.json`. The JSON itself holds none."""
    match = _FETCH_TIME.search(source.name)
    try:
        return match and datetime.strptime("".join(match.groups("00")), "%Y%m%d%H%M%S").replace(tzinfo=UTC)
    except ValueError:
        return None


def _chunks(source: Source) -> Iterator[list[Observation]]:
    chunk: list[Observation] = []
    try:
        for item in json_objects(source, _Item):
            chunk += [item] if item.results is None else item.results
            if len(chunk) >= CHUNK_RECORDS:
                yield chunk
                chunk = []
    except msgspec.ValidationError as error:
        raise InputError(f"{source} is not iNaturalist observation JSON: {error}.") from error
    yield chunk
