"""GBIF records as rows. Searches and every file format arrive here as the same Darwin Core terms, as text."""

import polars as pl
from polars.expr.struct import ExprStructNameSpace

from idtrail.ingest.intake import Intake, point_faults
from idtrail.ingest.licences import licence_codes
from idtrail.settings.services import CHECKLISTS
from idtrail.store.kinds import HIGHER_RANKS, INATURALIST_DATASET, OCCURRENCES
from idtrail.tabular import cells

_REMARKS = ["informationWithheld", "dataGeneralizations"]
TERMS = [
    *["gbifID", "datasetKey", "occurrenceID", "catalogNumber", "lastInterpreted", "recordedBy", "license"],
    *["eventDate", "year", "month", "day", "occurrenceStatus", "basisOfRecord", "countryCode"],
    *["decimalLatitude", "decimalLongitude", "coordinateUncertaintyInMeters", *_REMARKS],
    *["taxonKey", "taxonRank", *HIGHER_RANKS, "species", "taxonID", "verbatimScientificName"],
]
_PERIOD = r"^(?<year>[0-9]{4})(?:-(?<month>[0-9]{2})(?:-(?<day>[0-9]{2}))?)?(?:[T ].*)?$"
_BINOMIAL = r"^([A-Z][a-z]+ [a-z][a-z-]+)(?:[ ,]|$)"
_SUBGENUS = r" \([A-Za-z]+\) "
_BLURRED = r"(?i)coordinate|obscur|obfusc|generali[sz]|locality|location"
_OBSCURING_CELL_M = 22_240


def occurrence_rows(
    terms: pl.DataFrame, intake: Intake, calendar: cells.Calendar, checklist_key: str | None = None
) -> pl.DataFrame:
    """The sound rows among these. Without `checklist_key`, the shape of the taxon keys tells the taxonomy."""
    dataset = pl.col("datasetKey").str.to_lowercase()
    is_inaturalist = dataset == INATURALIST_DATASET
    linked_id = pl.col("occurrenceID").str.extract(
        r"^https?://[^/]*(?:inaturalist|naturalista)[^/]*/observations/(\d+)$"
    )
    rows = terms.with_columns(
        gbif_id=cells.identifier(pl.col("gbifID")),
        dataset_key=dataset,
        # Other datasets have catalogue numbers of their own.
        observation_id=pl.when(is_inaturalist).then(cells.identifier(pl.col("catalogNumber"))),
        latitude=cells.number(pl.col("decimalLatitude")),
        longitude=cells.number(pl.col("decimalLongitude")),
        **_periods(terms, calendar),
    )
    if rows.select((is_inaturalist.fill_null(True) & pl.col("observation_id").is_null()).any()).item():
        from_link = pl.when(is_inaturalist.fill_null(True)).then(cells.identifier(linked_id))
        rows = rows.with_columns(pl.col("observation_id").fill_null(from_link))
    is_linked = pl.col("observation_id").is_not_null()
    rows = rows.with_columns(
        observer=intake.pseudonyms.of_names(
            # A name is one person within iNaturalist, or across the other datasets, but not both.
            rows.select(pl.when(is_linked).then("inat:" + pl.col("recordedBy")).otherwise("recordedBy")).to_series()
        ),
        record_id=pl.coalesce(
            pl.format("inat:{}", "observation_id"),
            pl.format("{}:{}", "dataset_key", "occurrenceID"),
            pl.format("gbif:{}", "gbif_id"),
        ),
    )
    faults = {
        "has no readable gbifID, and no datasetKey with an occurrenceID": pl.col("record_id").is_null(),
        **point_faults("decimalLatitude", "decimalLongitude"),
        "has an eventDate that is no date": pl.col("eventDate").is_not_null() & pl.col("event_start").is_null(),
    }
    rows = intake.sift(rows, faults, pl.col("gbifID"))

    if checklist_key is None:
        # The backbone's keys are all numbers, and the Catalogue of Life's almost never are.
        is_col = rows["taxonKey"].str.contains("[A-Z]").any()
        checklist_key = CHECKLISTS["col" if is_col else "backbone"]
    uncertainty = cells.metres(pl.col("coordinateUncertaintyInMeters"))
    withheld = pl.any_horizontal(pl.col(_REMARKS).str.contains(_BLURRED))
    # The simple formats have no remarks, but iNaturalist gives an obscured point its cell's diagonal as uncertainty.
    # That held to 0.06% for all 36 obscured records of the gull download, and no other came within 1%.
    diagonal = _OBSCURING_CELL_M * (1 + pl.col("latitude").radians().cos() ** 2).sqrt()
    withheld |= is_linked & ((uncertainty / diagonal - 1).abs() < 0.002)
    rows = rows.with_columns(
        published_species=_published_species(),
        updated_at=calendar.times(rows["lastInterpreted"], guess_nothing=True),
        coordinate_uncertainty_m=uncertainty,
        catalog_number=pl.when(~is_linked).then("catalogNumber"),
        is_obscured=pl.when(withheld).then(True),
        country_code=pl.col("countryCode").str.to_uppercase(),
        is_present=pl.col("occurrenceStatus").str.to_uppercase().ne_missing("ABSENT"),
        basis_of_record=pl.col("basisOfRecord").str.to_lowercase(),
        licence=licence_codes(rows["license"]),
        checklist_key=pl.lit(checklist_key),
        gbif_taxon_key=pl.col("taxonKey").str.replace_all(r"\.0$|\W", ""),
        gbif_rank=pl.col("taxonRank").str.to_lowercase(),
        inaturalist_taxon_id=pl.when(is_linked).then(cells.identifier(pl.col("taxonID"))),
        inaturalist_name=pl.when(is_linked).then("verbatimScientificName"),
    )
    return rows.select(name for name in rows.columns if name in OCCURRENCES.columns)


