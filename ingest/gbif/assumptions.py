"""What a pull assumes of GBIF's name match and occurrence search. Downloads need a login, and are not tried."""

from dataclasses import replace
from statistics import median_high
from typing import Any

import polars as pl

from idtrail.errors import SettingsError
from idtrail.ingest.gbif import search
from idtrail.ingest.gbif.names import match_name
from idtrail.ingest.gbif.records import occurrence_rows
from idtrail.ingest.intake import Intake
from idtrail.ingest.pulling.assumptions import COUNTRY, GROUP, Assumption, failing
from idtrail.ingest.pulling.http import Client
from idtrail.store.kinds import INATURALIST_DATASET
from idtrail.store.pseudonyms import Pseudonyms
from idtrail.tabular.cells import Calendar


def assumptions(client: Client, checklist_key: str) -> list[Assumption]:
    probe = _Probe(client, checklist_key)
    return [
        Assumption(
            "names",
            "A name matches one taxon of the checklist in the settings.",
            "A study's states cannot be resolved, and no pull starts.",
            probe.names,
        ),
        Assumption(
            "search",
            "A search by that key, a dataset and a country finds just those records, classified by that checklist.",
            "GBIF's records are missing, are not the study's, or are stored under another checklist's keys.",
            probe.filters,
            needs="names",
        ),
        Assumption(
            "join",
            "In iNaturalist's dataset, catalogNumber is the observation's id.",
            "Records count twice, or get another record's history.",
            probe.join,
            needs="search",
        ),
        Assumption(
            "terms",
            "Records have a point, a day, an observer, a licence and a time of interpretation that can be read.",
            "Records are rejected or left out of fits, or an older version of one passes for the newest.",
            probe.terms,
            needs="search",
        ),
        Assumption(
            "ranges",
            "A search can be cut to ranges of years, latitudes and days of interpretation.",
            "Changes are missed, or a large search cannot be split and stops at 100,000 records.",
            probe.ranges,
            needs="terms",
        ),
    ]


class _Probe:
    def __init__(self, client: Client, checklist_key: str) -> None:
        self._client = client
        self._query = search.Query(
            checklist_key, [], {"occurrenceStatus": "PRESENT", "country": COUNTRY, "datasetKey": INATURALIST_DATASET}
        )
        self._terms = self._rows = pl.DataFrame()

    def names(self) -> str | None:
        try:
            self._query = replace(self._query, taxon_keys=[match_name(self._client, GROUP, self._query.checklist_key)])
        except SettingsError as error:
            return str(error).partition(" Correct the name")[0]
        return None

    def filters(self) -> str | None:
        self._terms, self._rows = self._first_page(self._query)
        tests = {
            "are of other datasets": lambda record: record["datasetKey"] == INATURALIST_DATASET,
            "are of other countries": lambda record: record["countryCode"] == COUNTRY,
            "are of other taxa": lambda record: record["class"] == GROUP,
            "have no key in the checklist": lambda record: record["taxonKey"],
        }
        return failing(self._terms.to_dicts(), "records", tests) if len(self._terms) else "It found no record."

    def join(self) -> str | None:
        def is_linked(record: dict[str, Any]) -> bool:
            return (record["occurrenceID"] or "").endswith(f"/observations/{record['catalogNumber']}")

        return failing(self._terms.to_dicts(), "records", {"have another id in their address": is_linked})

    def terms(self) -> str | None:
        if rejected := len(self._terms) - len(self._rows):
            return f"Of {len(self._terms)} records, {rejected} would be rejected."
        # Some records do hide their point.
        needed = ("latitude", "longitude", "event_start", "observer", "licence", "updated_at")
        lacking = [name for name in needed if 2 * self._rows[name].null_count() > len(self._rows)]
        return f"Most records have no {', '.join(lacking)}." if lacking else None

    def ranges(self) -> str | None:
        rows = self._rows.drop_nulls(["latitude", "event_start", "updated_at"])
        year = median_high(rows["event_start"].dt.year())
        rows = rows.filter(pl.col("event_start").dt.year() == year)
        since = median_high(rows["updated_at"].dt.date())
        rows = rows.filter(pl.col("updated_at").dt.date() >= since)
        latitude = median_high(rows["latitude"])
        south, north = round(latitude - 0.5, 2), round(latitude + 0.5, 2)
        ranges = {"year": (year, year), "decimalLatitude": (south, north)}
        _, found = self._first_page(replace(self._query, ranges=ranges, interpreted_since=since))
        tests = {
            "are of other years": lambda row: row["event_start"] and row["event_start"].year == year,
            "are of other latitudes": lambda row: row["latitude"] and south <= row["latitude"] <= north,
            "were interpreted earlier": lambda row: row["updated_at"] and row["updated_at"].date() >= since,
        }
        return failing(found.to_dicts(), "records", tests) if len(found) else "It left out a record that matches."

    def _first_page(self, query: search.Query) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The records as terms, and those that a pull would keep as rows."""
        terms = search.as_terms(search.page(self._client, query, 0, search.PAGE_SIZE).results, query.checklist_key)
        nowhere = Intake("GBIF", "", Pseudonyms(b""), lambda *_: None, lambda _: None)
        return terms, occurrence_rows(terms, nowhere, Calendar("GBIF"), query.checklist_key)
