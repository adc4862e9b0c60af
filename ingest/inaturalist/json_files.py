"""Files of API JSON: pages, arrays or lines of observations."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime

import msgspec
import polars as pl

from idtrail.errors import InputError
from idtrail.ingest.inaturalist.records import Observation, observation_rows
from idtrail.ingest.intake import Intake
from idtrail.ingest.json_stream import json_objects
from idtrail.store.kinds import OBSERVATIONS, TAXA
from idtrail.tabular.source import Source

CHUNK_RECORDS = 10_000
_FETCH_TIME = re.compile(r"fetched[_ -]?(\d{4})-?(\d\d)-?(\d\d)(?:[T_ ](\d\d)[:-]?(\d\d)(?:[:-]?(\d\d))?)?")


class _Item(Observation, gc=False):
    """An observation, or a page of them."""

    results: list[Observation] | None = None


def read_json(source: Source, intake: Intake) -> None:
    intake.format = "iNaturalist API JSON"
    fetched_at = fetch_time(source)
    read = 0
    for chunk in _chunks(source):
        faults = [(read + n, record.id, fault) for n, record in enumerate(chunk, 1) if (fault := _fault(record))]
        read += len(chunk)
        if faults:
            intake.reject(
                pl.DataFrame(faults, ["row_number", "stated_id", "reason"], orient="row", infer_schema_length=None)
            )
        if records := [record for record in chunk if not _fault(record)] if faults else chunk:
            observations, taxa = observation_rows(records, intake.pseudonyms, fetched_at)
            intake.keep(OBSERVATIONS, observations)
            intake.store(TAXA, taxa)


def fetch_time(source: Source) -> datetime | None:
    """The time in a name such as `gulls_fetched_2026-07-18T0634.json`. The JSON itself holds none."""
    match = _FETCH_TIME.search(source.name)
    try:
        return match and datetime.strptime("".join(match.groups("00")), "%Y%m%d%H%M%S").replace(tzinfo=UTC)
    except ValueError:
        return None


def _fault(record: Observation) -> str | None:
    if record.id is None:
        return "has no observation id"
    # Taxa, users and identifications come in the same envelope, and have ids too.
    if record.quality_grade is None and record.identifications is None and record.observed_on is None:
        return "is not an observation: it has no quality_grade, observed_on or identifications"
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