def _published_species() -> pl.Expr:
    """The species that the publisher named, where GBIF files the record under another or under none."""
    verbatim = pl.col("verbatimScientificName")
    name = pl.when(verbatim.str.starts_with(pl.col("species")).ne_missing(True)).then(verbatim)
    if_capitals = name.str.head(1) + name.str.slice(1).str.to_lowercase()
    cased = pl.when(name.str.contains("[a-z]")).then(name).otherwise(if_capitals)
    return cased.str.replace(_SUBGENUS, " ").str.extract(_BINOMIAL)


def _periods(terms: pl.DataFrame, calendar: cells.Calendar) -> dict[str, pl.Series]:
    """The first and last day on which each event may have happened, and how precisely it is dated."""
    days = terms["eventDate"].str.head(10).str.to_date("%F", strict=False, exact=True)
    is_day = (terms["eventDate"].str.find("-", literal=True) == 4) & ~terms["eventDate"].str.contains("/", literal=True)
    days = days.set(~is_day.fill_null(False), None)
    periods = pl.DataFrame({"event_start": days, "event_end": days}).with_columns(date_precision=pl.lit("day"))
    if days.has_nulls():
        others = days.is_null().arg_true()
        rest = _other_periods(terms[others].select("eventDate", "year", "month", "day"), calendar)
        periods = pl.DataFrame([column.scatter(others, rest[column.name]) for column in periods])
    return periods.to_dict()


def _other_periods(terms: pl.DataFrame, calendar: cells.Calendar) -> pl.DataFrame:
    """Years, months, ranges, and dates that a spreadsheet has respelt, for which GBIF's own parts stand in."""
    event = pl.col("eventDate")
    start = event.str.replace(r"^(\d{4}(?:-[^/]*)?)/\d{4}(?:-[^/]*)?$", "${1}").str.extract_groups(_PERIOD).struct
    end = event.str.replace(r"^\d{4}(?:-[^/]*)?/(\d{4}(?:-[^/]*)?)$", "${1}").str.extract_groups(_PERIOD).struct
    # Four digits that are not GBIF's `year` are a spreadsheet's count of days.
    is_count = (event.str.len_bytes() == 4) & (event != pl.col("year").str.head(4))
    is_iso = start["year"].is_not_null() & ~is_count.fill_null(False)
    respelt = terms.select(pl.when(~is_iso & pl.col("year").is_null()).then(event)).to_series()
    local = pl.lit(calendar.times(respelt.alias("eventDate")))

    def part(bound: ExprStructNameSpace, name: str) -> pl.Expr:
        stated = pl.coalesce(cells.identifier(pl.col(name)), getattr(local.dt, name)())
        return pl.when(is_iso).then(bound[name].cast(pl.Int64)).otherwise(stated)

    def first_day(bound: ExprStructNameSpace) -> pl.Expr:
        spelt = pl.format(
            "{}-{}-{}",
            part(bound, "year"),
            part(bound, "month").fill_null(1),
            part(bound, "day").fill_null(1),
        )
        return spelt.str.to_date("%F", strict=False)

    def precision(bound: ExprStructNameSpace) -> pl.Expr:
        return (
            pl.when(part(bound, "month").is_null())
            .then(pl.lit("year"))
            .when(part(bound, "day").is_null())
            .then(pl.lit("month"))
            .otherwise(pl.lit("day"))
        )

    length = precision(end).replace({"year": "1y", "month": "1mo", "day": "1d"})
    return terms.select(
        event_start=first_day(start),
        event_end=first_day(end).dt.offset_by(length).dt.offset_by("-1d"),
        date_precision=pl.when(first_day(start) != first_day(end))
        .then(pl.lit("range"))
        .when(first_day(start).is_not_null())
        .then(precision(end)),
    )
