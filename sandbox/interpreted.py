"""An occurrence as GBIF shows it."""

from typing import Any

from idtrail.sandbox.checklists import BACKBONE, CHECKLIST_TITLES, MAIN_RANKS, Checklist
from idtrail.sandbox.occurrences import OPEN_LICENCES, Occurrence, gbif_time
from idtrail.sandbox.taxonomy import Taxon, Taxonomy


def search_json(occurrence: Occurrence, taxonomy: Taxonomy) -> dict[str, Any]:
    """Top-level taxon keys are the backbone's, as integers, whichever checklist was searched."""
    flat = interpreted(occurrence, Checklist(BACKBONE, taxonomy))
    return flat | {
        **{name: int(value) for name, value in flat.items() if name.endswith("Key") and value.isdigit()},
        "key": occurrence.key,
        "classifications": {
            key: _classified(occurrence.record.taxon, Checklist(key, taxonomy)) for key in CHECKLIST_TITLES
        },
    }


def interpreted(occurrence: Occurrence, checklist: Checklist) -> dict[str, Any]:
    """The terms that searches and downloads share. Empty ones are left out."""
    record = occurrence.record
    usage, accepted = checklist.usage(record.taxon), checklist.usage(checklist.taxonomy.today(record.taxon))
    ranks = {each["rank"].lower(): each for each in checklist.classification(record.taxon)}
    terms = {
        "gbifID": str(occurrence.key),
        "datasetKey": record.dataset_key,
        "occurrenceID": record.occurrence_id,
        "catalogNumber": record.catalog_number,
        "basisOfRecord": "HUMAN_OBSERVATION",
        "occurrenceStatus": record.status,
        "license": OPEN_LICENCES[record.license_code][0],
        "lastInterpreted": gbif_time(occurrence.last_interpreted),
        "taxonKey": usage["key"],
        "scientificName": usage["name"],
        "taxonRank": usage["rank"],
        "taxonomicStatus": usage["status"],
        "acceptedTaxonKey": accepted["key"],
        "acceptedScientificName": accepted["name"],
        **{rank: ranks[rank]["name"] for rank in MAIN_RANKS if rank in ranks},
        **{f"{rank}Key": ranks[rank]["key"] for rank in MAIN_RANKS if rank in ranks},
        "countryCode": record.country,
        "decimalLongitude": record.point and record.point[0],
        "decimalLatitude": record.point and record.point[1],
        "eventDate": record.event_date,
        **{name: record.date_part(position) for position, name in enumerate(("year", "month", "day"))},
        "issues": ["CONTINENT_DERIVED_FROM_COORDINATES"] if record.point else [],
        "media": [],
        **record.terms,
    }
    return {name: value for name, value in terms.items() if value is not None}


def _classified(taxon: Taxon, checklist: Checklist) -> dict[str, Any]:
    # Unlike a name match, a record's usage has neither a canonical name nor a status.
    def usage(taxon: Taxon) -> dict[str, str]:
        return {k: v for k, v in checklist.usage(taxon).items() if k not in ("canonicalName", "status")}

    return {
        "usage": usage(taxon),
        "acceptedUsage": usage(checklist.taxonomy.today(taxon)),
        "taxonomicStatus": checklist.usage(taxon)["status"],
        "classification": checklist.classification(taxon),
        "issues": [],
    }
