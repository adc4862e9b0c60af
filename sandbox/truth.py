"""What really happened to each observation, as it was noted at the time."""

from typing import Any

import polars as pl

from idtrail.sandbox.geography import REGIONS, rainfall_mm
from idtrail.sandbox.ledger import Ledger
from idtrail.sandbox.records import Observation
from idtrail.sandbox.taxonomy import Taxon, Taxonomy

_SCHEMA = pl.Schema(
    {
        "observation_id": pl.Int64(),
        "region": pl.String(),
        "country": pl.String(),
        "true_name": pl.String(),
        "first_report_name": pl.String(),
        "first_report_rank": pl.String(),
        "first_report_is_wrong": pl.Boolean(),
        "first_report_deleted": pl.Boolean(),
        "is_deleted": pl.Boolean(),
        "observer_id": pl.Int64(),
        "prior_observations": pl.Int64(),
        "error_probability": pl.Float64(),
        "longitude": pl.Float64(),
        "latitude": pl.Float64(),
        "rainfall_mm": pl.Int64(),
        "community_name": pl.String(),
        "quality_grade": pl.String(),
        "license_code": pl.String(),
        "has_coordinates": pl.Boolean(),
        "is_obscured": pl.Boolean(),
        "is_captive": pl.Boolean(),
        "created_at": pl.Datetime(time_zone="UTC"),
        "updated_at": pl.Datetime(time_zone="UTC"),
    }
)


def truth_table(ledger: Ledger) -> pl.DataFrame:
    rows = [_row(observation, ledger.taxonomy) for observation in ledger.observations.values()]
    return pl.DataFrame(rows, schema=_SCHEMA).sort("observation_id")


def _row(observation: Observation, taxonomy: Taxonomy) -> dict[str, Any]:
    def present(taxon: Taxon) -> Taxon:
        return taxonomy.lifted(taxonomy.today(taxon))

    truth, first = observation.truth, observation.truth.first_identification
    report = present(first.taxon) if first and first.user is observation.observer else None
    return {
        "observation_id": observation.id,
        "region": observation.region.name if observation.region in REGIONS else None,
        "country": observation.region.country,
        "true_name": present(truth.species).name,
        "first_report_name": report and report.name,
        "first_report_rank": report and report.rank,
        "first_report_is_wrong": report and report.conflicts_with(present(truth.species)),
        "first_report_deleted": first is not None and first not in observation.identifications,
        "is_deleted": observation.is_deleted,
        "observer_id": observation.observer.id,
        "prior_observations": truth.prior_observations,
        "error_probability": truth.error_probability,
        "longitude": truth.point[0],
        "latitude": truth.point[1],
        "rainfall_mm": rainfall_mm(truth.point),
        "community_name": observation.community_taxon and present(observation.community_taxon).name,
        "quality_grade": observation.quality_grade,
        "license_code": observation.license_code,
        "has_coordinates": observation.point is not None,
        "is_obscured": observation.is_obscured,
        "is_captive": observation.is_captive,
        "created_at": observation.created_at,
        "updated_at": observation.updated_at,
    }
